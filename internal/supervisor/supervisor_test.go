package supervisor

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/config"
	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/sys"
	"example.com/usher/reaper"
)

func TestExitCode(t *testing.T) {
	const terminated, failed = reaper.Status(unix.SIGTERM), reaper.Status(7 << 8)
	for name, c := range map[string]struct {
		cfg             config.Config
		cause           shutdown.Cause
		command, member reaper.Status
		result          result
		successCode     sys.ExitCode
		expected        sys.ExitCode
	}{
		"command's status":               {cause: shutdown.CauseCommandExit, command: failed, expected: 7},
		"leak":                           {cause: shutdown.CauseCommandExit, result: result{hasLeak: true, wasKilled: true}},
		"leak with --fail-on-leak":       {cfg: config.Config{FailOnLeak: true}, cause: shutdown.CauseCommandExit, result: result{hasLeak: true}, expected: 123},
		"leak after a failure":           {cfg: config.Config{FailOnLeak: true}, cause: shutdown.CauseCommandExit, command: failed, result: result{hasLeak: true}, expected: 7},
		"timeout":                        {cause: shutdown.CauseTimeout, result: result{wasKilled: true}, expected: 124},
		"terminated wrapper":             {cause: shutdown.CauseSignal, command: terminated, expected: 143},
		"terminated wrapper with -e 143": {cause: shutdown.CauseSignal, command: terminated, successCode: 143},
		"member failure with -e 143":     {cause: shutdown.CauseSignal, command: terminated, member: failed, successCode: 143, expected: 7},
		"member failure after a drain":   {cause: shutdown.CauseSignal, member: failed},
		"SIGKILL and a member failure":   {cause: shutdown.CauseSignal, command: terminated, member: failed, result: result{wasKilled: true}, expected: 137},
		"check that passes":              {cfg: config.Config{CheckShutdown: true}, cause: shutdown.CauseTimeout, command: terminated},
		"check after an early exit":      {cfg: config.Config{CheckShutdown: true}, cause: shutdown.CauseCommandExit, expected: 122},
		"check that is never ready":      {cfg: config.Config{CheckShutdown: true, ReadyPort: 80}, cause: shutdown.CauseTimeout, expected: 124},
	} {
		c.cfg.SuccessCodes[c.successCode] = true
		s := supervisor{cfg: &c.cfg, forwarder: &forwarder{}, result: c.result}
		s.command.exit.Status, s.shutdown.Cause, s.shutdown.Request.Signal = c.command, c.cause, unix.SIGTERM
		if c.member != 0 {
			s.history.Failure = forward.Record{PID: 3, Status: c.member}
		}
		if got := s.computeExitCode(); got != c.expected {
			t.Errorf("%s: got %d, expected %d", name, got, c.expected)
		}
	}
}

func TestPolicyByCause(t *testing.T) {
	type timers struct{ delay, gracePeriod time.Duration }
	for name, c := range map[string]struct {
		cause                      shutdown.Cause
		isEngineInit, hasLeakCheck bool
		expected                   timers
	}{
		"signal":                      {cause: shutdown.CauseSignal, expected: timers{5 * time.Second, time.Minute}},
		"signal to an engine's init":  {cause: shutdown.CauseSignal, isEngineInit: true, expected: timers{5 * time.Second, sys.NoTimeout}},
		"timeout of an engine's init": {cause: shutdown.CauseTimeout, isEngineInit: true, expected: timers{5 * time.Second, time.Minute}},
		"exit":                        {cause: shutdown.CauseCommandExit, expected: timers{0, time.Minute}},
		"exit with --fail-on-leak":    {cause: shutdown.CauseCommandExit, hasLeakCheck: true, expected: timers{time.Second, time.Minute}},
	} {
		cfg := config.Config{StopDelay: 5 * time.Second, NoDeadlineAfterSignal: c.isEngineInit, FailOnLeak: c.hasLeakCheck}
		cfg.SetGracePeriod(time.Minute)
		s := supervisor{cfg: &cfg, forwarder: &forwarder{}}
		if policy := s.makePolicy(c.cause, unix.SIGTERM); (timers{policy.Delay, policy.GracePeriod}) != c.expected {
			t.Errorf("%s: got %+v, expected %+v", name, policy, c.expected)
		}
	}
}
