package reaper

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

const signalBase = 128

// Status is how a child exited or stopped.
type Status unix.WaitStatus

// GetTermSignal returns the signal that terminated the child, or zero.
func (s Status) GetTermSignal() sys.Signal { return max(0, unix.WaitStatus(s).Signal()) }

// GetStopSignal returns the signal that stopped the child, or zero if it has exited.
func (s Status) GetStopSignal() sys.Signal { return max(0, unix.WaitStatus(s).StopSignal()) }

// GetExitCode returns the exit code as a shell gives it: 128 plus a terminating signal.
func (s Status) GetExitCode() sys.ExitCode {
	if signal := s.GetTermSignal(); signal != 0 {
		return EncodeExitSignal(signal)
	}
	return sys.ExitCode(unix.WaitStatus(s).ExitStatus())
}

// DecodeExitSignal returns the signal that terminated the child, or that it names in its exit
// code as a shell does for its own child. It is zero or less if there is none.
func (s Status) DecodeExitSignal() sys.Signal { return sys.Signal(s.GetExitCode()) - signalBase }

// EncodeExitSignal returns the exit code that stands for termination by signal.
func EncodeExitSignal(signal sys.Signal) sys.ExitCode { return sys.ExitCode(signalBase + signal) }
