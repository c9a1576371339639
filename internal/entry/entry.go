// Package entry establishes the state that runtime-free code requires: one
// thread, every signal blocked, and no scheduler. It holds all the assembly.
//
// The release build is linked to start at entry. The default build starts at
// main, and reaches entry through LeaveRuntime.
//
// It is runtime-free, except for default_build.go and allocator.go.
package entry

import (
	"unsafe"

	"example.com/usher/internal/config"
	"example.com/usher/internal/spawn"
	"example.com/usher/internal/supervisor"
	"example.com/usher/internal/sys"
)

// entry blocks every signal, fills in an entryFrame and calls start.
func entry()

// reenter abandons the goroutine and jumps to entry, on the initial stack.
func reenter(initial *initialStack)

// In one build or both, only assembly and the linker refer to these.
var _, _, _, _ = entry, reenter, start, runtimeG{stackguard0: 0, m: nil}

// entryFrame is on the stack, because a variable would cost a page fault.
type entryFrame struct {
	inheritedMask sys.SignalSet
	g             runtimeG
}

// runtimeG substitutes for the current goroutine, and mirrors the start of runtime.g.
type runtimeG struct {
	_           [2]uintptr
	stackguard0 uintptr // zero, so that every function's stack check passes
	_           [3]uintptr
	m           unsafe.Pointer
	_           [456]byte
}

// initialStack is what the kernel passes to a new program.
type initialStack struct {
	argc uintptr
	argv sys.CString // the first of: the arguments, nil, the environment, nil, the auxiliary vector
}

func (s *initialStack) getArgsAndEnv() (args, env sys.CStringArray) {
	args = unsafe.Slice(&s.argv, s.argc+1)[:s.argc]
	envp := (*sys.CString)(unsafe.Add(unsafe.Pointer(&s.argv), (s.argc+1)*unsafe.Sizeof(s.argv)))
	count := 0
	for unsafe.Slice(envp, count+1)[count] != (sys.CString{}) {
		count++
	}
	// The spare element, for HOME, overlaps the auxiliary vector. Only a forked child writes it.
	return args, unsafe.Slice(envp, count+2)[:count]
}

// start is the first Go code to run after entry. It does not return.
func start(initial *initialStack, frame *entryFrame) {
	cfg := hideFromEscapeAnalysis(&config.Config{})
	inherited := hideFromEscapeAnalysis(&spawn.InheritedState{Mask: frame.inheritedMask, Parent: sys.Getppid()})
	inherited.Args, inherited.Env = initial.getArgsAndEnv()
	initializeProcess(cfg, inherited, &frame.g)
	inherited.Env = config.RemoveOnceOnlyVariables(inherited.Env)
	inherited.Args = cfg.RemoveDoubleDash(inherited.Args)
	sys.Exit(supervisor.Run(cfg, inherited))
}

// hideFromEscapeAnalysis keeps a variable on the stack, which here never moves.
func hideFromEscapeAnalysis[T any](pointer *T) *T {
	return (*T)(unsafe.Add(nil, uintptr(unsafe.Pointer(pointer))))
}
