package test

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// runWithFlagsAndVariables runs a test with options such as "grace=1" or "wait-all" as flags and as variables.
func runWithFlagsAndVariables(t *testing.T, options []string, test func(t *testing.T, run func(script string) *initProcess)) {
	t.Helper()
	var flags, variables []string
	for _, option := range options {
		name, value, hasValue := strings.Cut(option, "=")
		if !hasValue {
			value = "Yes"
		}
		flags = append(flags, "--"+option)
		variables = append(variables, "USHER_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"= "+value+"\r")
	}
	runCases(t, map[string]runConfig{"flags": {args: flags}, "variables": {env: variables, subreaper: true}}, func(t *testing.T, s runConfig) {
		test(t, func(script string) *initProcess {
			s.dir = makeSharedTempDir(t)
			return startInit(t, s.withArgs(makeShellArgs(script, s.args...)...))
		})
	})
}

func TestStopOn(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"stop-on=quit, SIGUSR2", "grace=0.2"}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`exec probe record app`).waitForEvents("app ready").sendSignal(syscall.SIGTERM).waitForEvents("app received 15")
		r.sendSignal(syscall.SIGUSR2).waitForExit().assertExitCode(137).assertEvents("app received 15, app received 12, app received 18")
	})
}

func TestRewriteAppliesToGroupAndOrphans(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"rewrite=TERM:QUIT,hup:rtmin+3"}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`probe app helper daemon drain-on=3; exec probe app app drain-on=3`).waitForEvents("app ready", "helper ready")
		r.sendSignal(syscall.SIGHUP).waitForEvents("app received 37").terminateAndWait().assertExitCode(0).assertEvents("app received 37, app terminating 3, app done, helper terminating 3, helper done")
	})
}

func TestOrphanIgnoringRewrittenSignalReceivesSIGTERM(t *testing.T) {
	runCases(t, map[string]syscall.Signal{"ignored": syscall.SIGQUIT, "not handled": syscall.SIGWINCH}, func(t *testing.T, signal syscall.Signal) {
		script := fmt.Sprintf(`sleep 999 & exec probe app app drain-on=%d`, signal)
		r := startInit(t, runConfig{args: makeShellArgs(script, "-r", fmt.Sprintf("TERM:%d", signal))}).waitForEvents("app ready")
		r.waitForState(r.findProcess("sleep"), "S").terminateAndWait().assertExitCode(0).assertEvents(fmt.Sprintf("app terminating %d, app done", signal)).assertStderr()
	})
}

func TestDiscardedSignalStartsNoShutdown(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"rewrite=INT:0", "grace=0"}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`exec probe app app exit-on=10`).waitForEvents("app ready")
		r.sendSignal(syscall.SIGINT).sendSignal(syscall.SIGUSR1).waitForExit().assertExitCode(0).assertEvents("app done").assertStderr()
	})
}

func TestSingleChildSignalsOnlyCommand(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"single-child"}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`probe app worker & exec probe app master`).waitForEvents("worker ready", "master ready")
		r.sendSignal(syscall.SIGHUP).waitForEvents("master received 1").terminateAndWait().assertExitCode(0)
		r.assertEvents("master received 1, master terminating 15, master done, worker terminating 15, worker done")
	})
}

func TestStopDelayDefersSignal(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"stop-delay=1", "pre-stop=sleep 0.3; echo hook"}, func(t *testing.T, run func(string) *initProcess) {
		r := run(`exec probe app app`).waitForEvents("app ready")
		startTime := time.Now()
		r.sendSignal(syscall.SIGTERM).sendSignal(syscall.SIGWINCH).waitForEvents("app terminating 15")
		if elapsed := time.Since(startTime); elapsed < 1300*time.Millisecond {
			t.Errorf("the delay and the pre-stop command took %v, expected at least 1.3s", elapsed)
		}
		r.waitForExit().assertExitCode(0).assertEvents("app received 28, app terminating 15, app done").assertStdout("hook\napp last line\n").assertStderr()
	})
}

