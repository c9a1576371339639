package supervisor

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// eventSource makes the loop fair. The kernel dequeues the lowest signal first, so a flood of
// SIGHUP would starve SIGTERM. Every few iterations, the signals not recently accepted go first.
type eventSource struct {
	recentSignals  sys.SignalSet
	iterationCount uint8
}

const fairnessInterval = 8

// waitForSignal returns the next signal, or none if the deadline or a reap pass is due.
func (s *supervisor) waitForSignal() (received sys.Siginfo) {
	e, waitSet, deadline := &s.events, sys.Forwardable|sys.ChildSignal, s.getNextDeadline()
	// Reaping waits for a probe to end. gVisor sends SIGHUP to a group whose leader is reaped while a member is stopped.
	if !s.history.HasSuspended && s.reaper.WaitForBatch(s.sender.Command, deadline) {
		waitSet, deadline = sys.Forwardable, sys.NoWait
	}
	if e.iterationCount++; e.iterationCount%fairnessInterval == 0 {
		if received = sys.WaitSignal(waitSet&^e.recentSignals, sys.NoWait); received.GetSignal() == 0 {
			e.recentSignals = 0
		}
	}
	if received.GetSignal() == 0 {
		received = sys.WaitSignal(waitSet, deadline)
	}
	e.recentSignals |= sys.MakeSignalSet(received.GetSignal())
	s.reaper.IsPassDue = s.reaper.IsPassDue || received.GetSignal() == unix.SIGCHLD
	return received
}
