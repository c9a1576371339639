// Package shutdown holds the phases and timers of a shutdown: a time goes in, and a
// forward.Request comes out. It makes no system call. It is runtime-free.
package shutdown

import (
	"time"

	"example.com/usher/forward"
	"example.com/usher/internal/sys"
)

const (
	// ProgressLogDelay is when usher logs what it waits for. Docker sends SIGKILL at 10 s.
	ProgressLogDelay = 5 * time.Second
	// KillTimeout is how long usher waits for a process that survives SIGKILL.
	KillTimeout = 900 * time.Millisecond
)

// Cause is the event that started a shutdown.
type Cause uint8

// The causes.
const (
	CauseNone Cause = iota
	CauseSignal
	CauseTimeout
	CauseCommandExit
	CauseApplicationExit // only a wrapper or log followers remain
)

// Policy holds the settings of a shutdown. Durations count from its start.
type Policy struct {
	GracePeriod, EscalationDelay, Delay time.Duration
	HasPreStop                          bool
	Request                             forward.Request // all but its Kind
}

type phase uint8

const (
	phaseDelay phase = iota
	phasePreStop
	phaseTerminate
	phaseKill
)

// State is one shutdown. The zero value has not started.
type State struct {
	Policy
	Schedule
	Cause     Cause
	StartTime sys.Instant

	phase       phase
	isExpedited bool // a further signal has asked not to wait for the delay or the pre-stop command
	// Each timer is NoDeadline once it has fired.
	delayEnd, progressTime, escalationTime sys.Instant
	killDeadline, exitDeadline             sys.Instant
}

// Step is what is due at one time.
type Step struct {
	Request         forward.Request
	StartsPreStop   bool
	LogsProgress    bool
	HasKillTimedOut bool
}

// Start starts the shutdown.
func (s *State) Start(now sys.Instant, cause Cause, policy Policy) {
	*s = State{
		Policy: policy, Cause: cause, StartTime: now,
		delayEnd:       now.Add(policy.Delay),
		progressTime:   now.Add(ProgressLogDelay),
		escalationTime: now.Add(policy.EscalationDelay),
		killDeadline:   now.Add(policy.GracePeriod),
	}
}

// IsActive reports whether the shutdown has started.
func (s *State) IsActive() bool { return s.Cause != CauseNone }

// IsInDelay reports whether the shutdown is still in its delay.
func (s *State) IsInDelay() bool { return s.IsActive() && s.phase == phaseDelay }

// IsPreStopPending reports whether the pre-stop command has yet to start or to exit.
func (s *State) IsPreStopPending() bool { return s.HasPreStop && s.phase <= phasePreStop }

// IsKilling reports whether the grace period has expired.
func (s *State) IsKilling() bool { return s.phase == phaseKill }

// CoalesceSignal handles a shutdown signal that arrives during the shutdown, unless it
// is a repetition: the first one after the command's exit is not, nor one before any was sent.
func (s *State) CoalesceSignal(signal sys.Signal) (isHandled bool) {
	if s.isExpedited || s.phase >= phaseTerminate && s.Cause <= CauseTimeout {
		return false
	}
	s.Request.Signal, s.isExpedited = signal, true
	s.CancelDelay()
	s.ScanNow()
	return true
}

// CancelDelay ends the delay.
func (s *State) CancelDelay() {
	if s.phase == phaseDelay {
		s.delayEnd = sys.NoWait
	}
}

// RecordPreStopExit ends the pre-stop phase.
func (s *State) RecordPreStopExit() {
	s.phase = max(s.phase, phaseTerminate)
	s.ScanNow()
}

// GetNextDeadline returns when AdvanceState next has a step.
func (s *State) GetNextDeadline() sys.Instant {
	switch {
	case !s.IsActive():
		return sys.NoDeadline
	case s.phase == phaseKill:
		return min(s.nextScanTime, s.exitDeadline)
	case s.getKind() == forward.KindObserve:
		return min(s.delayEnd, s.progressTime, s.escalationTime, s.killDeadline)
	}
	return min(s.delayEnd, s.progressTime, s.escalationTime, s.killDeadline, s.nextScanTime)
}

func (s *State) getKind() forward.Kind {
	switch {
	case s.phase == phaseKill:
		return forward.KindKill
	case s.phase == phaseTerminate || s.isExpedited:
		return forward.KindShutdown
	case s.Request.IsAfterExit:
		return forward.KindWait
	}
	return forward.KindObserve
}

// AdvanceState fires the timers that are due.
func (s *State) AdvanceState(now sys.Instant) Step {
	step := Step{Request: s.Request}
	if now >= s.killDeadline {
		if s.phase != phaseKill { // the first SIGKILL can be later than the deadline
			s.phase, s.exitDeadline = phaseKill, now.Add(KillTimeout)
		}
		step.Request.Kind, step.HasKillTimedOut = forward.KindKill, now >= s.exitDeadline
		return step
	}

	step.LogsProgress = consumeTimer(&s.progressTime, now)
	if consumeTimer(&s.delayEnd, now) {
		if s.phase, step.StartsPreStop = phaseTerminate, s.HasPreStop; s.HasPreStop {
			s.phase = phasePreStop
		}
	}
	if step.Request.Kind = s.getKind(); consumeTimer(&s.escalationTime, now) {
		s.phase, step.Request.Kind = phaseTerminate, forward.KindEscalate
	}
	return step
}

// consumeTimer reports, once, that a timer has expired.
func consumeTimer(timer *sys.Instant, now sys.Instant) bool {
	if now < *timer {
		return false
	}
	*timer = sys.NoDeadline
	return true
}
