// Check fails if runtime-free code can reach anything that needs the Go runtime.
// It prints each violation with its file and line. In the repository root:
//
//	go run ./packaging/check GOARCH [go build flags]
//
// The rules are in violations.go, and their exceptions in allowlist.go.
package main

import (
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: check GOARCH [go build flags]")
	}
	symbols, err := compileSymbols(entryPackage, os.Args[1], os.Args[2:])
	if err != nil {
		log.Fatal(err)
	}
	violations := findViolations(symbols, entryPackage+".entry", modulePrefix+"internal/supervisor.Run")
	for _, violation := range violations {
		log.Print(violation)
	}
	if len(violations) > 0 {
		log.Fatalf("runtime-free check failed for %s; see docs/architecture.md and packaging/check/allowlist.go", os.Args[1])
	}
}
