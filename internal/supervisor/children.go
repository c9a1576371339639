package supervisor

import (
	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/config"
	"example.com/usher/internal/procfs"
	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/sys"
	"example.com/usher/internal/terminal"
	"example.com/usher/reaper"
)

// reapChildren reaps a few children. The loop checks for signals before it reaps more.
func (s *supervisor) reapChildren() {
	const maxReapsPerIteration = 16
	for range maxReapsPerIteration {
		var exited procfs.Stat
		if s.cfg.WaitAll && s.command.target == waitDescendants && !s.reaper.IsBatching() {
			if pid := sys.PeekChild(); pid != 0 {
				exited, _ = procfs.ReadStat(pid) // for its name, if it has failed
			}
		}
		child, found := s.reaper.ReapChild()
		switch {
		case !found:
			s.checkGroup()
			s.reaper.FinishPass(sys.Now(), s.sender.Command == 0 && s.cfg.Mode == config.ModeRun)
			return
		case child.Status.GetStopSignal() == 0:
			s.handleChildExit(child, &exited)
		case child.Status.GetStopSignal() == unix.SIGSTOP && s.history.HasStarted: // by a probe
		case child.PID == s.sender.Command, s.sender.Command == 0 && sys.Getpgid(child.PID) == s.sender.Group:
			s.handleTargetStop(child)
		}
	}
}

func (s *supervisor) handleChildExit(child reaper.ChildStatus, stat *procfs.Stat) {
	if s.history.RecordExit(child); s.shutdown.IsActive() {
		s.shutdown.RecordExit()
	}
	if child.Status.GetTermSignal() == unix.SIGKILL && s.shutdown.IsKilling() && s.ready.sender.Group == 0 {
		s.recordKill() // it may have been changing its PID too fast to be listed
	}
	switch child.PID {
	case s.sender.Command:
		s.handleCommandExit(child)
	case s.preStopPID:
		s.preStopPID = 0
		s.shutdown.RecordPreStopExit()
		s.logPreStopExit(child.Status)
	case s.ready.pid:
		s.handleReadyExit(child.Status)
	default:
		s.logReaped(child)
		if s.command.target == waitGroup || s.command.target == waitDescendants {
			s.handleSuccessorExit(child, stat)
		}
	}
}

func (s *supervisor) handleCommandExit(child reaper.ChildStatus) {
	s.sender.Command, s.command.exit = 0, child
	if s.sender.RefreshGroup(); s.deliveries.HasDeferred || !s.snapshot.HasProcessList {
		s.shutdown.ScanNow()
	}
	signal := child.Status.DecodeExitSignal()
	if s.command.target = s.findSuccessors(signal); s.command.target != waitNone {
		s.command.exit.Status = 0
		s.log.Debug().AppendProcess(s.command.name, child.PID).AppendString(" terminated by ").AppendSignal(signal).
			AppendString("; waiting for process group ").AppendInt(int(child.PID)).Print()
		return
	}
	if s.tty.IsCommandForeground() && child.Status.GetTermSignal() == unix.SIGINT && !s.sender.HasSent(unix.SIGINT) {
		s.command.interrupt = interruptCommand
	}
	s.logCommandExit(child)
	s.handleTargetExit()
}

// findSuccessors returns the processes that replace a command that a signal meant for its application has terminated.
func (s *supervisor) findSuccessors(signal sys.Signal) waitTarget {
	if !s.cfg.WaitForDescendants || !s.command.reloadSignals.Has(signal) {
		return waitNone
	}
	s.observeProcesses(signal)
	switch handler := s.history.FindHandler(&s.snapshot, signal); {
	case handler != nil && handler.PGID != s.sender.Group:
		return waitDescendants
	case handler != nil, s.sender.Group != 0 && s.snapshot.HasMemberHandler(signal):
		return waitGroup
	}
	return waitNone
}

// handleSuccessorExit keeps the status of the last process to exit. Under --wait-all, a success never replaces a failure.
func (s *supervisor) handleSuccessorExit(child reaper.ChildStatus, stat *procfs.Stat) {
	wasSignaled := s.shutdown.IsActive() && s.sender.HasSent(child.Status.DecodeExitSignal())
	switch isFailure := s.cfg.WaitAll && child.Status.GetExitCode() != 0 && !wasSignaled; {
	case isFailure:
		if s.command.exit, s.result.hasFailure = child, true; stat.PID == child.PID {
			s.log.Warn().AppendProcess(stat.Name.String(), child.PID).AppendStatus(child.Status).Print()
		} else {
			s.appendExit(s.log.Warn(), "process", child).Print()
		}
	case s.result.hasFailure || s.history.WasHelper(child.PID):
	case !wasSignaled || s.command.target == waitGroup || s.shutdown.Request.IncludesOrphans: // not a helper of a command that finished its own shutdown
		s.command.exit = child
	}
	if !s.reaper.IsBatching() {
		s.checkGroup()
	}
	if s.command.target != waitNone {
		s.startMonitor(monitorSuccessors, monitorInterval)
	}
}

// checkGroup handles the exit of the last member of the command's group.
func (s *supervisor) checkGroup() {
	// The check visits every member, and a shutdown repeats it for each snapshot.
	if s.shutdown.IsActive() && s.command.target != waitGroup && !s.tty.IsCommandForeground() {
		return
	}
	if s.sender.RefreshGroup(); s.sender.Group != 0 {
		return
	}
	if s.command.target == waitGroup {
		s.handleTargetExit()
	}
	s.tty.RestoreForeground(s.command.exit.Status.GetTermSignal() != 0) // or Ctrl-C would reach no process
}

// handleTargetExit is called for the command, or for the last member of the group that replaced it.
func (s *supervisor) handleTargetExit() {
	if s.cfg.WaitAll && s.command.exit.Status.GetExitCode() == 0 {
		s.command.target = waitDescendants
		s.tty.RetainForeground() // a script's background jobs ignore Ctrl-C
		s.startMonitor(monitorSuccessors, monitorInterval)
		return
	}

	s.command.target = waitNone
	switch signal := s.cfg.RewriteSignal(unix.SIGTERM); {
	case s.shutdown.IsActive():
		s.shutdown.CancelDelay()
	case s.cfg.WaitForDescendants:
		s.startShutdown(shutdown.CauseCommandExit, signal)
	case s.cfg.GetProcessGroupMode() == config.NewSession:
		s.sender.SendBroadcast(forward.Broadcast{Scope: forward.ScopeGroup, Signal: signal})
	}
}

// handleTargetStop is called for the command or, once that has exited, for each orphan in its group.
func (s *supervisor) handleTargetStop(child reaper.ChildStatus) {
	stop := terminal.StopEvent{PID: child.PID, Signal: child.Status.GetStopSignal(), MaySuspend: !s.shutdown.IsActive()}
	s.log.Debug().AppendString("pid ").AppendInt(int(stop.PID)).AppendString(" was stopped by ").AppendSignal(stop.Signal).Print()
	if sys.GetPendingSignals().Has(unix.SIGCONT) {
		return // forwarding it will undo the stop
	}
	if needsContinue := s.tty.HandleCommandStop(stop); needsContinue {
		s.sender.SendBroadcast(forward.Broadcast{Scope: forward.ScopeGroup, Signal: unix.SIGCONT})
	}
}
