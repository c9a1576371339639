package main

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

func requireValue[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// readMemory returns what a loader maps at the address of section, and its permissions.
func readMemory(file *elf.File, section *elf.Section) ([]byte, elf.ProgFlag) {
	contents := make([]byte, section.Size)
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD && segment.Vaddr <= section.Addr && section.Addr+section.Size <= segment.Vaddr+segment.Memsz {
			_, _ = segment.ReadAt(contents, int64(section.Addr-segment.Vaddr)) // zeros beyond Filesz
			return contents, segment.Flags
		}
	}
	return nil, 0
}

func TestRemoveSection(t *testing.T) { assertSectionRemoval(t, runtime.GOARCH) }

func assertSectionRemoval(t *testing.T, goarch string) {
	path := filepath.Join(t.TempDir(), "input")
	command := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", path, ".")
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+goarch)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	input := requireValue(os.ReadFile(path))
	output := requireValue(removeSection(input, ".gopclntab"))
	before, after := requireValue(elf.NewFile(bytes.NewReader(input))), requireValue(elf.NewFile(bytes.NewReader(output)))

	removed := before.Section(".gopclntab")
	if limit := len(input) - int(removed.Size) + 64<<10; len(output) >= limit {
		t.Errorf("the output has %d bytes, expected fewer than %d", len(output), limit)
	}
	if _, err := buildinfo.Read(bytes.NewReader(output)); err != nil {
		t.Errorf("cannot read the build information: %v", err)
	}
	for index, section := range before.Sections {
		if section == removed {
			continue
		}
		if section.Type != elf.SHT_NOBITS && !bytes.Equal(requireValue(section.Data()), requireValue(after.Sections[index].Data())) {
			t.Errorf("the contents of %s changed in the file", section.Name)
		}
		expectedContents, expectedFlags := readMemory(before, section)
		contents, flags := readMemory(after, section)
		if !bytes.Equal(contents, expectedContents) {
			t.Errorf("the contents of %s changed in memory", section.Name)
		}
		if flags != expectedFlags {
			t.Errorf("%s is mapped %v, expected %v", section.Name, flags, expectedFlags)
		}
	}
	assertLoadable(t, after, before.Progs[0].Align)
}

// assertLoadable checks what mmap requires of the segments if pages have pageSize bytes.
func assertLoadable(t *testing.T, file *elf.File, pageSize uint64) {
	t.Helper()
	var previousEnd uint64
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD {
			continue
		}
		if segment.Off%pageSize != segment.Vaddr%pageSize {
			t.Errorf("offset %#x and address %#x are not congruent modulo %#x", segment.Off, segment.Vaddr, pageSize)
		}
		if segment.Vaddr&^(pageSize-1) < previousEnd {
			t.Errorf("the segment at %#x shares a page with the previous one", segment.Vaddr)
		}
		previousEnd = segment.Vaddr + segment.Memsz
	}
}
