package test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/usher/test/testutil"
)

const lastSignal = syscall.Signal(64)

// reservedSignals are never forwarded: SIGCHLD is for usher itself, and libc reserves 32 and 33.
var reservedSignals = []syscall.Signal{syscall.SIGCHLD, 32, 33}

func formatReceivedEvent(name string, signal syscall.Signal) string {
	return fmt.Sprintf("%s received %d", name, signal)
}

func TestEverySignalReachesEveryMemberOnce(t *testing.T) {
	runCases(t, buildAndPIDModes, func(t *testing.T, config runConfig) {
		// Only lastSignal starts a shutdown, so that no SIGCONT follows the others.
		script := `probe record a exit-on=64 & probe record b exit-on=64 & exec probe record c exit-on=64`
		r := startInit(t, config.withArgs(makeShellArgs(script, "--stop-on", "RTMAX", "--quiet")...)).waitForEvents("a ready", "b ready", "c ready")
		var expected []string
		for signal := syscall.Signal(1); signal < lastSignal; signal++ {
			if signal == syscall.SIGKILL || signal == syscall.SIGSTOP {
				continue
			}
			if r.sendSignal(signal); !slices.Contains(reservedSignals, signal) {
				events := []string{formatReceivedEvent("a", signal), formatReceivedEvent("b", signal), formatReceivedEvent("c", signal)}
				r.waitForEvents(events...)
				expected = append(expected, events...)
			}
		}
		r.assertEvents(expected...)
		r.sendSignal(lastSignal).waitForEvents("a received 64", "b received 64", "c received 64").waitForExit().assertNoMessages().assertExitCode(0)
	})
}

func TestQueuedRealTimeSignalsAreNotCoalesced(t *testing.T) {
	const signalCount = 500
	runCases(t, map[string]string{
		"command": `exec probe record app`,
		// Each signal wakes the probes, which changes the mask and the wchan that usher reads for the next.
		"group": `probe record one & probe record two & wait`,
	}, func(t *testing.T, script string) {
		runSubtests(t, buildAndPIDModes, func(t *testing.T, config runConfig) {
			r := shutdownCase{script: script}.startTree(t, config, "dash")
			for range signalCount {
				r.sendSignal(34)
			}
			for _, event := range listReadyEvents(script) {
				event = strings.Replace(event, "ready", "received 34", 1)
				r.waitUntil(fmt.Sprintf("%q occurs %d times", event, signalCount), func() bool { return r.countEvents(event) == signalCount })
			}
		})
	})
}

func TestOnlyFirstShutdownSignalIsFollowedByContinue(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		r := startInit(t, config.withArgs(splitArgs("probe record app exit-on=28")...)).waitForEvents("app ready")
		r.sendSignal(syscall.SIGTERM).waitForEvents("app received 15", "app received 18").sendSignal(syscall.SIGINT).waitForEvents("app received 2")
		r.sendSignal(syscall.SIGWINCH).waitForExit().assertExitCode(0).assertEvents("app received 15, app received 18, app received 2, app received 28").assertStderr()
	})
}

func TestCommandOutsideItsGroupReceivesSignals(t *testing.T) {
	runCases(t, map[string]string{"group": "leave-group", "session": "leave-group setsid"}, func(t *testing.T, settings string) {
		r := startInit(t, runConfig{args: splitArgs("probe app app " + settings)}).waitForEvents("app ready")
		r.sendSignal(syscall.SIGHUP).waitForEvents("app received 1").terminateAndWait()
		r.assertExitCode(0).assertEvents("app received 1, " + appDrainsOnTerm).assertStderr()
	})
}

func TestExitBurstLeavesNoZombie(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		assertForwardsAndReaps(startInit(t, config.withArgs(splitArgs("probe orphans app count=2000")...))).assertEvents("app spawned").assertStderr()
	})
}

func TestIdleUsherHasOneThreadAndNoWakeUps(t *testing.T) {
	runCases(t, buildAndPIDModes, func(t *testing.T, config runConfig) {
		r := startInit(t, config.withArgs(splitArgs("--grace 9 probe app app")...)).waitForEvents("app ready")
		usher := r.getPID()
		r.sendSignal(syscall.SIGUSR1).waitForEvents("app received 10") // so usher is in its loop
		r.waitUntil("one thread sleeps", func() bool { return testutil.ReadProcInt(usher, "status", "Threads") == 1 && getState(usher) == "S" })
		countBefore := testutil.ReadProcInt(usher, "status", "voluntary_ctxt_switches")
		time.Sleep(1500 * time.Millisecond)
		// The state shows a sleep before the count does.
		if count := testutil.ReadProcInt(usher, "status", "voluntary_ctxt_switches") - countBefore; count > 1 {
			t.Errorf("usher woke up %d times, expected none", count)
		}
	})
}

// assertShortRuns requires that runCount commands that exit at once neither hang usher nor lose their exit code.
func assertShortRuns(t *testing.T, runCount int) {
	t.Helper()
	runCases(t, map[string]runConfig{
		"release": {}, "release with options": {env: []string{"USHER_GRACE=9"}},
		"default": {build: defaultBuild}, "default without cgo": {build: defaultBuildNoCgo},
	}, func(t *testing.T, config runConfig) {
		config.hostProc = true
		for i := range runCount {
			runInit(t, config.withArgs(getProbePath(), "exit", "app", fmt.Sprint("exit=", i%256))).assertExitCode(i % 256).assertStderr()
		}
	})
}

func TestShortRunsKeepExitCode(t *testing.T) { assertShortRuns(t, 50) }
