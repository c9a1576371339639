package supervisor

import (
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/sys"
)

const monitorInterval = 100 * time.Millisecond

// monitor polls, for a limited time, for an exit of the application that leaves other processes running.
type monitor struct {
	state                           monitorState
	nextTime, earliestTime, endTime sys.Instant
}

type monitorState uint8

const (
	monitorSuccessors monitorState = iota // until only log followers and readers remain
	monitorQuit                           // until the recipients of SIGQUIT have exited
	monitorWrapper                        // they have, and a script that ends with them gets one interval to exit
)

func (s *supervisor) startMonitor(state monitorState, duration time.Duration) {
	if m := &s.monitor; !s.shutdown.IsActive() {
		m.state, m.nextTime, m.endTime = state, m.earliestTime, max(sys.Now(), m.earliestTime).Add(duration)
	}
}

func (s *supervisor) checkApplication(now sys.Instant) {
	m := &s.monitor
	s.observeProcesses(unix.SIGTERM)
	m.earliestTime = now.Add(shutdown.GetPause(sys.Now().Sub(now), monitorInterval))
	group := sys.PID(0)
	if s.command.target == waitGroup {
		group = s.sender.Group
	}
	quitHandler := s.history.FindHandler(&s.snapshot, unix.SIGQUIT)
	switch m.nextTime = m.earliestTime; {
	case m.state == monitorWrapper, m.state == monitorSuccessors && s.snapshot.HasOnlyLogCopiers(group):
		if m.state == monitorSuccessors {
			s.command.target = waitNone
		}
		s.startShutdown(shutdown.CauseApplicationExit, s.cfg.RewriteSignal(unix.SIGTERM))
	case m.state == monitorQuit && s.snapshot.HasProcessList && (quitHandler == nil || quitHandler.IsExiting):
		m.state = monitorWrapper
	case now >= m.endTime:
		m.nextTime = sys.NoDeadline
	}
}
