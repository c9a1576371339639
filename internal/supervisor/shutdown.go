package supervisor

import (
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/check"
	"example.com/usher/internal/procfs"
	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/spawn"
	"example.com/usher/internal/sys"
)

// leakTimeout is how long --fail-on-leak waits for a process that is already exiting.
const leakTimeout = time.Second

func (s *supervisor) startShutdown(cause shutdown.Cause, signal sys.Signal) {
	s.timeoutTime, s.monitor.nextTime = sys.NoDeadline, sys.NoDeadline
	s.cancelReadiness()
	s.shutdown.Start(sys.Now(), cause, s.makePolicy(cause, signal))
	s.logShutdownStart()
	if s.cfg.CheckShutdown && (s.shutdown.Delay > 0 || s.shutdown.HasPreStop) { // processes may exit before the first signal
		s.observeProcesses(signal)
		check.MarkProcesses(&s.snapshot, &s.history)
	}
}

func (s *supervisor) makePolicy(cause shutdown.Cause, signal sys.Signal) shutdown.Policy {
	cfg := s.cfg
	policy := shutdown.Policy{GracePeriod: cfg.GracePeriod, EscalationDelay: cfg.EscalationDelay, Request: s.makeRequest(forward.KindShutdown, signal)}
	switch cause {
	case shutdown.CauseSignal, shutdown.CauseTimeout:
		policy.Delay, policy.HasPreStop = cfg.StopDelay, cfg.PreStop.IsSet()
	default:
		policy.Request.IsAfterExit = s.sender.Command == 0
		policy.Request.IsAfterInterrupt = s.command.interrupt == interruptCommand
		if cfg.FailOnLeak {
			policy.Delay = min(leakTimeout, cfg.EscalationDelay/2)
		}
	}
	switch {
	case cause != shutdown.CauseSignal:
	case cfg.NoDeadlineAfterSignal:
		policy.GracePeriod, policy.EscalationDelay = sys.NoTimeout, sys.NoTimeout
	case isUsher(s.sender.Command): // it has timers of its own, and escalation would signal its command again
		if policy.EscalationDelay = sys.NoTimeout; !cfg.GracePeriodIsSet {
			policy.GracePeriod = sys.NoTimeout
		}
	}
	return policy
}

// isUsher does not rely on the name alone. No program that uses libc blocks the signal below SIGRTMIN.
func isUsher(pid sys.PID) bool {
	if pid == 0 {
		return false
	}
	stat, _ := procfs.ReadStat(pid)
	return stat.Name.String() == "usher" && procfs.ReadStatus(pid).Blocked.Has(sys.RTMin-1)
}

func (s *supervisor) handleTimeout() {
	s.startShutdown(shutdown.CauseTimeout, s.cfg.RewriteSignal(unix.SIGTERM))
	if !s.isCheckJudged() {
		s.observeProcesses(unix.SIGTERM)
		s.logProcessTable(s.log.Warn().AppendString("timed out after ").AppendDuration(s.cfg.Timeout).AppendString("; still running:"))
	}
}

func (s *supervisor) advanceShutdown() {
	startTime := sys.Now()
	step := s.shutdown.AdvanceState(startTime)
	s.takeSnapshot(step.Request)
	scanDuration := sys.Now().Sub(startTime)
	if s.cfg.CheckShutdown && !s.history.HasStarted {
		check.MarkProcesses(&s.snapshot, &s.history)
	}
	forward.SelectRecipients(&s.snapshot, &s.history, step.Request, &s.deliveries)
	s.recordStep(step)
	s.sendDeliveries(step.Request)
	s.shutdown.RecordScan(shutdown.Scan{
		EndTime: sys.Now(), Duration: scanDuration, ProcessCount: s.snapshot.Count,
		IsUrgent: s.deliveries.IsUrgent, HasDeferred: s.deliveries.HasDeferred, HasSignaled: s.deliveries.HasSignal,
	})

	if step.StartsPreStop {
		s.startPreStop()
	}
	if s.shutdown.IsKilling() {
		s.killReadyGroup()
	} else if s.sender.Command == 0 && s.snapshot.First == nil {
		s.expireReadyGroup()
	}
	if s.deliveries.ClosesOwnStreams {
		s.logResult() // it could not be logged later
		sys.Stdout.Close()
		sys.Stderr.Close()
	}
}

// recordStep logs a step and updates the result, before the signals change the processes.
func (s *supervisor) recordStep(step shutdown.Step) {
	isKill := step.Request.Kind == forward.KindKill
	switch {
	case step.HasKillTimedOut:
		s.command.target = waitAbandoned
		s.appendProcessList(s.log.Warn().AppendString("exiting; still running after SIGKILL: "), filterNone).Print()
	case isKill && (s.deliveries.HasSignal || s.snapshot.First == nil && s.ready.sender.Group == 0):
		s.recordKill()
	case s.shutdown.Cause == shutdown.CauseCommandExit && s.deliveries.HasSignal && !s.result.hasLeak:
		s.result.hasLeak = true
		s.logLeak()
	case step.Request.Kind == forward.KindEscalate && s.deliveries.HasSignal:
		s.appendProcessList(s.log.Warn().AppendString("escalating after ").AppendDuration(s.shutdown.EscalationDelay).AppendString(": signaling "), filterSignaled).Print()
	}
	if step.LogsProgress {
		s.logProgress()
	}
}

func (s *supervisor) recordKill() {
	if !s.result.wasKilled {
		s.result.wasKilled, s.result.hasLeak = true, s.shutdown.Cause == shutdown.CauseCommandExit
		s.appendProcessList(s.log.Warn().AppendString("grace period of ").AppendDuration(s.cfg.GracePeriod).AppendString(" expired; sending SIGKILL to "), filterNone).Print()
	}
}

func (s *supervisor) startPreStop() {
	pid, err := spawn.StartHook(s.cfg, s.inherited, s.cfg.PreStop)
	if err != sys.OK {
		s.log.Error().AppendString("cannot start the pre-stop command: fork: ").AppendErrno(err).Print()
		s.shutdown.RecordPreStopExit()
		return
	}
	s.preStopPID, s.reaper.HasNoChildren = pid, false
	s.log.Debug().AppendString("started the pre-stop command (pid ").AppendInt(int(pid)).AppendString(")").Print()
}
