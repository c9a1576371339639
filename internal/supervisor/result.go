package supervisor

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/check"
	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/sys"
	"example.com/usher/internal/terminal"
	"example.com/usher/reaper"
)

// usher's own exit codes.
const (
	exitCheckFailed sys.ExitCode = 122
	exitLeaked      sys.ExitCode = 123
	exitTimedOut    sys.ExitCode = 124
)

// result holds the events that change the exit code.
type result struct {
	hasLeak    bool // the command exited by itself and left a process that had to be signaled
	hasFailure bool // of a successor process
	wasKilled  bool // a process needed SIGKILL
	isLogged   bool
}

func (s *supervisor) finish() sys.ExitCode {
	s.tty.RestoreForeground(s.command.exit.Status.GetTermSignal() != 0 || s.result.wasKilled)
	s.logResult()
	code := s.computeExitCode()
	s.log.Debug().AppendString("exiting with status ").AppendInt(int(code)).Print()
	if s.command.interrupt != interruptNone && code == reaper.EncodeExitSignal(unix.SIGINT) && s.command.exit.Status.GetTermSignal() == unix.SIGINT {
		terminal.RaiseInterrupt(s.command.interrupt == interruptCommand)
	}
	return code
}

func (s *supervisor) computeExitCode() sys.ExitCode {
	code := s.command.exit.Status.GetExitCode()
	switch {
	case s.isCheckJudged():
		if failed, _ := s.getCheckEvents().FindFailure(); failed != nil || !s.isShutdownRequested() {
			return exitCheckFailed
		}
		return 0
	case s.shutdown.Cause == shutdown.CauseTimeout:
		code = exitTimedOut
	case s.shutdown.Cause == shutdown.CauseSignal && s.result.wasKilled:
		code = reaper.EncodeExitSignal(unix.SIGKILL)
	case s.result.hasLeak && s.cfg.FailOnLeak && code == 0:
		code = exitLeaked
	case s.hasMemberFailure():
		code = s.history.Failure.Status.GetExitCode()
	}
	if s.cfg.SuccessCodes[code] {
		return 0
	}
	return code
}

// hasMemberFailure reports whether the shutdown signal terminated a wrapper whose application then failed.
func (s *supervisor) hasMemberFailure() bool {
	return s.history.Failure.PID != 0 && !s.shutdown.Request.IsAfterExit && !s.result.wasKilled &&
		s.command.exit.Status.DecodeExitSignal() == s.shutdown.Request.Signal
}

func (s *supervisor) isShutdownRequested() bool {
	return s.shutdown.Cause == shutdown.CauseSignal || s.shutdown.Cause == shutdown.CauseTimeout
}

// isCheckJudged is false if the application never became ready.
func (s *supervisor) isCheckJudged() bool {
	return s.cfg.CheckShutdown && (s.shutdown.Cause != shutdown.CauseTimeout || !s.hasReadyCondition())
}

func (s *supervisor) getCheckEvents() check.Events {
	return check.Events{History: &s.history, Signal: s.shutdown.Request.Signal, SuccessCodes: &s.cfg.SuccessCodes}
}

// logResult explains an exit code that is not the command's own.
func (s *supervisor) logResult() {
	if s.result.isLogged {
		return
	}
	if s.result.isLogged = true; s.history.HasStarted && (s.cfg.CheckShutdown || s.history.HasPidfd()) {
		s.observeProcesses(unix.SIGTERM) // for the exits that usher did not reap
	}
	switch {
	case s.isCheckJudged() && s.isShutdownRequested():
		s.getCheckEvents().PrintReport(s.log, s.shutdown.StartTime)
	case s.isCheckJudged():
		s.log.Error().AppendString("shutdown check failed: ").AppendProcess(s.command.name, s.command.pid).
			AppendStatus(s.command.exit.Status).AppendString(" before the shutdown started").Print()
	case s.cfg.CheckShutdown:
		s.log.Error().AppendString("the --ready condition did not hold within --timeout ").AppendDuration(s.cfg.Timeout).Print()
	case s.hasMemberFailure():
		failure := &s.history.Failure
		s.log.Warn().AppendProcess(failure.Name.String(), failure.PID).AppendStatus(failure.Status).Print()
	}
}
