//go:build !release

package entry

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"unsafe"

	"example.com/usher/internal/cli"
)

// Locking in init keeps main on the first thread, which owns the initial stack.
func init() { runtime.LockOSThread() }

// LeaveRuntime parses the options and jumps to entry. It does not return.
func LeaveRuntime() {
	initial := findInitialStack()
	args, env := initial.getArgsAndEnv()
	parsedConfig.SetDefaults(args, env)
	cli.Parse(&parsedConfig, args, env)
	// A collection would enable write barriers, which require a real goroutine.
	debug.SetMemoryLimit(math.MaxInt64)
	debug.SetGCPercent(-1)
	// Package syscall has raised RLIMIT_NOFILE. Even a failing Exec restores it.
	_ = syscall.Exec("", nil, nil)
	reenter(initial)
}

// findInitialStack is needed because package os removes duplicate variables. The runtime
// does not copy the arguments' text, and the nearest pointer to it at a lower address is argv[0].
func findInitialStack() *initialStack {
	const wordSize = unsafe.Sizeof(uintptr(0))
	programName := unsafe.Pointer(unsafe.StringData(os.Args[0]))
	address := unsafe.Add(programName, -int(uintptr(programName)%wordSize))
	for *(*uintptr)(address) != uintptr(programName) {
		address = unsafe.Add(address, -int(wordSize))
	}
	initial := (*initialStack)(unsafe.Add(address, -int(wordSize)))
	initial.argc = uintptr(len(os.Args)) // on 32-bit Arm the runtime has overwritten it
	return initial
}
