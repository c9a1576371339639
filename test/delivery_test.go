package test

import (
	"syscall"
	"testing"
	"time"
)

// These tests cover the order in which processes receive the shutdown signal.

const helperDrainsLast = appDrains + ", helper terminating 15, helper done"

// scriptCases hold for SIGTERM and SIGINT. A script's "&" makes a process ignore
// SIGINT, so that it receives SIGTERM in its place.
var scriptCases = map[string]shutdownCase{
	"exec":                {script: `exec probe app app`, events: []string{appDrains}},
	"foreground":          {script: `probe app app; true`, events: []string{appDrains}, exitCode: 143},
	"background and wait": {script: `probe app app & wait`, events: []string{appDrainsOnTerm}, exitCode: 143},
	"nested scripts": {
		script: `./outer; true`, events: []string{appDrains}, exitCode: 143,
		files: files{"outer": "#!/bin/bash\n./inner\ntrue\n", "inner": "#!/bin/sh\nprobe app app\ntrue\n"},
	},
	"nested background scripts": {
		script: `./outer & wait`, events: []string{appDrainsOnTerm}, exitCode: 143,
		files: files{"outer": "#!/bin/bash\n./inner &\nwait\n", "inner": "#!/bin/sh\nprobe app app\ntrue\n"},
	},
	"stopped application": {script: `probe app app suspend; true`, events: []string{appDrains}, exitCode: 143},

	"daemon":      {script: `probe app app daemon; tail -f /dev/null`, events: []string{appDrainsOnTerm}, exitCode: 143},
	"own group":   {script: `probe app app setpgid & tail -f /dev/null`, events: []string{appDrainsOnTerm}, exitCode: 143},
	"own session": {script: `setsid probe app app & exec tail -f /dev/null`, events: []string{appDrainsOnTerm}, exitCode: 143},

	"daemon after the command":              {script: `probe app helper daemon; exec probe app app`, events: []string{helperDrainsLast}},
	"daemon after a foreground application": {script: `probe app helper daemon; probe app app; true`, events: []string{helperDrainsLast}, exitCode: 143},
	"daemon after a background application": {
		script: `probe app helper daemon; probe app app & wait`,
		events: []string{appDrainsOnTerm + ", helper terminating 15, helper done"}, exitCode: 143,
	},
}

func TestScriptDrainsOnTerm(t *testing.T) { runShutdownCases(t, scriptCases) }

func TestScriptDrainsOnInterrupt(t *testing.T) { runShutdownCases(t, withInterrupt(scriptCases)) }

// assertDaemonDrains is the smoke test of a shutdown: a daemon drains and its last line is logged.
func assertDaemonDrains(t *testing.T, config runConfig) {
	t.Helper()
	shutdownCase{
		script: `probe app app daemon 2>&1 | cat & tail -f /dev/null`,
		events: []string{appDrains}, stdout: appLastLine, exitCode: 143,
	}.run(t, config, "sh")
}

func TestDaemonDrainsInEveryBuild(t *testing.T) { runCases(t, buildAndPIDModes, assertDaemonDrains) }

var serverCases = map[string]shutdownCase{
	"sidecar":             {script: `probe app helper & exec probe server app` + slowDrain, events: []string{helperDrainsLast}},
	"server in a script":  {script: `(probe app helper & exec probe server app` + slowDrain + `); true`, events: []string{helperDrainsLast}, exitCode: 143},
	"grandchild":          {script: `(probe app helper; true) & exec probe server app` + slowDrain, events: []string{helperDrainsLast}},
	"child's connection":  {script: `probe server helper & exec probe app app listen` + slowDrain, events: []string{helperDrainsLast}},
	"connection on drain": {script: `probe app helper & exec probe app app listen connect-on-drain` + slowDrain, events: []string{helperDrainsLast}},
	"listening sidecar":   {script: `probe app helper listen & exec probe app app` + slowDrain, events: []string{helperDrainsLast}},
	"master with a socket": {
		script: `exec probe app app listen fork-worker` + slowDrain, events: []string{appDrains + ", worker terminating 15, worker done"},
	},
	// Descriptor 3 is the pipe.
	"master with a pipe": {
		script: `exec probe app app fork-worker` + slowDrain, events: []string{appDrains + ", worker terminating 15, worker done"},
	},
	"listener with no connection": {
		script: `probe app helper & exec probe app app listen` + untilReleased, during: releaseAfter("app", "helper done"),
		events: []string{appDrains, "helper terminating 15, helper done, app done"},
	},
	"connection but no handler": {
		script: `probe server helper & exec probe idle app`, events: []string{"helper terminating 15, helper done"}, exitCode: 143,
	},
}

