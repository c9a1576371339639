//go:build release && go1.27 && !go1.28

// This file depends on the internals of the Go release in its build constraint.
// Before changing that, run test/allocator_test.go and test/architectures_test.go.

package entry

import (
	"unsafe"

	"example.com/usher/internal/cli"
	"example.com/usher/internal/config"
	"example.com/usher/internal/spawn"
)

//go:linkname parseRuntimeDebugVars runtime.parseRuntimeDebugVars
func parseRuntimeDebugVars(godebug string)

//go:linkname initializeDurationUnits time.map.init.0
func initializeDurationUnits()

//go:linkname gomaxprocs runtime.gomaxprocs
var gomaxprocs int32

// Only its address is used.
//
//go:linkname systemCall internal/runtime/syscall/linux.Syscall6
func systemCall()

// runtimeM mirrors the start of runtime.m. A test compares it and runtimeG with the DWARF data.
type runtimeM struct {
	g0   *runtimeG
	_    [6]uintptr // morebuf
	_    uint32     // divmod
	_    uint64     // procid
	_    [6]uintptr // gsignal, goSigStack
	_    uint64     // sigmask
	_    [7]uintptr // tls, mstartfn
	curg *runtimeG
	_    [2]uintptr // caughtsig, signalSecret
	p    *runtimeP
	_    [2048]byte
}

type runtimeP struct{ _ [16384]byte }

// scheduler is zeroed memory that substitutes for the current m and p.
var scheduler struct {
	m               runtimeM
	p               runtimeP
	firstAllocation *byte
}

// parseOptions runs package cli on the allocator of GODEBUG=sbrk=1, which needs no
// collector and no scheduler. It takes objects of less than 64 KiB from chunks of
// 256 KiB, and maps larger ones separately: cfg refers only to those.
//
//go:noinline
func parseOptions(cfg *config.Config, inherited *spawn.InheritedState, g *runtimeG) {
	*g = runtimeG{m: unsafe.Pointer(&scheduler.m)}
	scheduler.m.g0 = g                          // systemstack does not switch stacks
	scheduler.m.curg = g                        // for defer
	scheduler.m.p, gomaxprocs = &scheduler.p, 1 // for sync.Pool
	parseRuntimeDebugVars("sbrk=1,decoratemappings=0")
	scheduler.firstAllocation = new(byte)
	inherited.Memory.SetHeap(scheduler.firstAllocation, 256<<10)
	initializeDurationUnits()

	cli.Parse(cfg, inherited.Args, inherited.Env)
	inherited.Memory.ResetVariables()
}
