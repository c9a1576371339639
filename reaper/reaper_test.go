package reaper

import (
	"maps"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

func TestStatusDecoding(t *testing.T) {
	type decoded struct {
		code                   sys.ExitCode
		termSignal, stopSignal sys.Signal
		namesSIGTERM           bool
	}
	for status, expected := range map[Status]decoded{
		0:                           {},
		7 << 8:                      {code: 7},
		143 << 8:                    {code: 143, namesSIGTERM: true},
		Status(unix.SIGTERM):        {code: 143, termSignal: unix.SIGTERM, namesSIGTERM: true},
		Status(unix.SIGSEGV) | 0x80: {code: 139, termSignal: unix.SIGSEGV}, // with a core dump
	} {
		if got := (decoded{status.GetExitCode(), status.GetTermSignal(), status.GetStopSignal(), status.DecodeExitSignal() == unix.SIGTERM}); got != expected {
			t.Errorf("%#x: got %+v, expected %+v", status, got, expected)
		}
	}
	if signal := (Status(unix.SIGTSTP)<<8 | 0x7f).GetStopSignal(); signal != unix.SIGTSTP {
		t.Errorf("got stop signal %v, expected SIGTSTP", signal)
	}
}

func TestBatchInterval(t *testing.T) {
	for name, c := range map[string]struct {
		passCounts     []int
		gap            time.Duration
		isShutdown     bool
		searchDuration time.Duration
		expected       time.Duration // zero for no batching
	}{
		"few exits":             {[]int{3}, 0, false, 0, 0},
		"burst":                 {[]int{4}, 0, false, 0, 5 * time.Millisecond},
		"burst in a shutdown":   {[]int{4}, 0, true, 0, time.Millisecond},
		"frequent single exits": {[]int{1, 1, 1, 1}, time.Millisecond, false, 0, 5 * time.Millisecond},
		"rare single exits":     {[]int{1, 1, 1, 1}, 10 * time.Millisecond, false, 0, 0},
		"exit beside many":      {[]int{1}, 0, true, time.Millisecond, 20 * time.Millisecond},
		"no exit beside many":   {[]int{0}, 0, true, time.Millisecond, 0},
		"end of a burst":        {[]int{100, 1}, 5 * time.Millisecond, false, 0, 0},
	} {
		var b batch
		now := sys.Instant(time.Hour)
		for _, b.passCount = range c.passCounts {
			now = now.Add(c.gap)
			b.searchTime = now - sys.Instant(c.searchDuration)
			b.FinishPass(now, c.isShutdown)
		}
		if got := max(0, b.nextPassTime.Sub(now)); got != c.expected || b.IsBatching() != (c.expected != 0) {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
	}
}

func TestPassReturnsEachChildOnce(t *testing.T) {
	program, err := exec.LookPath("false")
	if err != nil {
		t.Fatal(err)
	}
	for _, nextPassTime := range []sys.Instant{0, sys.Now()} { // outside a burst, and in one
		expected, got := map[sys.PID]sys.ExitCode{}, map[sys.PID]sys.ExitCode{}
		for range 10 {
			child, err := os.StartProcess(program, []string{program}, &os.ProcAttr{})
			if err != nil {
				t.Fatal(err)
			}
			for unix.Waitid(unix.P_PID, child.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
				continue
			}
			expected[sys.PID(child.Pid)] = 1
		}
		r := Reaper{nextPassTime: nextPassTime}
		for child, found := r.ReapChild(); found; child, found = r.ReapChild() {
			got[child.PID] += child.Status.GetExitCode()
		}
		if !maps.Equal(got, expected) || !r.HasNoChildren || r.IsPassDue {
			t.Errorf("got %v and %+v, expected %v", got, r, expected)
		}
	}
}
