package main

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"
)

// wordCodec reads and writes the address-sized fields of an ELF file. In terms of
// such words, the 32-bit and 64-bit headers have the same layout.
type wordCodec struct {
	order binary.ByteOrder
	size  uint64
}

func (c wordCodec) readWord(field []byte) uint64 {
	if c.size == 4 {
		return uint64(c.order.Uint32(field))
	}
	return c.order.Uint64(field)
}

func (c wordCodec) writeWords(fields []byte, words ...uint64) {
	for _, word := range words {
		if c.size == 4 {
			c.order.PutUint32(fields, uint32(word))
		} else {
			c.order.PutUint64(fields, word)
		}
		fields = fields[c.size:]
	}
}

// writeHeaders updates the offsets, addresses and sizes in contents from file, in which
// the segment at splitIndex has become two. The Go linker puts the program headers and
// the section headers after the ELF header, and pads the rest of that page.
func writeHeaders(contents []byte, file *elf.File, splitIndex int) error {
	codec := wordCodec{file.ByteOrder, 8}
	if file.Class == elf.ELFCLASS32 {
		codec.size = 4
	}
	// The fields of the ELF header, under their names in elf(5).
	phoff, shoff, sizes := contents[24+codec.size:], contents[24+2*codec.size:], contents[24+3*codec.size:]
	phentsize, phnum, shentsize := sizes[6:], sizes[8:], sizes[10:]
	readTable := func(offset, entrySize []byte, count int) [][]byte {
		size := int(codec.order.Uint16(entrySize))
		return slices.Collect(slices.Chunk(slices.Clone(contents[codec.readWord(offset):][:count*size]), size))
	}

	segments := readTable(phoff, phentsize, len(file.Progs)-1)
	segments = slices.Insert(segments, splitIndex, slices.Clone(segments[splitIndex]))
	segmentTableSize := uint64(len(segments) * len(segments[0]))
	for index, segment := range file.Progs {
		if segment.Type == elf.PT_PHDR {
			segment.Filesz, segment.Memsz = segmentTableSize, segmentTableSize
		}
		codec.writeWords(segments[index][codec.size:], segment.Off, segment.Vaddr, segment.Paddr, segment.Filesz, segment.Memsz)
	}
	sections := readTable(shoff, shentsize, len(file.Sections))
	for index, section := range file.Sections {
		codec.writeWords(sections[index][8+2*codec.size:], section.Offset, section.FileSize)
	}

	tables, start := slices.Concat(append(segments, sections...)...), codec.readWord(phoff)
	if slices.ContainsFunc(file.Sections[1:], func(section *elf.Section) bool { return section.Offset < start+uint64(len(tables)) }) {
		return errors.New("no space for another program header before the first section")
	}
	copy(contents[start:], tables)
	codec.writeWords(shoff, start+segmentTableSize)
	codec.order.PutUint16(phnum, uint16(len(segments)))
	return nil
}
