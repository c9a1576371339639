//go:build !release

package entry

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/config"
	"example.com/usher/internal/spawn"
	"example.com/usher/internal/sys"
)

var parsedConfig config.Config

// threadExitHandler is set in assembly. It sends its signal to the process again and exits its thread.
var threadExitHandler sys.Handler

// initializeProcess terminates the runtime's threads, one after another. The
// handler catches every signal, because a remaining thread could consume one.
func initializeProcess(cfg *config.Config, inherited *spawn.InheritedState, _ *runtimeG) {
	*cfg = parsedConfig
	// The runtime's flags run the handler on each thread's signal stack.
	action := sys.SetSigaction(unix.SIGURG, nil).WithFinalHandler(threadExitHandler)
	for signal := sys.Signal(1); signal <= sys.RTMax; signal++ {
		if sys.SetSigaction(signal, &action).Handler == sys.Ignore {
			inherited.Ignored |= sys.MakeSignalSet(signal)
		}
	}
	inherited.Caught = sys.AllSignals

	// Only this thread blocks it, and the supervisor never waits for it.
	const threadExitSignal = sys.RTMin - 1
	_ = sys.Kill(sys.Getpid(), threadExitSignal)
}

// vforkChild forks, because the default linker flags reject a reference to syscall.rawVforkSyscall.
func vforkChild(child *spawn.Child) (sys.PID, sys.Errno) { return child.Fork() }

var _ = vforkChild // package spawn links to it