func TestCommandExitCancelsStopDelay(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"stop-delay=1h", "grace=2h"}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`probe app helper daemon; exec probe app app exit-on=28 exit=3`).waitForEvents("app ready", "helper ready")
		r.sendSignal(syscall.SIGTERM).sendSignal(syscall.SIGWINCH).waitForExit().assertExitCode(3).assertEvents("app done, helper terminating 15, helper done").assertStderr()
	})
}

func TestSecondSignalCancelsStopDelay(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"stop-delay=1h", "grace=2h"}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`probe app app; true`).waitForEvents("app ready")
		r.sendSignal(syscall.SIGINT).terminateAndWait().assertEvents("app terminating 15, app done").assertStderr()
	})
}

func TestCommandExitSkipsStopDelayAndPreStop(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"stop-delay=1h", "grace=2h", "pre-stop=echo ran", "quiet"}, func(_ *testing.T, run func(string) *initProcess) {
		run(`sleep 999 & exit 3`).waitForExit().assertExitCode(3).assertStdout("").assertStderr()
	})
}

func TestPreStopRunsInInitialDirectory(t *testing.T) {
	runWithFlagsAndVariables(t, []string{`pre-stop=cat "note"; exit 9`}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`echo found >note; cd /; exec probe app app`).waitForEvents("app ready").terminateAndWait()
		r.assertExitCode(0).assertEvents("app terminating 15, app done").assertStdout("found\napp last line\n").assertStderr("pre-stop command exited with status 9")
	})
}

func TestEscalationTerminatesHungPreStop(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"pre-stop=exec sleep 999", "grace=3"}, func(_ *testing.T, run func(string) *initProcess) {
		run(`exec probe app app drain-ms=0`).waitForEvents("app ready").terminateAndWait().assertExitCode(0).assertEvents("app terminating 15, app done").assertStderr("escalating", "pre-stop command was terminated by SIGTERM")
	})
}

func TestPreStopContinuesAfterCommandExit(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"pre-stop=kill $(cat pid); sleep 0.4 && echo hook"}, func(_ *testing.T, run func(string) *initProcess) {
		run(`echo $$ >pid; exec probe app app drain-ms=0`).waitForEvents("app ready").terminateAndWait().assertExitCode(0).assertStdout("app last line\nhook\n").assertStderr()
	})
}

func TestWaitAll(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"wait-all"}, func(_ *testing.T, run func(string) *initProcess) {
		const script = `probe app one daemon exit-on=10 exit=3; probe app two exit-on=12 exit=4 &`
		r := run(script).waitForEvents("one ready", "two ready").waitForChildCount(2)
		r.sendSignal(syscall.SIGUSR1).waitForEvents("one done", "two received 10").waitForChildCount(1).sendSignal(syscall.SIGUSR2).waitForExit()
		r.assertExitCode(4).assertEvents("one done, two done", "two received 10").assertStderr("exited with status 3", "exited with status 4")

		r = run(script).waitForEvents("one ready", "two ready").waitForChildCount(2).terminateAndWait()
		r.assertEvents("one terminating 15, one done", "two terminating 15, two done").assertStderr("exited with status [34]", "exited with status [34]")

		r = run(`sleep 999 & exec probe app app`).waitForEvents("app ready")
		r.waitForState(r.findProcess("sleep"), "S").terminateAndWait().assertExitCode(0).assertStderr()

		run(`sleep 999 & exit 5`).waitForExit().assertExitCode(5).assertStderr("terminating remaining processes", "sleep 999")
	})
}

func TestWaitAllWithSingleChildSignalsOnlyOrphans(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"wait-all", "single-child"}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`(probe app worker & exec probe app master) &`).waitForEvents("worker ready", "master ready").waitForChildCount(1)
		r.sendSignal(syscall.SIGHUP).waitForEvents("master received 1").terminateAndWait().assertExitCode(0)
		r.assertEvents("master received 1, master terminating 15, master done, worker terminating 15, worker done").assertStderr()
	})
}

