// Package supervisor is the init: it starts the command, then handles one signal,
// exit or timer at a time until no process is left to wait for. It is runtime-free.
package supervisor

import (
	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/spawn"
	"example.com/usher/internal/sys"
	"example.com/usher/internal/terminal"
	"example.com/usher/reaper"
)

// waitTarget is the set of processes whose exit counts as the command's.
type waitTarget uint8

const (
	waitCommand     waitTarget = iota
	waitGroup                  // a reload signal terminated the command, but not the application behind it
	waitDescendants            // --wait-all, and the command has exited with status 0
	waitNone                   // the target has exited
	waitAbandoned              // processes survive SIGKILL, and usher exits
)

// command is the process that usher starts. Sender.Command is zero once it has been reaped.
type command struct {
	name          string
	pid           sys.PID
	target        waitTarget
	exit          reaper.ChildStatus // its own, or that of a successor process
	reloadSignals sys.SignalSet      // forwarded without starting a shutdown
	interrupt     interruptSource
}

// interruptSource says which group received a SIGINT from the terminal.
type interruptSource uint8

const (
	interruptNone interruptSource = iota
	interruptUsher
	interruptCommand
)

// forwarder is a separate variable, or escape analysis would move the supervisor to the heap.
type forwarder struct {
	loader     forward.Loader
	snapshot   forward.Snapshot
	history    forward.History
	deliveries forward.DeliveryList
	sender     forward.Sender
}

type supervisor struct {
	cfg       *config.Config
	inherited *spawn.InheritedState
	log       log.Logger
	events    eventSource
	reaper    reaper.Reaper
	tty       terminal.Terminal
	*forwarder

	command     command
	shutdown    shutdown.State
	result      result
	monitor     monitor
	ready       readiness
	preStopPID  sys.PID     // while it runs
	timeoutTime sys.Instant // of --timeout
}

// Run executes a configuration and returns usher's exit code. Every signal must be blocked.
func Run(cfg *config.Config, inherited *spawn.InheritedState) sys.ExitCode {
	s := supervisor{cfg: cfg, inherited: inherited, log: log.Logger{Level: cfg.LogLevel}, tty: terminal.NewDetached(), forwarder: &forwarder{}}
	switch cfg.Mode {
	case config.ModeExit:
		return 0
	case config.ModeUsageError:
		s.log.Error().AppendString(cfg.LoadString(cfg.UsageError).String()).Print()
		return cfg.ExitCodes.InternalError
	}
	if !s.start() {
		return cfg.ExitCodes.InternalError
	}

	for !s.isFinished() {
		received := s.waitForSignal()
		if signal := received.GetSignal(); signal != 0 && signal != unix.SIGCHLD {
			s.handleSignal(&received)
		}
		if s.reaper.IsPassDue && !s.history.HasSuspended {
			s.reapChildren()
		}
		if deadline := s.getNextDeadline(); deadline != sys.NoDeadline && !s.isFinished() {
			s.handleTimers(sys.Now())
		}
	}
	return s.finish()
}

func (s *supervisor) isFinished() bool {
	switch {
	case s.command.target == waitAbandoned:
		return true
	case s.shutdown.IsPreStopPending():
		return false
	case s.cfg.Mode == config.ModePause || !s.cfg.WaitForDescendants:
		return s.command.target == waitNone
	}
	return s.reaper.HasNoChildren && s.sender.Command == 0
}

func (s *supervisor) getNextDeadline() sys.Instant {
	return min(s.timeoutTime, s.monitor.nextTime, s.ready.nextTime, s.shutdown.GetNextDeadline())
}

func (s *supervisor) handleTimers(now sys.Instant) {
	if now >= s.timeoutTime {
		s.handleTimeout()
	}
	if now >= s.monitor.nextTime {
		s.checkApplication(now)
	}
	if now >= s.ready.nextTime {
		s.advanceReadiness(now)
	}
	if now >= s.shutdown.GetNextDeadline() {
		s.advanceShutdown()
	}
}
