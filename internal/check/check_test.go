package check

import (
	"testing"

	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/sys"
	"example.com/usher/reaper"
)

func TestVerdict(t *testing.T) {
	const term, segv, kill = reaper.Status(unix.SIGTERM), reaper.Status(unix.SIGSEGV), reaper.Status(unix.SIGKILL)
	type record = forward.Record
	makeExit := func(code sys.ExitCode) reaper.Status { return reaper.Status(code) << 8 }
	makeHandler := func(status reaper.Status) record {
		return record{Signal: unix.SIGTERM, WasHandler: true, HasStatus: true, Status: status}
	}
	terminatedWrapper := record{Signal: unix.SIGTERM, HasStatus: true, Status: term}

	for name, c := range map[string]struct {
		parent, application record
		successCode         sys.ExitCode
		expected            Outcome
	}{
		"drain behind a terminated wrapper": {terminatedWrapper, makeHandler(0), 0, Passed},
		"exit 143":                          {terminatedWrapper, makeHandler(makeExit(143)), 0, Passed},
		"failure":                           {terminatedWrapper, makeHandler(makeExit(7)), 0, BadStatus},
		"success code":                      {terminatedWrapper, makeHandler(makeExit(7)), 7, Passed},
		"crash":                             {terminatedWrapper, makeHandler(segv), 0, BadStatus},
		"signal raised again":               {terminatedWrapper, makeHandler(term), 0, NoHandler},
		"signal raised again, with -e 143":  {terminatedWrapper, makeHandler(term), 143, Passed},
		"no handler, with -e 143":           {terminatedWrapper, terminatedWrapper, 143, NoHandler},
		"no handler, reaped by its parent":  {makeHandler(0), record{Signal: unix.SIGTERM}, 0, NoHandler},
		"worker of a master that succeeds":  {makeHandler(0), record{}, 0, Passed},
		"worker of a master that fails":     {makeHandler(makeExit(1)), record{}, 0, BadStatus},
		"escalation":                        {makeHandler(0), record{WasEscalated: true, HasStatus: true}, 0, NeededEscalation},
		"killed application":                {record{WasKilled: true}, record{WasKilled: true, HasStatus: true, Status: kill}, 0, ApplicationNeededKill},
		"killed wrapper":                    {record{WasKilled: true, HasStatus: true, Status: kill}, record{}, 0, NeededKill},
	} {
		c.parent.PID, c.parent.PPID = 2, 1
		c.application.PID, c.application.PPID, c.application.IsApplication = 3, 2, true
		events := Events{History: &forward.History{Records: []record{c.parent, c.application}}, Signal: unix.SIGTERM, SuccessCodes: new([256]bool)}
		events.SuccessCodes[c.successCode] = true
		if failed, outcome := events.FindFailure(); outcome != c.expected || (failed == nil) != (c.expected == Passed) {
			t.Errorf("%s: got outcome %d for %+v, expected %d", name, outcome, failed, c.expected)
		}
	}
}
