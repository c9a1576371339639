package test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These tests cover --check-shutdown and --ready.

const (
	checkFailureCode = 122
	checkPassed      = `shutdown check passed in \d+\.\d+s`
	checkFailed      = `shutdown check failed: .*`
)

// assertVerdict requires that the last line on stderr matches pattern.
func (r *initProcess) assertVerdict(pattern string) *initProcess {
	r.t.Helper()
	if !regexp.MustCompile(`(?m)^usher: (` + pattern + `).*\n\z`).MatchString(r.stderr.String()) {
		r.failTest("expected the last line to match %q", pattern)
	}
	return r
}

// runCheck runs c under --check-shutdown. Its first message is the verdict.
func runCheck(t *testing.T, c shutdownCase, config runConfig) *initProcess {
	t.Helper()
	c.options = slices.Concat([]string{"--check-shutdown"}, c.options)
	if c.messages[0] != checkPassed {
		c.exitCode = checkFailureCode
	}
	return c.run(t, config, "dash").assertVerdict(c.messages[0])
}

// checkLaunchers are formats that place an application's command line in a script.
var checkLaunchers = map[string]string{
	"direct":          `exec %s`,
	"wrapper":         `%s; true`,
	"tee":             `%s | tee log`,
	"forwarding trap": `trap 'kill $p; wait $p; exit $?' TERM; %s & p=$!; wait $p`,
}

func TestCheckVerdict(t *testing.T) {
	drains, passed := []string{appDrains}, []string{checkPassed}
	rows := map[string]shutdownCase{
		"graceful":         {script: `probe server app`, events: drains, messages: passed},
		"slow drain":       {script: `probe server app drain-ms=1500`, events: drains, messages: passed, minDuration: 1500 * time.Millisecond},
		"status 143":       {script: `probe server app exit=143`, events: drains, messages: passed},
		"--success-code":   {script: `probe server app exit=7`, options: splitArgs("-e 7"), events: drains, messages: passed},
		"re-raise with -e": {script: `probe server app catch-term raise=15`, options: splitArgs("-e 143"), events: drains, messages: passed},

		"no handler":   {script: `probe idle app`, messages: []string{checkFailed + "has no handler"}},
		"re-raise":     {script: `probe server app catch-term raise=15`, events: drains, messages: []string{checkFailed + "has no handler.*-e 143"}},
		"failed drain": {script: `probe server app exit=7`, events: drains, messages: []string{checkFailed + "exited with status 7"}},
		// A shell that reaps the application reports its crash as status 139.
		"crash": {script: `probe server app raise=11`, events: drains, messages: []string{checkFailed + "(was terminated by SIGSEGV|exited with status 139)"}},
		"escalation": {
			script: `probe app app listen fork-worker` + untilReleased, options: splitArgs("--grace 5"), during: releaseAfter("app", "worker done"),
			events:   []string{"app terminating 15, worker terminating 15, worker done, app done"},
			messages: []string{checkFailed + `probe \(pid \d+\) needed escalation.*probe \(pid \d+\)`},
		},
		"SIGKILL": {
			script: `probe server app hang`, options: splitArgs("--grace 1"), events: []string{"app terminating 15"},
			messages: []string{checkFailed + "needed SIGKILL"}, minDuration: time.Second, maxDuration: time.Second,
		},
		"early exit": {
			script: `probe server app exit-on=28`, trigger: releaseAfter("app"), events: []string{"app done"},
			messages: []string{checkFailed + "status 0.*before the shutdown"},
		},
	}
	runCases(t, indexByName(rows), func(t *testing.T, row string) {
		for launcher, format := range checkLaunchers {
			if row == "re-raise" && launcher == "forwarding trap" {
				continue // the shell's status 143 stands for the application
			}
			t.Run(launcher, func(t *testing.T) {
				runCases(t, pidModes, func(t *testing.T, config runConfig) {
					c := rows[row]
					c.script = fmt.Sprintf(format, c.script)
					if r := runCheck(t, c, config); row == "no handler" && strings.Contains(r.stderr.String(), "-e 143") {
						r.failTest("expected no advice to use -e 143")
					}
				})
			})
		}
	})
}

