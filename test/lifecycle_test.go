package test

import (
	"syscall"
	"testing"
	"time"
)

// These tests cover when a shutdown starts, and what runs before its first signal.

func TestCommandExitTerminatesRemainingProcesses(t *testing.T) {
	const script = `probe app helper daemon; probe app job & exec probe app main exit-on=28 exit=`
	events := []string{"main done, helper terminating 15, helper done", "main done, job terminating 15, job done"}
	runShutdownCasesIn(t, buildAndPIDModes, map[string]shutdownCase{
		"success": {
			script: script + "0", shells: dashOnly, trigger: releaseAfter("main"), events: events,
			messages: []string{"command exited with status 0; terminating remaining processes", "probe app helper daemon$", "probe app job$"},
		},
		"failure": {
			script: script + "7", shells: dashOnly, trigger: releaseAfter("main"), events: events, exitCode: 7,
			messages: []string{"command exited with status 7; terminating remaining processes"},
		},
		"a later SIGTERM is no second one": {
			script: `probe app app drain-ms=1000 & exec probe app main exit-on=28 exit=3`, shells: dashOnly, trigger: releaseAfter("main"),
			during: func(r *initProcess) { r.waitForEvents("app terminating 15").sendSignal(syscall.SIGTERM) },
			events: []string{"main done, " + appDrains}, exitCode: 3, messages: []string{"remaining processes"},
		},
	})
}

func TestWaitAllReportsDaemonStatus(t *testing.T) {
	options, crashed := []string{"--wait-all"}, []string{`probe \(pid \d+\) was terminated by SIGSEGV`}
	runShutdownCases(t, map[string]shutdownCase{
		"crash beside tail -F": {
			script: `touch log; tail -F log & probe app app daemon exit-on=28 raise=11 >>log`, options: options, trigger: releaseAfter("app"),
			events: []string{"app done"}, stdout: appLastLine, exitCode: 139, messages: crashed, maxDuration: promptDelivery,
		},
		"crash beside tail -F and its reader": {
			script: `touch log; tail -F log | cat & probe app app daemon exit-on=28 raise=11 >>log`, options: options, trigger: releaseAfter("app"),
			events: []string{"app done"}, stdout: appLastLine, exitCode: 139, messages: crashed, maxDuration: promptDelivery,
		},
		"crash before a reader exits with 0": {
			script: `probe app app daemon exit-on=28 raise=11 | cat &`, options: options, trigger: releaseAfter("app"),
			events: []string{"app done"}, stdout: appLastLine, exitCode: 139, messages: crashed,
		},
		"success beside tail -F": {
			script: `touch log; tail -F log & probe app app daemon exit-on=28 >>log`, options: append(options, "-q"), trigger: releaseAfter("app"),
			events: []string{"app done"}, stdout: appLastLine,
		},
		"failure before a success": {
			script: `probe app one daemon exit-on=28 exit=7; probe app two daemon exit-on=28`, options: options,
			trigger: releaseAfter("one"), during: func(r *initProcess) { releaseAfter("two")(r.waitForOutput("exited with status 7")) },
			events: []string{"one done, two done"}, exitCode: 7, messages: []string{`probe \(pid \d+\) exited with status 7`},
		},
	})
}

func TestPreStopRunsAfterCommandExitsDuringDelay(t *testing.T) {
	const command, hookLine = `exec probe app app exit-on=28 exit=3`, "hook\n"
	options := []string{"--stop-delay", "1h", "--grace", "2h", "--pre-stop", "echo hook"}
	waitForDelay := func(r *initProcess) {
		r.sendSignal(syscall.SIGURG).waitForEvents("app received 23").signalProbe("app", syscall.SIGWINCH)
	}
	runShutdownCases(t, map[string]shutdownCase{
		"no process remains": {
			script: command, shells: dashOnly, options: options, during: waitForDelay,
			events: []string{"app received 23, app done"}, stdout: appLastLine + hookLine, exitCode: 3,
		},
		"a daemon remains": {
			script: `probe app helper daemon; ` + command, shells: dashOnly, options: options, during: waitForDelay,
			events: []string{"app received 23, app done, helper terminating 15, helper done"}, stdout: appLastLine + hookLine + "helper last line\n", exitCode: 3,
		},
		"--timeout started the shutdown": {
			script: command, shells: dashOnly, options: append(options, "--timeout", "0.1"),
			trigger: func(r *initProcess) { releaseAfter("app")(r.waitForOutput("timed out")) },
			events:  []string{"app done"}, stdout: appLastLine + hookLine, exitCode: 124, messages: []string{"timed out"},
		},
	})
}