func TestServerDrainsBeforeItsDescendants(t *testing.T) { runShutdownCases(t, serverCases) }

func TestServerWithIPv6Connection(t *testing.T) {
	requireIPv6(t)
	runShutdownCases(t, map[string]shutdownCase{
		"sidecar": {script: `probe app helper & exec probe server app ipv6` + slowDrain, shells: dashOnly, events: []string{helperDrainsLast}},
	})
}

var logFollowerCases = map[string]shutdownCase{
	"tail is the command":           {script: `touch log; probe server app >>log & exec tail -F log`, events: []string{appDrains}, stdout: appLastLine, exitCode: 143},
	"tail is in the foreground":     {script: `touch log; probe server app >>log & tail -F log; true`, events: []string{appDrains}, stdout: appLastLine, exitCode: 143},
	"tail is in the background":     {script: `touch log; tail -F log & probe server app >>log; true`, events: []string{appDrains}, stdout: appLastLine, exitCode: 143},
	"tail is a child of the server": {script: `touch log; tail -F log & exec probe server app >>log`, events: []string{appDrains}, stdout: appLastLine},
	"tail is a child of a wrapper":  {script: `touch log; tail -F log & exec probe app app >>log` + slowDrain, events: []string{appDrains}, stdout: appLastLine},
}

func TestLogFollowerCopiesLastLine(t *testing.T) { runShutdownCases(t, logFollowerCases) }

func TestUserSwitchersAndInits(t *testing.T) {
	// su and runuser send SIGKILL 2 s after SIGTERM.
	const longDrain = `"$probe" server app drain-ms=3000`
	through := func(program, script string, exitCode int) shutdownCase {
		return shutdownCase{script: script, shells: dashOnly, programs: []string{program}, asRoot: true, events: []string{appDrains}, exitCode: exitCode}
	}
	runShutdownCases(t, map[string]shutdownCase{
		// sudo closes descriptor 3 and clears the environment.
		"sudo":               through("sudo", `exec sudo sh -c "exec $probe server app`+slowDrain+` 3>&1 >/dev/null" >&3`, 0),
		"sudo in a script":   through("sudo", `sudo sh -c "exec $probe server app`+slowDrain+` 3>&1 >/dev/null" >&3; true`, 143),
		"tini -s":            through("tini", `exec tini -s probe server app`+slowDrain, 0),
		"dumb-init -c":       through("dumb-init", `exec dumb-init -c probe server app`+slowDrain, 0),
		"timeout":            through("timeout", `exec timeout --foreground 999 probe server app`+slowDrain, 0),
		"su -c":              through("su", `exec su nobody -s /bin/sh -c 'exec `+longDrain+`'`, 0),
		"su -c with no exec": through("su", `exec su nobody -s /bin/sh -c '`+longDrain+`; true'`, 143),
		"su in a script":     through("su", `su nobody -s /bin/sh -c 'exec `+longDrain+`'; true`, 143),
		"runuser":            through("runuser", `exec runuser -u nobody -- `+longDrain, 0),
	})
}

func TestRepeatedShutdownSignal(t *testing.T) {
	repeatWithInterrupt := func(event string) step {
		return func(r *initProcess) {
			r.waitForEvents("app terminating 15").waitForIdleTree().sendSignal(syscall.SIGINT)
			releaseAfter("app", event)(r)
		}
	}
	const signaledTwice = "app terminating 15, app terminating 2, app done"
	runShutdownCases(t, map[string]shutdownCase{
		"skips a server's child": {
			script: `env --default-signal=INT probe app helper & exec probe server app` + untilReleased,
			during: repeatWithInterrupt("app terminating 2"), events: []string{signaledTwice + ", helper terminating 15, helper done"},
		},
		"skips a reader": {
			script: `probe app app` + untilReleased + ` | tee log`,
			during: repeatWithInterrupt("app terminating 2"), events: []string{signaledTwice}, stdout: appLastLine, exitCode: 143,
		},
		"skips a reader with --single-child": {
			script: `probe app app` + untilReleased + ` | tee log`, options: []string{"-c"},
			during: repeatWithInterrupt("app terminating 2"), events: []string{signaledTwice}, stdout: appLastLine, exitCode: 143,
		},
		"skips the child of a forwarding wrapper": {
			script: `trap 'kill $p' TERM; trap 'kill -USR1 $p' INT
				env --default-signal=INT probe server app` + untilReleased + ` & p=$!; until wait; do :; done`,
			during: repeatWithInterrupt("app received 10"), events: []string{"app terminating 15, app received 10, app done"},
		},
		"reaches an orphan that its parent signaled": {
			script: `trap 'kill $p; exit 0' TERM; probe server app drain-ms=999999 & p=$!; wait`,
			during: func(r *initProcess) {
				r.waitForEvents("app terminating 15").waitForChildCount(1).sendSignal(syscall.SIGTERM)
			},
			events: []string{"app terminating 15, app aborted"},
		},
	})
}