func TestCheckReport(t *testing.T) {
	const drained = `, exited with status 0 after \d+\.\d{3}s`
	runCases(t, map[string]shutdownCase{
		"pipeline": {
			script: `probe server app | tee log`, events: []string{appDrains},
			messages: []string{checkPassed, `probe \(pid \d+\): SIGTERM from usher` + drained, `tee \(pid \d+\): not signaled`, `dash \(pid \d+\): SIGTERM from usher`},
		},
		"forwarding trap": {
			script: fmt.Sprintf(checkLaunchers["forwarding trap"], `probe server app`), events: []string{appDrains},
			messages: []string{checkPassed, `probe \(pid \d+\): SIGTERM from its parent`, `dash \(pid \d+\): SIGTERM from usher` + drained},
		},
		"sleep and tail are no applications": {
			script: `sleep 999 & probe server app & tail -f /dev/null`, events: []string{appDrains}, messages: []string{checkPassed},
		},
		"the command is the application if there is no other": {script: `exec sleep 999`, messages: []string{checkFailed + "sleep .*has no handler"}},
		"a daemon is an application": {
			script: `probe server helper daemon exit=7; exec probe server app`, events: []string{helperDrainsLast},
			messages: []string{checkFailed + "exited with status 7"},
		},
		"early failure": {
			script: `exec probe server app exit-on=28 exit=3`, trigger: releaseAfter("app"), events: []string{"app done"},
			messages: []string{checkFailed + "status 3.*before the shutdown"},
		},
		"other options apply": {
			script: `exec probe server app drain-on=3`, options: []string{"-r", "TERM:QUIT", "--pre-stop", "echo hook"},
			events: []string{"app terminating 3, app done"}, stdout: "hook\n" + appLastLine, messages: []string{checkPassed, "SIGQUIT from usher"},
		},
	}, func(t *testing.T, c shutdownCase) { runCheck(t, c, runConfig{}) })
}

func TestCheckWithoutProc(t *testing.T) {
	runCases(t, noProcConfigs, func(t *testing.T, config runConfig) {
		runInit(t, config.withArgs(splitArgs("--check-shutdown echo ran")...)).assertExitCode(125).assertStdout("").assertStderr("no verdict is possible")
	})
}

func TestCheckWaitsForStatusBeforeClosingItsOutput(t *testing.T) {
	t.Parallel()
	// Freeing the memory keeps the application in its exit for several scans.
	const application = `import os, signal, time
data = b"x" * (400 << 20)
signal.signal(signal.SIGTERM, lambda *_: os._exit(3))
os.write(3, b"app ready\n")
time.sleep(999)`
	config := runConfig{launcher: []string{requirePrograms(t, "bash"), "-c", `exec > >(cat) 2>&1; exec "$0" "$@"`}}
	r := startInit(t, config.withArgs("--check-shutdown", requirePrograms(t, "python3"), "-c", application)).waitForEvents("app ready")
	if r.terminateAndWait().assertExitCode(122); !strings.HasSuffix(r.stdout.String(), "exited with status 3\n") {
		r.failTest("expected the verdict to name status 3")
	}
}

func TestCheckIgnoresRemainingReadyProcessAtDeadline(t *testing.T) {
	t.Parallel()
	args := []string{"--check-shutdown", "--grace", "3s", "--ready", "grep -qs ready log && { sleep 999 & }", "sh", "-c", "exec probe app app drain-ms=2100 3>log"}
	runInit(t, runConfig{args: args, dir: makeSharedTempDir(t)}).assertExitCode(0).assertStderrContains("shutdown check passed")
}

