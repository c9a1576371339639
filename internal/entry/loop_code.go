//go:build release

package entry

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
	"example.com/usher/internal/terminal"
	"example.com/usher/reaper"
)

// setLoopCode lists the code that reaps an orphan and forwards a signal. The linker orders
// packages by their imports. An inaccurate range costs page faults, and nothing else.
func setLoopCode(memory *sys.StartupMemory) {
	memory.LoopCode = [...]sys.AddressRange{
		getRange(systemCall, systemCall),
		getRange(syscall.RawSyscall6, syscall.RawSyscall6),
		getRange(unix.RawSyscall6, (*reaper.Reaper).ReapChild),
		getRange((*procfs.Scanner).ReadLastPID, (*terminal.Terminal).HandleSignal),
		getRange((*forward.History).Find, vforkChild),
	}
}

// getRange takes two functions, and returns the range from the first to the end of the last.
func getRange[First, Last any](first First, last Last) sys.AddressRange {
	const functionSize = 512
	return sys.AddressRange{First: **(**uintptr)(unsafe.Pointer(&first)), Last: **(**uintptr)(unsafe.Pointer(&last)) + functionSize}
}
