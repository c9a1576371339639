package spawn

import (
	"runtime"
	"strings"

	"example.com/usher/internal/sys"
)

const (
	byteOrderMark   = "\xef\xbb\xbf"
	elfMagic        = "\x7fELF"
	ownArchitecture = runtime.GOARCH
)

var headerStorage [4096]byte

// readHeader returns the start of a file, valid until the next call.
func readHeader(path string) string {
	header, _ := sys.ReadFile(path, headerStorage[:])
	return header
}

// isBinary applies the shells' test: a script's first line holds no NUL.
func isBinary(header string) bool {
	firstLine, _, _ := strings.Cut(header, "\n")
	return strings.HasPrefix(header, elfMagic) || strings.IndexByte(firstLine, 0) >= 0
}

func isUTF16(header string) bool {
	return strings.HasPrefix(header, "\xff\xfe") || strings.HasPrefix(header, "\xfe\xff")
}

// ParseShebang returns the program that a script's #! line names, as the kernel parses it.
func ParseShebang(header string) string {
	if !strings.HasPrefix(header, "#!") {
		return ""
	}
	start := len("#!")
	for start < len(header) && (header[start] == ' ' || header[start] == '\t') {
		start++
	}
	end := start
	for end < len(header) && strings.IndexByte(" \t\n\x00", header[end]) < 0 {
		end++
	}
	return header[start:end]
}

// hasCRInShebangArgument excludes perl and env -S, which treat the CR as whitespace.
func hasCRInShebangArgument(header string) bool {
	firstLine, _, _ := strings.Cut(header, "\n")
	interpreter := ParseShebang(firstLine)
	return interpreter != "" && strings.Contains(firstLine, "\r") && !strings.Contains(interpreter, "\r") &&
		!strings.HasSuffix(interpreter, "/perl") && !strings.Contains(firstLine, "env -S")
}

// ELF holds a binary's loader and machine type. It is zero for any other file.
type ELF struct {
	Interpreter string
	machine     uint64
}

// The values of e_machine, under Go's names.
var machines = [...]struct {
	number uint64
	name   string
}{{3, "386"}, {8, "mips"}, {21, "ppc64le"}, {22, "s390x"}, {40, "arm"}, {62, "amd64"}, {183, "arm64"}, {243, "riscv64"}, {258, "loong64"}}

// GetArchitecture returns the name of the binary's architecture.
func (e ELF) GetArchitecture() string {
	for i := range machines {
		if machines[i].number == e.machine {
			return machines[i].name
		}
	}
	return "another architecture"
}

// IsForeignArchitecture reports whether the binary and usher have different architectures.
func (e ELF) IsForeignArchitecture() bool {
	return e.machine != 0 && e.GetArchitecture() != ownArchitecture
}

// ParseELF reads the headers at the start of a binary. Package debug/elf allocates.
func ParseELF(header string) ELF {
	const class64, bigEndian, interpreterSegment = 2, 2, 3
	if !strings.HasPrefix(header, elfMagic) || len(header) < 6 {
		return ELF{}
	}
	file, wordSize := elfBytes{header, header[5] == bigEndian}, uint64(4)
	if header[4] == class64 {
		wordSize = 8
	}
	// The offsets are those of elf(5), for either word size.
	elf := ELF{machine: file.readUint(18, 2)}
	tableOffset, entrySize, entryCount := file.readUint(24+wordSize, wordSize), file.readUint(30+3*wordSize, 2), file.readUint(32+3*wordSize, 2)
	for i := range entryCount {
		if entryOffset := tableOffset + i*entrySize; file.readUint(entryOffset, 4) == interpreterSegment {
			elf.Interpreter, _, _ = strings.Cut(file.readString(file.readUint(entryOffset+wordSize, wordSize), file.readUint(entryOffset+4*wordSize, wordSize)), "\x00")
		}
	}
	return elf
}

type elfBytes struct {
	data      string
	bigEndian bool
}

// readString returns "" for a range that is out of bounds.
func (e elfBytes) readString(offset, size uint64) string {
	if length := uint64(len(e.data)); offset > length || size > length-offset {
		return ""
	}
	return e.data[offset : offset+size]
}

func (e elfBytes) readUint(offset, size uint64) (n uint64) {
	field := e.readString(offset, size)
	for i := range len(field) {
		if e.bigEndian {
			n = n<<8 | uint64(field[i])
		} else {
			n |= uint64(field[i]) << (8 * i)
		}
	}
	return n
}
