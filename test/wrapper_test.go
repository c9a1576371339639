package test

import (
	"syscall"
	"testing"
	"time"
)

// These tests cover usher's observation of a wrapper: whether it forwards, cleans up or swallows the signal.

const backgroundServer = `probe server app` + slowDrain + ` & p=$!; `

var trapCases = map[string]shutdownCase{
	"forwards and exits": {
		script: `trap 'kill $p' TERM; ` + backgroundServer + `wait`, shells: allShells, events: []string{appDrains}, exitCode: anyExitCode,
	},
	"forwards and waits": {
		script: `trap 'kill $p; wait $p; exit' TERM; ` + backgroundServer + `wait`, shells: allShells, events: []string{appDrains}, exitCode: anyExitCode,
	},
	"forwards another signal": {
		script: `trap 'kill -QUIT $p' TERM; probe server app drain-on=3` + slowDrain + ` & p=$!; wait; wait`, shells: allShells,
		events: []string{"app terminating 3, app done"},
	},
	"forwards to one child after another": {
		script: `trap 'kill $p; wait $p; kill $q; wait; exit 0' TERM; probe app helper & q=$!; ` + backgroundServer + `wait`,
		events: []string{helperDrainsLast},
	},
	"forwards after a delay, behind a sleep loop": {
		script: `trap 'sleep 2; echo trap forwards >&3; kill $p; wait; exit 0' TERM; ` + backgroundServer + `while :; do sleep 1; done`, shells: allShells,
		events: []string{"trap forwards, " + appDrains}, minDuration: 2 * time.Second,
	},
	"forwards behind a long sleep": {
		script: `trap 'kill $p; wait $p; exit 0' TERM; ` + backgroundServer + `while :; do sleep 999; done`, shells: allShells,
		events: []string{appDrains},
	},
	"forwards behind tail -f": {
		script: `trap 'kill $p; wait $p; exit 0' TERM; ` + backgroundServer + `tail -f /dev/null`, events: []string{appDrains},
	},
	"forwards to the reader only": {
		script: `trap 'kill $!; wait; exit 0' TERM; probe server app 2>&1 >/dev/null | tee log & wait`, events: []string{appDrains},
	},
	"runs a backup behind sleep infinity": {
		script: `trap 'probe app cleanup lifetime-ms=700; exit 0' TERM; sleep infinity`, shells: allShells, events: []string{"cleanup done"},
	},
	"runs a backup while the server is up": {
		script: `trap 'probe app cleanup lifetime-ms=700; exit 0' TERM; ` + backgroundServer + `wait`, shells: allShells,
		events: []string{"cleanup done, " + appDrains},
	},
	"is deferred by a foreground server": {
		script: `trap 'echo trap runs >&3' TERM; probe server app; true`, shells: allShells, events: []string{appDrains + ", trap runs"},
		maxDuration: promptDelivery,
	},
	"is deferred by a child in another session": {
		script: `trap 'exit 0' TERM; setsid probe app app | cat`, events: []string{appDrains}, stdout: appLastLine, maxDuration: promptDelivery,
	},
	"cleans up after a foreground server": {
		script: `trap 'probe app cleanup lifetime-ms=400; exit 0' TERM; probe server app`, events: []string{appDrains + ", cleanup done"},
	},
	"only sets a variable, in a sleep loop": {
		script: `trap 'stopping=1' TERM; probe server app & while kill -0 $! 2>/dev/null; do sleep 1; done`, events: []string{appDrains},
		exitCode: anyExitCode,
	},
	"is in a nested script": {
		script: `sh -c 'trap "kill \$p; wait; exit 0" TERM; ` + backgroundServer + `wait'; true`, events: []string{appDrains}, exitCode: 143,
	},
	"forwards to a grandchild": {
		script: `trap 'kill $(cat pid); wait; exit 0' TERM; (` + backgroundServer + `echo $p >pid; wait) & wait`, events: []string{appDrains},
	},
	"forwards to an orphan through a PID file": {
		script: `(` + backgroundServer + `echo $p >pid); trap 'kill $(cat pid); exit 0' TERM; sleep 999 & wait`, events: []string{appDrains},
	},
	"forwards to the whole group": {
		script: `trap 'trap "" TERM; kill 0; exit 0' TERM; (probe server app` + slowDrain + `; true) & wait`, events: []string{appDrains},
	},
	"is deferred by timeout, which leaves the group": {script: `trap 'exit 0' TERM; timeout 999 sleep 999`, maxDuration: promptDelivery},
	"forwards to a trap that forwards": {
		script: `trap 'kill $q; wait; exit 0' TERM; sh -c 'trap "kill \$p; wait; exit 0" TERM; ` + backgroundServer + `wait' & q=$!; wait`,
		events: []string{appDrains},
	},
}

func TestScriptWithTrap(t *testing.T) { runShutdownCases(t, trapCases) }

func TestWrapperObservation(t *testing.T) {
	runShutdownCases(t, map[string]shutdownCase{
		// A recorder reports the SIGCONT that would follow a SIGSTOP. Apache and php-fpm would see the stop.
		"stops no grandchild": {
			script: `trap 'kill $p; wait; exit 0' TERM; (probe record grandchild exit-on=15 & exec probe server app) & p=$!; wait`,
			events: []string{appDrains + ", grandchild received 15"},
		},
		"continues a child that it does not signal": {
			script: `trap 'kill $p; wait $p; exit 0' TERM; probe app helper & probe server app` + untilReleased + ` & p=$!; wait`,
			during: func(r *initProcess) {
				r.waitForEvents("app terminating 15").waitForState(r.findProbe("helper"), "S").signalProbe("app", syscall.SIGWINCH)
			},
			events: []string{helperDrainsLast},
		},
		"forwards other signals meanwhile": {
			script: `probe app helper` + untilReleased + ` & exec probe app app` + untilReleased, shells: dashOnly,
			during: func(r *initProcess) {
				r.waitForEvents("app terminating 15").sendSignal(syscall.SIGUSR1)
				releaseAfter("helper", "helper received 10", "helper terminating 15")(r)
				releaseAfter("app", "app received 10", "helper done")(r)
			},
			events: []string{"app terminating 15, app received 10, app done", "helper received 10", "helper terminating 15, helper done"},
		},
		"ends at the kill deadline": {
			script: `probe app helper ignore-term & exec probe app app ignore-term hang`, shells: dashOnly, options: splitArgs("--grace 100ms"),
			exitCode: 137, messages: []string{"sending SIGKILL"}, minDuration: 100 * time.Millisecond, maxDuration: 100 * time.Millisecond,
		},
	})
}

// If the script's exit orphaned the group of a stopped timeout, the kernel would send that group SIGHUP.
func TestProbeDoesNotStopGroupThatCanBecomeOrphaned(t *testing.T) {
	runShutdownCases(t, map[string]shutdownCase{
		"timeout in another session": {
			script: `setsid bash -c 'trap : EXIT; timeout 999 sh ./app; true'; true`, shells: dashOnly, programs: []string{"bash"},
			// timeout itself can send SIGTERM twice, which would abort a probe.
			files:  files{"app": `trap 'echo drained; exit' TERM; sleep 999 & echo app ready >&3; wait`},
			stdout: "drained\n", exitCode: 143,
		},
	})
}
