//go:build release

package entry

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/config"
	"example.com/usher/internal/spawn"
	"example.com/usher/internal/sys"
)

// LeaveRuntime is unreachable if the program is linked to start at entry.
func LeaveRuntime() { panic("-tags release requires the linker flags in packaging/build.sh") }

func initializeProcess(cfg *config.Config, inherited *spawn.InheritedState, g *runtimeG) {
	// While SIGCHLD is ignored, the kernel discards exit statuses.
	if sys.SetSigaction(unix.SIGCHLD, &sys.Sigaction{}).Handler == sys.Ignore {
		inherited.Ignored = sys.ChildSignal
	}
	inherited.Memory = sys.NewStartupMemory(&segments, inherited.Env)
	setLoopCode(&inherited.Memory)
	if cfg.SetDefaults(inherited.Args, inherited.Env); cfg.Mode == config.ModeUnparsed {
		parseOptions(cfg, inherited, g)
	}
}

// segments is set in assembly.
var segments sys.Segments

// rawVforkSyscall jumps to its namesake in package syscall. A linkname would
// call that through an ABI wrapper, whose stack frame the child overwrites.
func rawVforkSyscall(trap, a1, a2, a3 uintptr) (pid uintptr, err sys.Errno)

// vforkChild starts child in usher's address space, and returns once it has
// executed its program or exited. The child must not return from this frame.
func vforkChild(child *spawn.Child) (sys.PID, sys.Errno) {
	first, second := sys.GetCloneArgs(unix.CLONE_VM | unix.CLONE_VFORK)
	pid, err := rawVforkSyscall(unix.SYS_CLONE, first, second, 0)
	if pid == 0 {
		child.Exec()
	}
	return sys.PID(pid), err
}

var _ = vforkChild // package spawn links to it
