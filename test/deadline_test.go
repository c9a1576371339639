package test

import (
	"os"
	"syscall"
	"testing"
	"time"
)

// These tests cover the timers of a shutdown: the progress line, escalation and SIGKILL.

// assertKillTime sends SIGTERM, and requires exit code 137 when gracePeriod expires.
func assertKillTime(r *initProcess, gracePeriod time.Duration) *initProcess {
	r.t.Helper()
	startTime := time.Now()
	r.terminateAndWait().assertExitCode(137)
	return r.assertDuration(r.exitTime.Sub(startTime), gracePeriod, gracePeriod)
}

func TestTimersFollowGracePeriod(t *testing.T) {
	type timers struct{ variable, expected string }
	runCases(t, map[string]timers{
		"default":        {"A=b", "27s, SIGKILL in 29s"},
		"Kubernetes":     {"KUBERNETES_SERVICE_HOST=x", "27s, SIGKILL in 29s"},
		"--stop-delay":   {"USHER_STOP_DELAY=0.01", "27s, SIGKILL in 29s"},
		"2 s before":     {"USHER_GRACE=50", "48s, SIGKILL in 50s"},
		"at four fifths": {"USHER_GRACE=5", "4s, SIGKILL in 5s"},
	}, func(t *testing.T, c timers) {
		r := startInit(t, runConfig{args: splitArgs("-v probe app app drain-ms=0"), env: []string{c.variable}}).waitForEvents("app ready")
		r.terminateAndWait().assertStderrContains("escalation in " + c.expected)
	})
}

func TestEscalation(t *testing.T) {
	const gracePeriod, escalationDelay = 4 * time.Second, 3200 * time.Millisecond
	options := []string{"--grace", gracePeriod.String()}
	runShutdownCases(t, map[string]shutdownCase{
		"signals a server's child, and neither its reader nor the server": {
			script: `probe app helper drain-ms=0 | cat & exec probe server app` + untilReleased, shells: dashOnly, options: options,
			during: releaseAfter("app", "helper done"), events: []string{"app terminating 15, helper terminating 15, helper done, app done"},
			messages: []string{`escalating after 3.2s: signaling probe \(pid \d+\)$`}, minDuration: escalationDelay, maxDuration: escalationDelay,
		},
		"skips a trap's cleanup command": {
			script: `trap 'probe app cleanup' TERM; probe app helper drain-ms=0 & wait`, shells: dashOnly, options: options,
			events: []string{"helper terminating 15, helper done"}, exitCode: 137, messages: []string{"escalating", "sending SIGKILL"},
			minDuration: gracePeriod, maxDuration: gracePeriod,
		},
	})
}

func TestProgressLine(t *testing.T) {
	waitForProgress := func(r *initProcess) { r.waitForOutput("still waiting").signalProbe("app", syscall.SIGWINCH) }
	runShutdownCases(t, map[string]shutdownCase{
		"names the processes that are not signaled": {
			script: `sleep 999 & exec probe server app` + untilReleased, shells: dashOnly, during: waitForProgress, events: []string{appDrains},
			messages:    []string{`still waiting after 5s for .*; not signaled: sleep \(pid \d+\) waits for probe \(pid \d+\).*-g `},
			minDuration: 5 * time.Second, maxDuration: 5 * time.Second,
		},
		"with --grace never": {
			script: `exec probe server app` + untilReleased, shells: dashOnly, options: splitArgs("--grace never"), during: waitForProgress,
			events: []string{appDrains}, messages: []string{`still waiting after 5s for probe \(pid \d+\)$`},
		},
	})
}

func TestDeadlineKillsEveryDescendant(t *testing.T) {
	runCases(t, buildAndPIDModes, func(t *testing.T, config runConfig) {
		c := shutdownCase{script: `probe app helper daemon hang; exec probe app app ignore-term`, options: splitArgs("--grace 3")}
		r := assertKillTime(c.startTree(t, config, "dash"), 3*time.Second).assertEvents("helper terminating 15")
		r.assertStderrContains(`grace period of 3s expired; sending SIGKILL to probe \(pid \d+\), probe \(pid \d+\)$`)
	})
}

func TestDeadline(t *testing.T) {
	const gracePeriod = 500 * time.Millisecond
	options, killed := []string{"--grace", gracePeriod.String()}, []string{"sending SIGKILL to probe"}
	runShutdownCases(t, map[string]shutdownCase{
		"after the command exits, its exit code is kept": {
			script: `probe app helper ignore-term & exec probe app main exit-on=28 exit=4`, shells: dashOnly, options: options, trigger: releaseAfter("main"),
			events: []string{"main done"}, exitCode: 4, messages: killed, minDuration: gracePeriod, maxDuration: gracePeriod,
		},
		"--grace 0 sends only SIGKILL": {
			script: `exec probe app app`, shells: dashOnly, options: splitArgs("--grace 0"), exitCode: 137, messages: killed, maxDuration: time.Millisecond,
		},
		"a repeated SIGTERM does not move it": {
			script: `exec probe app app ignore-term`, shells: dashOnly, options: options,
			trigger: func(r *initProcess) {
				usher, err := os.FindProcess(r.getPID()) // a pidfd, so that a reused PID is not signaled
				requireNoError(r.t, err)
				defer usher.Release() //nolint:errcheck // it only closes the pidfd
				r.waitUntil("usher exits", func() bool { return usher.Signal(syscall.SIGTERM) != nil })
			},
			exitCode: 137, messages: killed, minDuration: gracePeriod, maxDuration: gracePeriod,
		},
	})
}

func TestDeadlineExpiresWhileUsherIsStopped(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		r := startInit(t, config.withArgs(splitArgs("--grace 1 probe app app hang")...)).waitForEvents("app ready")
		r.sendSignal(syscall.SIGSTOP).waitForState(r.getPID(), "T").sendSignal(syscall.SIGHUP).sendSignal(syscall.SIGCONT).waitForEvents("app received 1")
		r.sendSignal(syscall.SIGTERM).waitForEvents("app terminating 15").sendSignal(syscall.SIGSTOP).waitForState(r.getPID(), "T")
		time.Sleep(2600 * time.Millisecond) // the kill deadline and the kill timeout both expire
		r.sendSignal(syscall.SIGCONT).waitForExit().assertExitCode(137).assertStderrContains("sending SIGKILL to probe")
	})
}