// The outer usher sends SIGCONT after SIGTERM, while the inner one has stopped the script's children.
func TestNestedUsherObservesWrapper(t *testing.T) {
	makeCase := func(script string, exitCode int) shutdownCase {
		return shutdownCase{script: `exec "$usher" sh ./script`, shells: dashOnly, files: files{"script": script}, events: []string{appDrains}, exitCode: exitCode}
	}
	runShutdownCases(t, map[string]shutdownCase{
		"trap that forwards":         makeCase(`trap 'kill $p' TERM; probe server app & p=$!; wait`, 143),
		"trap that does not forward": makeCase(`trap : TERM; probe server app; true`, 0),
	})
}

func TestNestedUsherRunsHookAndDelayOnce(t *testing.T) {
	const delay = schedulingTolerance + 500*time.Millisecond // so that a second delay exceeds the tolerance
	variables := []string{"USHER_PRE_STOP=echo hook", "USHER_STOP_DELAY=" + delay.String()}
	type nesting struct {
		name, script string
		variables    []string
		exitCode     int
	}
	runCases(t, map[string]nesting{
		"script execs usher":       {"usher", `exec "$usher" probe server app`, variables, 0},
		"script runs usher":        {"usher", `"$usher" probe server app; true`, variables, 143},
		"below the engine's init":  {"docker-init", `exec "$usher" probe server app`, variables, 0},
		"flags of the inner usher": {"docker-init", `exec "$usher" --pre-stop 'echo hook' --stop-delay ` + delay.String() + ` probe server app`, nil, 0},
	}, func(t *testing.T, n nesting) {
		runSubtests(t, pidModes, func(t *testing.T, config runConfig) {
			config.name, config.env = n.name, n.variables
			c := shutdownCase{script: n.script, events: []string{appDrains}, exitCode: n.exitCode, minDuration: delay, maxDuration: delay}
			c.run(t, config, "dash").assertStdout("hook\n" + appLastLine)
		})
	})
}

func TestUsherAsCommandRunsHookAndRewriteOnce(t *testing.T) {
	runCases(t, map[string]string{"usher": "usher", "docker-init": "docker-init"}, func(t *testing.T, name string) {
		config := runConfig{name: name, env: []string{"USHER_PRE_STOP=echo hook", "USHER_REWRITE=HUP:USR1,USR1:USR2"}}
		r := startInit(t, config.withArgs("--", releaseBuild.getPath("usher"), "probe", "server", "app")).waitForEvents("app ready")
		r.sendSignal(syscall.SIGHUP).waitForEvents("app received 10").terminateAndWait()
		r.assertExitCode(0).assertEvents("app received 10, " + appDrainsOnTerm).assertStdout("hook\n" + appLastLine).assertStderr()
	})
}

func TestOtherProgramNamedUsherIsNotPID1(t *testing.T) {
	t.Parallel()
	config := runConfig{args: []string{"./usher"}, dir: files{"usher": "#!/bin/sh\necho $PPID\n"}.write(t)}
	runInit(t, config).assertExitCode(0).assertStdout("1\n")
}

func TestFailureToBecomeSubreaperIsLogged(t *testing.T) {
	t.Parallel()
	config := runConfig{subreaper: true, launcher: []string{getProbePath(), "deny-prctl"}, args: splitArgs("echo ran")}
	runInit(t, config).assertExitCode(0).assertStdout("ran\n").assertStderr("cannot become a subreaper: operation not permitted")
}
