package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

// These tests cover --fail-on-leak, and the process list that follows a leak or --timeout.

func TestFailOnLeakWaitsForExitingProcess(t *testing.T) {
	type job struct{ program, script string }
	runCases(t, map[string]job{
		"xvfb-run":                {"xvfb-run", `exec xvfb-run -a true`},
		"multiprocessing pool":    {"python3", `exec python3 -c 'import multiprocessing as m; p = m.get_context("spawn").Pool(1); p.close(); p.join()'`},
		"process that was killed": {"mkfifo", `mkfifo pipe; probe app helper drain-ms=20 3<>pipe & read -r _ <pipe; kill $!`},
	}, func(t *testing.T, c job) {
		requirePrograms(t, c.program)
		for _, config := range pidModes {
			config.args, config.dir = makeShellArgs(c.script, "--fail-on-leak"), makeSharedTempDir(t)
			config.launcher = splitArgs("unshare --net") // for the X server's abstract socket
			runInit(t, config).assertExitCode(0).assertNoMessages()
		}
	})
}

func TestFailOnLeakReportsRealLeak(t *testing.T) {
	leak := func(script string, events ...string) shutdownCase {
		return shutdownCase{
			script: script + ` exec probe app main exit-on=28`, shells: dashOnly, options: []string{"--fail-on-leak"}, trigger: releaseAfter("main"),
			events: append(events, "main done"), exitCode: 123, messages: []string{"terminating remaining processes"}, maxDuration: time.Second,
		}
	}
	runShutdownCases(t, map[string]shutdownCase{
		"in the group": leak(`sleep 999 &`),
		"daemon":       leak(`probe server app daemon;`, appDrains),
		"pipeline":     leak(`sleep 999 | cat &`),
	})
}

func TestProcessListIsComplete(t *testing.T) {
	const sleeperCount = 20
	script := fmt.Sprintf(`for i in $(seq %d); do sleep 999 "$i" & done
		sh -c 'probe idle child; true' &
		probe idle escaped "$(printf 'a\nb\033[m')" &
		probe idle long %s &
		exec probe app main exit-on=28`, sleeperCount, strings.Repeat("x", 300))
	common := []string{`pid \d+, parent \d+: probe idle escaped a\\nb\\x1b\[m$`, `pid \d+, parent \d+: probe idle long x{184}\.\.\.$`}
	for i := range sleeperCount {
		common = append(common, fmt.Sprintf(`  pid \d+, parent \d+: sleep 999 %d$`, i+1))
	}
	runCases(t, map[string]shutdownCase{
		"leak": {
			options: []string{"--fail-on-leak"}, trigger: releaseAfter("main"), events: []string{"main done"}, exitCode: 123,
			messages: []string{"command exited with status 0; terminating remaining processes:$"},
		},
		"timeout": {
			options: splitArgs("--timeout 3"), trigger: func(*initProcess) {}, events: []string{"main terminating 15, main done"}, exitCode: 124,
			messages: []string{"timed out after 3s; still running:$", "probe app main exit-on=28$"},
		},
	}, func(t *testing.T, c shutdownCase) {
		c.script, c.messages = script, append(c.messages, common...)
		r := c.run(t, runConfig{}, "dash")
		match := regexp.MustCompile(`pid (\d+), parent \d+: sh -c probe idle child`).FindStringSubmatch(r.stderr.String())
		if match == nil {
			r.failTest("expected a line for the inner shell")
		}
		r.assertStderrContains("parent " + match[1] + ": probe idle child$")
	})
}

func TestTimeoutUsesRewrittenSignal(t *testing.T) {
	t.Parallel()
	r := runInit(t, runConfig{args: splitArgs("--timeout 0.5 -r TERM:ABRT probe app app drain-on=6")})
	r.assertExitCode(124).assertEvents("app terminating 6, app done")
}
