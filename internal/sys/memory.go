package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Segments are addresses in usher's executable. The constants lie between text and data.
type Segments struct{ text, data, end uintptr }

// StartupMemory is the memory that start-up uses. The zero value is none.
type StartupMemory struct {
	segments            *Segments
	pageSize            uintptr
	heapStart, heapSize uintptr
	// LoopCode stays mapped, in order of address. A fault on it would also map
	// the 64 KiB around it, and delay the first signal.
	LoopCode [5]AddressRange
}

// AddressRange includes the pages of both of its addresses.
type AddressRange struct{ First, Last uintptr }

// NewStartupMemory reads the page size from the auxiliary vector, which must follow env.
func NewStartupMemory(segments *Segments, env CStringArray) StartupMemory {
	const atPagesz = 6
	type auxEntry struct{ key, value uintptr }
	entry := (*auxEntry)(unsafe.Pointer(&env[:len(env)+2][len(env)+1]))
	for entry.key != atPagesz {
		entry = (*auxEntry)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry)))
	}
	return StartupMemory{segments: segments, pageSize: entry.value}
}

// SetHeap makes Release unmap size bytes, from the start of the page that contains object.
func (m *StartupMemory) SetHeap(object *byte, size uintptr) {
	m.heapStart, m.heapSize = uintptr(unsafe.Pointer(object))&^(m.pageSize-1), size
}

// ResetVariables frees the pages of all global variables, which restores their initial
// values. It requires that the file has zeros from the end of the data to a page boundary.
func (m *StartupMemory) ResetVariables() {
	m.releasePages(m.segments.data, m.segments.end+m.pageSize-1)
}

// Release unmaps the heap, the unused part of the stack, the other code and the
// constants. A page of those two that is used again is mapped from the page cache.
//
//go:noinline
func (m *StartupMemory) Release() {
	if m.segments == nil {
		return
	}
	if m.heapSize != 0 {
		_ = callForErrno(unix.SYS_MUNMAP, m.heapStart, m.heapSize, 0)
		m.heapSize = 0
	}
	const maxStackDepth, calleeFramesSize = 64 << 10, 1024 // the frames take about 400 bytes on ppc64le
	stackPointer := uintptr(unsafe.Pointer(&m))            // requires noinline
	m.releasePages(stackPointer-maxStackDepth, stackPointer-calleeFramesSize)
	start := m.segments.text
	for _, code := range &m.LoopCode {
		if code.First >= start {
			m.releasePages(start, code.First)
		}
		start = max(start, code.Last+m.pageSize)
	}
	m.releasePages(start, m.segments.data)
}

// releasePages rounds both addresses down to a page boundary.
func (m *StartupMemory) releasePages(start, end uintptr) {
	start, end = start&^(m.pageSize-1), end&^(m.pageSize-1)
	_ = callForErrno(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
}