func TestSingleChildOption(t *testing.T) {
	options := []string{"--single-child"}
	runShutdownCases(t, map[string]shutdownCase{
		"the command counts as a server": {
			script: `probe app helper & exec probe app app` + slowDrain, options: options,
			before: sendAndWait(syscall.SIGHUP, "app received 1"), events: []string{"app received 1, " + helperDrainsLast},
		},
		"trap that lets a foreground job finish": {
			script: `trap 'exit 0' TERM; probe app app exit-on=28`, options: options,
			// The sleep is the interval in which no signal may arrive.
			during: func(r *initProcess) { time.Sleep(500 * time.Millisecond); r.signalProbe("app", syscall.SIGWINCH) },
			events: []string{"app done"},
		},
		"trap that forwards to a grandchild": {
			script: `trap 'kill $(cat pid); wait; exit 0' TERM; (probe app app` + slowDrain + ` & echo $! >pid; wait) & wait`, options: options,
			events: []string{appDrains},
		},
		"wrapper with no trap": {
			script: `probe app helper daemon; probe app app & wait`, options: options, events: []string{helperDrainsLast}, exitCode: 143,
		},
	})
}

func TestProcessGroupOption(t *testing.T) {
	options := []string{"-g"}
	runShutdownCases(t, map[string]shutdownCase{
		"server and child at once": {
			script: `probe app helper & exec probe server app` + untilReleased, options: options,
			during: releaseAfter("app", "app terminating 15", "helper done"), events: []string{appDrains, "helper terminating 15, helper done, app done"},
		},
		"trap that signals one child and waits for all": {
			script: `trap 'kill -USR1 $p; wait; exit 0' TERM; probe app helper & probe app app & p=$!; wait`, options: options,
			events: []string{appDrains, "app received 10", "helper terminating 15, helper done"},
		},
		"SIGHUP reaches a master's worker": {
			script: `exec probe app app listen fork-worker`, options: []string{"--process-group"},
			before: sendAndWait(syscall.SIGHUP, "app received 1", "worker received 1"),
			events: []string{"app received 1, " + appDrains, "worker received 1, worker terminating 15, worker done"},
		},
		"SIGHUP reaches a member with no handler": {
			script: `trap : HUP; probe idle child; echo "child status $?" >&3`, options: options, signal: syscall.SIGHUP,
			events: []string{"child status 129"},
		},
		"a log reader finishes": {script: `probe server app | tee log`, options: options, events: []string{appDrains}, stdout: appLastLine, exitCode: 143},
		"a truncated stream is not committed": {
			script: `probe idle dump | probe consume upload`, options: options, events: []string{"upload terminating 15"}, exitCode: 143,
		},
	})
}

func TestProcessGroupVariable(t *testing.T) {
	t.Parallel()
	shutdownCase{
		script: `probe app helper & exec probe server app` + untilReleased,
		during: releaseAfter("app", "app terminating 15", "helper done"), events: []string{appDrains, "helper terminating 15, helper done, app done"},
	}.run(t, runConfig{env: []string{"USHER_PROCESS_GROUP=1"}}, "dash")
}

func TestRewriteToTermStartsShutdown(t *testing.T) {
	runShutdownCases(t, map[string]shutdownCase{
		"drain": {
			script: `probe app helper daemon; probe app app; true`, options: splitArgs("-r QUIT:TERM"), signal: syscall.SIGQUIT,
			events: []string{appDrainsOnTerm + ", helper terminating 15, helper done"}, exitCode: 143,
		},
		"grace period": {
			script: `exec probe app app ignore-term`, shells: dashOnly, options: splitArgs("-r QUIT:TERM --grace 0.5"), signal: syscall.SIGQUIT,
			exitCode: 137, messages: []string{"sending SIGKILL to probe"}, minDuration: time.Second / 2, maxDuration: time.Second / 2,
		},
	})
}