func TestReadyStartsShutdown(t *testing.T) {
	type readiness struct {
		condition, settings string // PORT is replaced in both
		options             []string
		signal              syscall.Signal
	}
	runCases(t, map[string]readiness{
		"IPv4 port":       {"PORT", "port=PORT", nil, syscall.SIGTERM},
		"port with colon": {":PORT", "port=PORT", nil, syscall.SIGTERM},
		"IPv6 port":       {"PORT", "port=PORT ipv6", nil, syscall.SIGTERM},
		"command":         {"grep -qs ready log", "", nil, syscall.SIGTERM},
		"first --stop-on": {"PORT", "port=PORT drain-on=12", splitArgs("--stop-on USR2,QUIT"), syscall.SIGUSR2},
	}, func(t *testing.T, c readiness) {
		if strings.Contains(c.settings, "ipv6") {
			requireIPv6(t)
		}
		for _, config := range pidModes {
			port := strings.NewReplacer("PORT", findFreePort(t))
			// A shutdown that starts too early terminates the script.
			script := `sleep 0.3; exec probe server app 3>log ` + port.Replace(c.settings)
			config.args = makeShellArgs(script, slices.Concat(c.options, []string{"--check-shutdown", "--ready", port.Replace(c.condition)})...)
			config.dir = makeSharedTempDir(t)
			r := runInit(t, config).assertExitCode(0).assertEvents().assertStderr(`\(pid \d+\): SIG\w+ from usher`, checkPassed)
			if log, expected := readFile(t, config.dir, "log"), fmt.Sprintf("app ready\napp terminating %d\napp done\n", c.signal); log != expected {
				r.failTest("the application logged %q, expected %q", log, expected)
			}
		}
	})
}

func TestCheckFromVariables(t *testing.T) {
	t.Parallel()
	port := findFreePort(t)
	config := runConfig{env: []string{"USHER_CHECK_SHUTDOWN=1", "USHER_READY=" + port}, args: splitArgs("probe server app exit=7 port=" + port)}
	runInit(t, config).assertExitCode(checkFailureCode).assertVerdict(checkFailed + "exited with status 7")
}

// As a subreaper, the namespace's PID 1 reports any process that outlives usher.
func TestHangingReadyCommandDoesNotOutliveUsher(t *testing.T) {
	options := []string{"--check-shutdown", "--ready", `trap '' TERM; sleep 999 & echo started; sleep 998`}
	waitForAttempt := func(r *initProcess) { r.findProcess("sleep") }
	runShutdownCases(t, map[string]shutdownCase{
		"--timeout expires": {
			script: `exec probe server app`, shells: dashOnly, options: append(options, "--timeout", "2"), trigger: func(*initProcess) {},
			events: []string{appDrains}, exitCode: 124, messages: []string{"timed out"}, maxDuration: 2 * time.Second,
		},
		"SIGTERM arrives": {
			script: `exec probe server app`, shells: dashOnly, options: options, before: waitForAttempt,
			events: []string{appDrains}, messages: []string{checkPassed}, maxDuration: promptDelivery,
		},
		"the command exits": {
			script: `exec probe server app exit-on=28`, shells: dashOnly, options: options, before: waitForAttempt, trigger: releaseAfter("app"),
			events: []string{"app done"}, exitCode: checkFailureCode, messages: []string{"before the shutdown"}, maxDuration: promptDelivery,
		},
	})
}

func TestCheckWithTimeout(t *testing.T) {
	type timeout struct {
		options  string
		exitCode int
	}
	runCases(t, map[string]timeout{
		"without --ready it starts the shutdown": {"", 0},
		"port never listens":                     {"--ready 1", 124},
		"command never succeeds":                 {"--ready false", 124},
	}, func(t *testing.T, c timeout) {
		r := runInit(t, runConfig{args: splitArgs("--check-shutdown --timeout 1 " + c.options + " probe server app")})
		r.assertExitCode(c.exitCode).assertEvents(appDrainsOnTerm)
	})
}
