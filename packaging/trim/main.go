// Trim removes .gopclntab from a release build, in place:
//
//	go run ./packaging/trim BINARY
//
// That table is two fifths of the file. Only the runtime reads it, for garbage
// collection, stack growth and tracebacks, and the release build never starts the runtime.
package main

import (
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: trim BINARY")
	}
	if err := trimFile(os.Args[1]); err != nil {
		log.Fatalf("cannot trim %s: %v", os.Args[1], err)
	}
}

func trimFile(path string) error {
	input, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	output, err := removeSection(input, ".gopclntab")
	if err != nil {
		return err
	}
	return os.WriteFile(path, output, 0o755)
}
