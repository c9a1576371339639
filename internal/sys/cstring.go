package sys

import (
	"strconv"
	"unsafe"
)

// CString is a string as the kernel passes it: a pointer to bytes that end in NUL.
type CString struct{ first *byte }

// MakeCString returns s, which must end in NUL, as a CString.
func MakeCString(s string) CString { return CString{unsafe.StringData(s)} }

func (c CString) getByte(i int) *byte { return (*byte)(unsafe.Add(unsafe.Pointer(c.first), i)) }

// String returns the text without copying it.
func (c CString) String() string {
	length := 0
	for *c.getByte(length) != 0 {
		length++
	}
	return unsafe.String(c.first, length)
}

// HasPrefix reads at most len(prefix) bytes: a variable can be 128 kB long.
func (c CString) HasPrefix(prefix string) bool {
	for i := range len(prefix) {
		if *c.getByte(i) != prefix[i] {
			return false
		}
	}
	return true
}

// CutVariable returns what follows "name=" if c is that environment variable.
func (c CString) CutVariable(name string) (value string, matches bool) {
	if !c.HasPrefix(name) || *c.getByte(len(name)) != '=' {
		return "", false
	}
	return CString{c.getByte(len(name) + 1)}.String(), true
}

// CStringArray is an argv or an environment. A nil element follows its last, as Exec requires.
type CStringArray []CString

// Lookup returns the first value of a variable, as getenv does.
func (a CStringArray) Lookup(name string) (value string, present bool) {
	for _, entry := range a {
		if value, present = entry.CutVariable(name); present {
			break
		}
	}
	return value, present
}

// Resize changes the length of a, within its capacity.
func (a CStringArray) Resize(length int) CStringArray {
	a[:length+1][length] = CString{}
	return a[:length]
}

// AliasString returns b as a string without copying it. It changes when b does.
func AliasString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// ParseUint parses the digits at the start of s. Unlike strconv, it allocates no error.
func ParseUint(s string) (n uint64, ok bool) {
	for i := 0; i < len(s) && '0' <= s[i] && s[i] <= '9'; i++ {
		n, ok = n*10+uint64(s[i]-'0'), true
	}
	return n, ok
}

// Buffer builds text in storage of a fixed size, and truncates what does not fit.
type Buffer struct {
	storage []byte
	length  int
}

// NewBuffer returns an empty Buffer. The last byte of storage is reserved for a NUL.
func NewBuffer(storage []byte) Buffer { return Buffer{storage: storage} }

// AppendString appends s.
func (b *Buffer) AppendString(s string) *Buffer {
	b.length += copy(b.storage[b.length:len(b.storage)-1], s)
	return b
}

// AppendInt appends n in decimal.
func (b *Buffer) AppendInt(n int) *Buffer {
	var digits [20]byte
	return b.AppendString(AliasString(strconv.AppendInt(digits[:0], int64(n), 10)))
}

// String returns the text without copying it.
func (b *Buffer) String() string { return AliasString(b.storage[:b.length]) }

// CString returns the text for the kernel, without copying it.
func (b *Buffer) CString() CString {
	b.storage[b.length] = 0
	return CString{&b.storage[0]}
}
