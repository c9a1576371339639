package shutdown

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/sys"
)

var kindNames = map[forward.Kind]string{
	forward.KindObserve: "observe", forward.KindWait: "wait", forward.KindShutdown: "signal",
	forward.KindEscalate: "escalate", forward.KindKill: "kill",
}

// runTimeline advances a shutdown from deadline to deadline, and lists each step that differs from the previous one.
func runTimeline(policy Policy, lateness time.Duration) string {
	var state State
	var timeline []string
	state.Start(0, CauseSignal, policy)
	for now, previous := sys.Instant(0), ""; now.Sub(0) < time.Minute; now = max(now, state.GetNextDeadline()).Add(lateness) {
		step := state.AdvanceState(now)
		state.RecordScan(Scan{EndTime: now})
		text := kindNames[step.Request.Kind]
		switch {
		case step.StartsPreStop:
			text = "pre-stop"
		case step.LogsProgress:
			text = "progress"
		case step.HasKillTimedOut:
			return strings.Join(append(timeline, fmt.Sprint(now.Sub(0), " exit")), ", ")
		}
		if text != previous {
			timeline = append(timeline, fmt.Sprint(now.Sub(0), " ", text))
		}
		previous = text
	}
	return strings.Join(timeline, ", ")
}

func TestTimeline(t *testing.T) {
	const second = time.Second
	for name, c := range map[string]struct {
		policy   Policy
		lateness time.Duration
		expected string
	}{
		"delay": {
			policy:   Policy{GracePeriod: 4 * second, EscalationDelay: 3 * second, Delay: second},
			expected: "0s observe, 1s signal, 3s escalate, 3.02s signal, 4s kill, 4.9s exit",
		},
		"pre-stop command that hangs": {
			policy:   Policy{GracePeriod: 4 * second, EscalationDelay: 3 * second, HasPreStop: true},
			expected: "0s pre-stop, 3s escalate, 3.02s signal, 4s kill, 4.9s exit",
		},
		"leak timeout": {
			policy:   Policy{GracePeriod: 4 * second, EscalationDelay: 3 * second, Delay: second, Request: forward.Request{IsAfterExit: true}},
			expected: "0s wait, 1s signal, 3s escalate, 3.02s signal, 4s kill, 4.9s exit",
		},
		"no grace period": {expected: "0s kill, 900ms exit"},
		"no deadline": {
			policy:   Policy{GracePeriod: sys.NoTimeout, EscalationDelay: sys.NoTimeout},
			expected: "0s signal, 5s progress, 5.02s signal",
		},
		"frozen container": {
			policy: Policy{GracePeriod: second, EscalationDelay: second / 2}, lateness: 3 * second,
			expected: "0s signal, 3.02s kill, 6.04s exit",
		},
	} {
		if got := runTimeline(c.policy, c.lateness); got != c.expected {
			t.Errorf("%s: got %q, expected %q", name, got, c.expected)
		}
	}
}

func TestOnlyFirstFurtherSignalIsCoalesced(t *testing.T) {
	for name, c := range map[string]struct {
		cause    Cause
		delay    time.Duration
		expected bool
	}{
		"during the delay":         {CauseSignal, time.Second, true},
		"after the first signal":   {CauseSignal, 0, false},
		"after the command's exit": {CauseCommandExit, 0, true},
	} {
		var state State
		state.Start(0, c.cause, Policy{GracePeriod: time.Hour, EscalationDelay: time.Hour, Delay: c.delay})
		state.AdvanceState(0)
		if got := state.CoalesceSignal(unix.SIGINT); got != c.expected {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
		if state.CoalesceSignal(unix.SIGINT) {
			t.Errorf("%s: the next signal was coalesced", name)
		}
		if kind := state.AdvanceState(1).Request.Kind; kind != forward.KindShutdown {
			t.Errorf("%s: got a step of kind %s", name, kindNames[kind])
		}
	}
}

func TestScansAreSpacedByCost(t *testing.T) {
	const cost = 10 * time.Millisecond
	for name, c := range map[string]struct {
		scan      Scan
		exitCount int
		expected  time.Duration
	}{
		"small tree":             {Scan{Duration: time.Microsecond}, 0, 20 * time.Millisecond},
		"large tree":             {Scan{Duration: cost}, 0, 320 * time.Millisecond},
		"frozen during the scan": {Scan{Duration: time.Hour}, 0, time.Second},
		"probe":                  {Scan{Duration: time.Microsecond, IsUrgent: true}, 0, time.Millisecond},
		"half have exited":       {Scan{Duration: cost, ProcessCount: 100, HasDeferred: true}, 50, 160 * time.Millisecond},
		"exit after a signal":    {Scan{Duration: cost, ProcessCount: 100, HasDeferred: true, HasSignaled: true}, 1, 0},
		"all are signaled":       {Scan{Duration: cost, ProcessCount: 100, HasSignaled: true}, 100, 20 * time.Millisecond},
	} {
		var schedule Schedule
		schedule.RecordScan(c.scan)
		for range c.exitCount {
			schedule.RecordExit()
		}
		if got := schedule.nextScanTime.Sub(0); got != c.expected {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
	}
}
