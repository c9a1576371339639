package supervisor

import (
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/procfs"
	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/spawn"
	"example.com/usher/internal/sys"
	"example.com/usher/reaper"
)

const (
	readyInterval = 50 * time.Millisecond
	// A request that the --ready command left in flight gets this long after the application's exit.
	readyGroupTimeout = time.Second
)

// readiness is the state of --ready.
type readiness struct {
	pid      sys.PID        // of the command, while it runs
	sender   forward.Sender // its Group is that of the latest run, until that is empty
	nextTime sys.Instant
}

func (s *supervisor) hasReadyCondition() bool {
	return s.cfg.ReadyPort != 0 || s.cfg.ReadyCommand.IsSet()
}

func (s *supervisor) advanceReadiness(now sys.Instant) {
	s.ready.nextTime = sys.NoDeadline
	switch {
	case s.shutdown.IsActive():
		s.killReadyGroup()
	case s.cfg.ReadyPort != 0:
		var sockets procfs.TCPTable
		if sockets.IsListening(s.cfg.ReadyPort) {
			s.handleReady()
		} else {
			s.ready.nextTime = now.Add(shutdown.GetPause(sys.Now().Sub(now), readyInterval))
		}
	default:
		if pid, err := spawn.StartHook(s.cfg, s.inherited, s.cfg.ReadyCommand); err == sys.OK {
			s.ready.pid, s.ready.sender = pid, forward.Sender{Group: pid, User: s.sender.User, Log: s.log}
		} else {
			s.ready.nextTime = now.Add(readyInterval)
		}
	}
}

func (s *supervisor) handleReadyExit(status reaper.Status) {
	switch s.ready.pid = 0; {
	case s.shutdown.IsActive():
	case status.GetExitCode() == 0:
		s.handleReady()
	default:
		s.killReadyGroup()
		s.ready.nextTime = sys.Now().Add(readyInterval)
	}
}

func (s *supervisor) handleReady() {
	s.log.Debug().AppendString("the --ready condition holds").Print()
	s.startShutdown(shutdown.CauseSignal, s.cfg.RewriteSignal(s.cfg.ReadySignal))
}

func (s *supervisor) cancelReadiness() {
	if s.ready.nextTime = sys.NoDeadline; s.ready.pid != 0 {
		s.killReadyGroup()
	}
}

func (s *supervisor) expireReadyGroup() {
	if s.ready.sender.Group != 0 {
		s.ready.nextTime = min(s.ready.nextTime, sys.Now().Add(readyGroupTimeout))
	}
}

func (s *supervisor) killReadyGroup() {
	s.ready.sender.RefreshGroup()
	s.ready.sender.SendBroadcast(forward.Broadcast{Scope: forward.ScopeGroup, Signal: unix.SIGKILL})
}
