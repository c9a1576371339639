package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"
)

// removeSection returns input without the contents of a section. It splits the
// section's segment in two, so everything else keeps its address and permissions.
func removeSection(input []byte, name string) ([]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(input))
	if err != nil {
		return nil, err
	}
	removed := file.Section(name)
	if removed == nil || removed.Size == 0 {
		return nil, fmt.Errorf("section %s is missing or empty", name)
	}
	start, end := removed.Offset, removed.Offset+removed.Size
	index := slices.IndexFunc(file.Progs, func(segment *elf.Prog) bool {
		return segment.Type == elf.PT_LOAD && segment.Off < start && end < segment.Off+segment.Filesz
	})
	if index < 0 {
		return nil, fmt.Errorf("section %s is not in the interior of a loadable segment", name)
	}

	// A segment's offset and address must stay congruent modulo its alignment, the
	// architecture's largest page size. The remainder is filled with zeros.
	paddingSize := removed.Size % file.Progs[index].Align
	output := slices.Concat(input[:start], make([]byte, paddingSize), input[end:])
	shiftOffset := func(offset *uint64) {
		if *offset >= end {
			*offset -= removed.Size - paddingSize
		}
	}

	file.Progs = slices.Insert(file.Progs, index+1, splitSegment(file.Progs[index], start, end))
	for _, segment := range file.Progs {
		shiftOffset(&segment.Off)
	}
	for _, section := range file.Sections {
		shiftOffset(&section.Offset)
	}
	removed.FileSize = 0
	extendDataSegment(file, output)
	return output, writeHeaders(output, file, index)
}

// splitSegment truncates segment at the file offset start, and returns its part from end on.
func splitSegment(segment *elf.Prog, start, end uint64) *elf.Prog {
	tail, distance := *segment, end-segment.Off
	tail.Off += distance
	tail.Vaddr += distance
	tail.Paddr += distance
	tail.Filesz -= distance
	tail.Memsz -= distance
	segment.Filesz, segment.Memsz = start-segment.Off, start-segment.Off
	return &tail
}

// extendDataSegment maps the linker's zero padding after the data too. Otherwise
// the kernel clears the rest of that page in execve, which costs a private page.
func extendDataSegment(file *elf.File, contents []byte) {
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD {
			continue
		}
		end := segment.Off + segment.Filesz
		paddingSize := -end % segment.Align
		if segment.Filesz+paddingSize <= segment.Memsz && bytes.HasPrefix(contents[end:], make([]byte, paddingSize)) {
			segment.Filesz += paddingSize
		}
	}
}