func TestTimeoutListsRemainingProcesses(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"timeout=1.5s"}, func(_ *testing.T, run func(string) *initProcess) {
		r := run(`probe app suite; true`).waitForExit().assertExitCode(124).assertEvents("suite terminating 15, suite done")
		r.assertStderr("timed out after 1.5s; still running", "sh -c probe", ": probe app suite")
		run(`exit 3`).waitForExit().assertExitCode(3).assertStderr()
	})
}

func TestTimeoutStatusOverridesKillStatus(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"timeout=1", "grace=100ms"}, func(_ *testing.T, run func(string) *initProcess) {
		run(`exec probe app suite ignore-term`).waitForExit().assertExitCode(124).assertStderr("timed out", "probe app suite", "SIGKILL to probe")
	})
}

func TestFailOnLeak(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"fail-on-leak"}, func(_ *testing.T, run func(string) *initProcess) {
		// A leaked process holds stdout open, and waitForExit reads it until EOF.
		run(`setsid sleep 999 &`).waitForExit().assertExitCode(123).assertStderr("terminating remaining processes", "sleep 999")
		run(`sleep 999 & exit 2`).waitForExit().assertExitCode(2)
		run(`sleep 0.01 & wait`).waitForExit().assertExitCode(0).assertStderr()
		run(`probe app helper daemon; exec probe app app`).waitForEvents("app ready", "helper ready").terminateAndWait().assertExitCode(0)
	})
}

func TestSuccessCode(t *testing.T) {
	runWithFlagsAndVariables(t, []string{"success-code=143, 7"}, func(_ *testing.T, run func(string) *initProcess) {
		run(`probe app app; true`).waitForEvents("app ready").terminateAndWait().assertExitCode(0)
		run(`exit 7`).waitForExit().assertExitCode(0)
		run(`exit 8`).waitForExit().assertExitCode(8)
	})
}

func TestParentDeathSignal(t *testing.T) {
	runCases(t, map[string]runConfig{"flag": {args: splitArgs("-p SIGTERM")}, "variable": {env: splitArgs("USHER_PARENT_DEATH_SIGNAL=15")}}, func(t *testing.T, s runConfig) {
		// The subshell is usher's parent, and cat exits after both.
		s.launcher = []string{"sh", "-c", `("$0" "$@"; true) | cat`}
		r := startInit(t, s.withArgs(append(s.args, splitArgs("probe app app")...)...)).waitForEvents("app ready")
		requireNoError(t, syscall.Kill(r.findProcess("sh"), syscall.SIGKILL))
		r.waitForExit().assertEvents("app terminating 15, app done")
	})
}

func TestPauseReapsAndExitsOnShutdownSignal(t *testing.T) {
	runCases(t, map[string]syscall.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT}, func(t *testing.T, signal syscall.Signal) {
		r := startInit(t, runConfig{launcher: []string{"sh", "-c", `probe app other & exec "$0" "$@"`}, args: splitArgs("-P")}).waitForEvents("other ready")
		r.waitUntil("usher runs", r.isUsher).sendSignal(syscall.SIGHUP)
		requireNoError(t, syscall.Kill(r.findProcess("probe"), syscall.SIGKILL))
		r.waitForChildCount(0).sendSignal(signal).waitForExit().assertExitCode(0).assertEvents().assertStderr()
	})
}

