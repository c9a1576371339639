package test

import (
	"strings"
	"syscall"
	"testing"
	"time"
)

// These tests cover signals that start no shutdown. Most cases end with SIGTERM,
// whose events and exit code show which processes survived.

var reloadCases = map[string]shutdownCase{
	"script and tee survive SIGHUP": {
		script: `probe server app 2>&1 | tee log`, before: sendAndWait(syscall.SIGHUP, "app received 1"),
		events: []string{"app received 1, " + appDrains}, stdout: appLastLine, exitCode: 143,
	},
	"script and tee survive a real-time signal": {
		script: `probe server app | tee log`, before: sendAndWait(40, "app received 40"),
		events: []string{"app received 40, " + appDrains}, stdout: appLastLine, exitCode: 143,
	},
	"a master's worker is skipped": {
		script: `probe app app listen fork-worker; true`, before: sendAndWait(syscall.SIGUSR1, "app received 10"),
		events: []string{"app received 10, " + appDrains + ", worker terminating 15, worker done"}, exitCode: 143,
	},
	"a server's child that handles it receives it": {
		script: `probe app helper & exec probe server app`, before: sendAndWait(syscall.SIGHUP, "app received 1", "helper received 1"),
		events: []string{"app received 1, " + helperDrainsLast, "helper received 1"},
	},
	"a reader that handles it is skipped": {
		script: `probe server app | probe consume logger`, before: sendAndWait(syscall.SIGHUP, "app received 1"),
		events: []string{"app received 1, " + appDrains + ", logger committed"}, exitCode: 143,
	},
	"a reader is the only handler": {
		script: `probe idle dump | probe app app`, before: sendAndWait(syscall.SIGHUP, "app received 1"),
		events: []string{"app received 1, " + appDrains}, exitCode: 143,
	},
	"a daemon outside the group is skipped": {
		script: `probe app helper daemon; exec probe app app`, before: sendAndWait(syscall.SIGHUP, "app received 1"),
		events: []string{"app received 1, " + helperDrainsLast},
	},
	"a foreground sleep does not defer the trap": {
		script: `trap 'echo script reloaded >&3' HUP; while :; do sleep 999; done`, before: sendAndWait(syscall.SIGHUP, "script reloaded"),
		events: []string{"script reloaded"}, exitCode: 143,
	},
	"gzip, which only cleans up, is no handler": {
		script: `trap '' HUP; { env --default-signal=HUP probe idle dump; echo "dump status $?" >&3; } | env --default-signal=HUP gzip >/dev/null; true`,
		signal: syscall.SIGHUP, events: []string{"dump status 129"},
	},
	"with no handler the whole group receives it": {
		script: `probe idle child & trap '' HUP; wait $!; echo "child status $?" >&3`, signal: syscall.SIGHUP, events: []string{"child status 129"},
	},
}

func TestSignalThatStartsNoShutdown(t *testing.T) { runShutdownCases(t, reloadCases) }

func TestJobControlSignalsReachWholeGroup(t *testing.T) {
	suspend := func(r *initProcess) {
		reader := r.findProcess("cat")
		r.sendSignal(syscall.SIGTSTP).waitForEvents("app received 20").waitForState(reader, "T")
	}
	c := shutdownCase{
		script: `probe server app | cat`, before: suspend,
		events: []string{"app received 20, " + appDrains}, stdout: appLastLine, exitCode: 143, maxDuration: promptDelivery,
	}
	resumed := c
	resumed.before = func(r *initProcess) {
		suspend(r)
		r.sendSignal(syscall.SIGCONT).waitForState(r.findProcess("cat"), "S")
	}
	runShutdownCases(t, map[string]shutdownCase{"SIGTSTP and SIGTERM": c, "SIGTSTP, SIGCONT and SIGTERM": resumed})
}

// With an EXIT trap, bash catches SIGHUP, runs the trap and terminates.
func TestReloadTerminatesCommand(t *testing.T) {
	const script = `trap : EXIT; probe app app exit=5 exit-on=28; true`
	reload := func(r *initProcess) {
		r.sendSignal(syscall.SIGHUP).waitForEvents("app received 1").waitForChildCount(1)
		r.sendSignal(syscall.SIGUSR1).waitForEvents("app received 10")
	}
	runShutdownCases(t, map[string]shutdownCase{
		"a surviving handler drains": {
			script: script, shells: bashOnly, before: reload, events: []string{"app received 1, app received 10, " + appDrains}, exitCode: 5,
		},
		"a surviving handler exits": {
			script: script, shells: bashOnly, before: reload, trigger: releaseAfter("app"),
			events: []string{"app received 1, app received 10, app done"}, exitCode: 5,
		},
		"only sleep outlives the handler": {
			script: `sleep 999 & ` + script, shells: bashOnly, before: sendAndWait(syscall.SIGHUP, "app received 1"), trigger: releaseAfter("app"),
			events: []string{"app received 1, app done"}, exitCode: 5,
		},
		"no survivor handled it": {
			script: `trap : EXIT; tail -f /dev/null & wait`, shells: bashOnly, signal: syscall.SIGHUP,
			exitCode: 129, messages: []string{"terminating remaining processes"},
		},
	})
}

func TestQuitSignal(t *testing.T) {
	runShutdownCases(t, map[string]shutdownCase{
		"no handler": {
			script: `sleep 99 & exec sleep 98`, signal: syscall.SIGQUIT, exitCode: 131, messages: []string{"terminating remaining processes"},
		},
		"its recipients exit": {
			script: `touch log; probe server app drain-on=3 >>log & tail -f log`, signal: syscall.SIGQUIT,
			events: []string{appDrains}, stdout: appLastLine, exitCode: anyExitCode,
		},
		"the command survives it": {
			script: `exec probe app app exit-on=28`, shells: dashOnly, options: splitArgs("--grace 0"),
			before: sendAndWait(syscall.SIGQUIT, "app received 3"), trigger: releaseAfter("app"), events: []string{"app received 3, app done"},
		},
	})
}

func TestQuitRecipientExitsAfterGracePeriod(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		const gracePeriod = 200 * time.Millisecond
		c := shutdownCase{script: `(probe app app exit-on=28 &); exec sleep 999`, options: []string{"-v", "--grace", gracePeriod.String()}}
		r := c.startTree(t, config, "dash").sendSignal(syscall.SIGQUIT).waitForEvents("app received 3")
		time.Sleep(2 * gracePeriod)
		r.signalProbe("app", syscall.SIGWINCH).waitForChildCount(1).sendSignal(syscall.SIGURG).waitForOutput("received SIGURG")
		if strings.Contains(r.stderr.String(), "shutdown started") {
			r.failTest("expected no shutdown")
		}
	})
}
