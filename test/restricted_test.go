package test

import (
	"maps"
	"syscall"
	"testing"
)

// These tests cover containers in which usher lacks /proc or a capability.

func TestCoreCasesWithDefaultCapabilities(t *testing.T) {
	requireRoot(t)
	cases := selectCases(scriptCases, "foreground", "daemon after a background application")
	maps.Copy(cases, selectCases(serverCases, "sidecar", "master with a socket", "listener with no connection"))
	maps.Copy(cases, selectCases(logFollowerCases, "tail is the command"))
	maps.Copy(cases, selectCases(trapCases, "forwards and waits", "forwards behind a long sleep", "is deferred by a foreground server"))
	maps.Copy(cases, selectCases(logReaderCases, "tee", "while read"))
	maps.Copy(cases, selectCases(truncatedStreamCases, "with stderr", "through gzip"))
	maps.Copy(cases, selectCases(reloadCases, "script and tee survive SIGHUP", "a master's worker is skipped"))
	maps.Copy(cases, selectCases(exitCodeCases, "a failed drain replaces 143"))
	for name, c := range cases {
		c.shells = dashOnly
		cases[name] = c
	}
	runShutdownCasesIn(t, map[string]runConfig{
		"root":            {launcher: defaultCapabilities},
		"--user":          {launcher: defaultCapabilities, env: []string{"USHER_USER=1234:2345"}},
		"no capabilities": {launcher: splitArgs("setpriv --reuid 1234 --regid 2345 --clear-groups --bounding-set -all"), subreaper: true},
	}, cases)
}

func TestUserChangeWithoutPtraceCapability(t *testing.T) {
	requireRoot(t)
	configs := map[string]runConfig{"pid1": {launcher: defaultCapabilities}, "subreaper": {launcher: defaultCapabilities, subreaper: true}}
	runShutdownCasesIn(t, configs, map[string]shutdownCase{
		// Such a process is not dumpable, so its descriptors are unreadable.
		"application calls setuid": makeLogCase(`probe server app setuid=1234 | while read -r line; do sleep 0.3; echo "$line"; done`, 143),
		"application calls setuid, and its reader is a handler": {
			script: `probe server app setuid=1234 | probe consume logger`, events: []string{appDrains + ", logger committed"}, stdout: appLastLine, exitCode: 143,
		},
		"server calls setuid": {script: `probe app helper & exec probe server app setuid=1234` + slowDrain, events: []string{helperDrainsLast}},
		"pipeline of another user": {
			script: `setpriv --reuid 1234 --regid 2345 --clear-groups sh -c 'probe app app 2>&1 | probe consume shipper' & wait`,
			events: []string{appDrains + ", shipper committed"}, stdout: appLastLine, exitCode: 143,
		},
		// A change of usher's fsuid must not leave it undumpable.
		"usher's stdout stays accessible": {
			script: `trap 'echo reached >/proc/$PPID/fd/1' TERM; setpriv --reuid 1234 --regid 2345 --clear-groups probe app app | cat`,
			events: []string{appDrains}, stdout: "reached\n", exitCode: anyExitCode,
		},
	})
}

func TestUserOptionWithoutKillCapability(t *testing.T) {
	requireRoot(t)
	launcher, options := splitArgs("setpriv --bounding-set -all,+setuid,+setgid"), splitArgs("--user 1234:2345 --grace 1")
	runShutdownCasesIn(t, map[string]runConfig{"pid1": {launcher: launcher}, "subreaper": {launcher: launcher, subreaper: true}}, map[string]shutdownCase{
		"reload and shutdown": {
			script: `exec probe app app`, shells: dashOnly, options: options[:2],
			before: sendAndWait(syscall.SIGHUP, "app received 1"), events: []string{"app received 1, " + appDrains},
		},
		"daemon and pipeline": {
			script: `probe app helper daemon >/dev/null; probe app app | cat`, shells: dashOnly, options: options[:2],
			events: []string{helperDrainsLast}, stdout: appLastLine, exitCode: 143,
		},
		"SIGKILL": {script: `exec probe app app ignore-term`, shells: dashOnly, options: options, exitCode: 137, messages: []string{"sending SIGKILL"}},
	})
}

func TestDescendantThatMayNotBeSignaled(t *testing.T) {
	const refused = `cannot send SIGTERM to pid \d+: operation not permitted`
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		requireRoot(t)
		// Root starts the daemon, and then execs an usher with no privilege.
		config.launcher = []string{"sh", "-c", `probe app root setsid & exec setpriv --reuid 1234 --regid 1234 --clear-groups --bounding-set -all "$0" "$@"`}
		startWithGracePeriod := func(gracePeriod string) *initProcess {
			return startInit(t, config.withArgs("--grace", gracePeriod, "probe", "app", "app", "drain-ms=0")).waitForEvents("root ready", "app ready")
		}
		startWithGracePeriod("1h").sendSignal(syscall.SIGTERM).waitForOutput("usher: ").assertStderr(refused)

		r := startWithGracePeriod("1").terminateAndWait().assertExitCode(137).waitForEvents("app done")
		r.assertStderr(refused, "sending SIGKILL to probe", "still running after SIGKILL: probe")
	})
}

var noProcConfigs = map[string]runConfig{"no /proc": {launcher: withoutProc}, "another namespace's /proc": {hostProc: true}}

func TestCoreCasesWithoutProc(t *testing.T) {
	cases := selectCases(scriptCases, "exec", "foreground", "background and wait", "nested scripts", "stopped application", "daemon after a foreground application")
	maps.Copy(cases, selectCases(trapCases, "is deferred by a foreground server"))
	maps.Copy(cases, map[string]shutdownCase{
		"SIGHUP reaches the group": {
			script: `probe app helper & exec probe app app`, before: sendAndWait(syscall.SIGHUP, "app received 1", "helper received 1"),
			events: []string{"app received 1, " + appDrains, "helper received 1, helper terminating 15, helper done"},
		},
		"--single-child": {script: `probe app app & wait`, options: []string{"-c"}, events: []string{appDrains}, exitCode: 143},
		"ignored SIGINT": {
			script: `probe app app drain-ms=0 & wait`, options: splitArgs("--grace 3"), signal: syscall.SIGINT,
			events: []string{appDrainsOnTerm}, exitCode: 130, messages: []string{},
		},
		"SIGKILL": {
			script: `probe app helper daemon ignore-term; probe app app; true`, options: splitArgs("--grace 1"),
			events: []string{appDrains}, exitCode: 137, messages: []string{"sending SIGKILL to .*/proc"},
		},
	})
	for name, c := range cases {
		c.shells = dashOnly
		cases[name] = c
	}
	runShutdownCasesIn(t, noProcConfigs, cases)
}

// A subreaper without /proc cannot find a daemon, and must not signal the whole namespace.
func TestSubreaperWithoutProc(t *testing.T) {
	configs := map[string]runConfig{}
	for name, config := range noProcConfigs {
		configs[name] = asSubreaper(config)
	}
	runShutdownCasesIn(t, configs, map[string]shutdownCase{
		"group": scriptCases["foreground"],
		"daemon": {
			script: `probe app helper daemon; probe app app; true`, shells: dashOnly, options: splitArgs("--grace 1"),
			events: []string{appDrains + ", parent found remaining processes"}, exitCode: 137, messages: []string{"SIGKILL"},
		},
	})
}