func TestUsageErrorIsOneLineAndRunsNoCommand(t *testing.T) {
	expectedMessages := map[string]string{
		"--grace soon":                   `invalid value "soon" for --grace: expected .*1m30s, or never`,
		"--grace -1":                     `"-1" for --grace`,
		"USHER_GRACE=1d":                 `"1d" for USHER_GRACE: expected .* units ms, s, m and h`,
		"USHER_WAIT_ALL=maybe":           `"maybe" for USHER_WAIT_ALL: expected a boolean`,
		"--stop-on KILL":                 `other than SIGKILL`,
		"-r TERM":                        `expected FROM:TO`,
		"-r TERM:65":                     `from 1 to 64`,
		"-r TERM:HUP -r TERM:INT":        `already rewritten`,
		"-e 256":                         `from 0 to 255`,
		"-p \x1b[2J":                     `"\\x1b\[2J" for --parent-death-signal`,
		"--stop-delay 4 --grace 5":       `--stop-delay 4s must be less than 4s`,
		"--pre-stop x --grace 0":         `--pre-stop requires --grace greater than 0`,
		"-v -q":                          `--verbose and --quiet are mutually exclusive`,
		"--wait-all --fail-on-leak":      `mutually exclusive`,
		"USHER_VERBOSE=1 USHER_QUIET=on": `USHER_VERBOSE and USHER_QUIET are mutually exclusive`,
		"--pause":                        `does not accept a command \(got "echo"\)`,
		"--user absent":                  `"absent" for --user: no such user`,
		"--user 0:absent":                `no such group`,
		"--user 4294967295":              `expected an ID from 0 to`,
		"--check-shutdown --ready 70000": `expected a TCP port from 1 to 65535`,
		"-grace 5":                       `two dashes: write --grace`,
		"-user=0":                        `two dashes: write --user`,
		"--pre-stop --":                  `expected a shell command`,
		"--graze 1":                      `unknown flag: --graze; see usher --help`,
	}
	runCases(t, indexByName(expectedMessages), func(t *testing.T, commandLine string) {
		for _, b := range []build{releaseBuild, defaultBuild} {
			s := runConfig{build: b, args: splitArgs(commandLine)}
			if strings.HasPrefix(s.args[0], "USHER_") {
				s.args, s.env = nil, s.args
			}
			runInit(t, s.withArgs(append(s.args, "echo", "ran")...)).assertExitCode(125).assertStderr(expectedMessages[commandLine]).assertStdout("")
		}
	})
}

func TestMissingCommandIsUsageError(t *testing.T) {
	runCases(t, map[string][]string{"nothing": nil, "dashes": {"--"}, "flags": {"-v"}}, func(t *testing.T, args []string) {
		runInit(t, runConfig{args: args}).assertExitCode(125).assertStderr("no command given")
	})
}

func TestFlagOverridesVariable(t *testing.T) {
	t.Parallel()
	env := splitArgs("USHER_SUCCESS_CODE=3 USHER_VERBOSE=1 USHER_GRACE= USHER_OTHER=x USHER_PAUSE=1 USHER_HELP=1")
	runInit(t, runConfig{env: env, args: makeShellArgs(`exit 3`, "-e", "4", "-q")}).assertExitCode(3).assertStderr()
}

func TestOptionsEndAtCommand(t *testing.T) {
	t.Parallel()
	runInit(t, runConfig{args: splitArgs("-q echo -v --grace -- x")}).assertExitCode(0).assertStdout("-v --grace -- x\n")
}

func TestVersionAndHelp(t *testing.T) {
	runCases(t, bothBuilds, func(t *testing.T, b build) {
		r := runInit(t, runConfig{build: b, args: splitArgs("-V"), env: splitArgs("USHER_GRACE=bad")}).assertExitCode(0).assertStderr()
		if !regexp.MustCompile(`\Ausher \d+\.\d+\.\d+ - git\.\w+\n\z`).MatchString(r.stdout.String()) {
			r.failTest("expected usher X.Y.Z - git.HASH")
		}
		r = runInit(t, runConfig{build: b, args: splitArgs("--help")}).assertExitCode(0).assertStderr()
		if help := r.stdout.String(); !strings.Contains(help, "Examples:") || strings.Count(help, "\n") > 60 || regexp.MustCompile(`.{81}`).MatchString(help) {
			r.failTest("expected examples, and at most 60 lines of 80 columns")
		}
	})
}

// dockerd splits the output at " - ", and requires these prefixes of the first two parts.
func TestDockerInitVersionFormat(t *testing.T) {
	t.Parallel()
	r := runInit(t, runConfig{name: "docker-init", args: splitArgs("--version")}).assertExitCode(0)
	if !regexp.MustCompile(`\Atini version \d+\.\d+\.\d+ - git\.\w+ - usher\n\z`).MatchString(r.stdout.String()) {
		r.failTest("expected tini version X.Y.Z - git.HASH - usher")
	}
}
