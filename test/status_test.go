package test

import (
	"fmt"
	"testing"
)

// These tests cover usher's exit code and the messages that explain it.

var exitCodeCases = map[string]shutdownCase{
	"a failed drain replaces 143": {
		script: `probe server app exit=7; true`, options: splitArgs("-e 143"),
		events: []string{appDrains}, exitCode: 7, messages: []string{`probe \(pid \d+\) exited with status 7`},
	},
	"a crash replaces 143": {
		script: `probe server app raise=11; true`, events: []string{appDrains}, exitCode: 139, messages: []string{`probe \(pid \d+\) was terminated by SIGSEGV`},
	},
	"the first failure counts": {
		script: `probe app one exit=7 & probe app two exit=8` + untilReleased + ` & wait`,
		during: func(r *initProcess) {
			releaseAfter("two", "two terminating 15")(r.waitForEvents("one done").waitForChildCount(1))
		},
		events: []string{"one terminating 15, one done", "two terminating 15, two done"}, exitCode: 7, messages: []string{"exited with status 7"},
	},
	"a success keeps 143":           {script: `probe server app; true`, events: []string{appDrains}, exitCode: 143},
	"status 143 is no failure":      {script: `probe server app exit=143; true`, options: splitArgs("-e 143"), events: []string{appDrains}},
	"a reader's failure is ignored": {script: `probe server app | { cat; exit 7; }`, events: []string{appDrains}, exitCode: 143},
	"a failure outside the group is ignored": {
		script: `probe app helper daemon exit=7; probe app app; true`, events: []string{helperDrainsLast}, exitCode: 143,
	},
	"a command that exits keeps its status": {
		script: `probe app helper exit=7 & exec probe server app exit=3`, events: []string{helperDrainsLast}, exitCode: 3,
	},
	"SIGKILL takes precedence over a failure": {
		script: `probe app helper ignore-term & probe app app drain-ms=0 exit=7; true`, options: splitArgs("--grace 1"),
		events: []string{appDrains}, exitCode: 137, messages: []string{"sending SIGKILL"},
	},
	"SIGKILL takes precedence over a success": {
		script: `probe app helper ignore-term & exec probe app app drain-ms=0`, options: splitArgs("--grace 1"),
		events: []string{appDrains}, exitCode: 137, messages: []string{"sending SIGKILL"},
	},
}

func TestExitCodeAfterShutdownSignal(t *testing.T) { runShutdownCases(t, exitCodeCases) }

func TestUnexpectedTerminationIsLogged(t *testing.T) {
	type termination struct {
		signal  int
		message string
	}
	runCases(t, map[string]termination{"SIGSEGV": {11, "SIGSEGV"}, "SIGKILL": {9, "SIGKILL.*memory"}}, func(t *testing.T, c termination) {
		config, script := runConfig{dir: makeSharedTempDir(t)}, fmt.Sprintf("kill -%d $$", c.signal)
		runInit(t, config.withArgs(makeShellArgs(script)...)).assertExitCode(128 + c.signal).assertStderr(`sh \(pid \d+\) was terminated by ` + c.message)
		runInit(t, config.withArgs(makeShellArgs(script, "-q")...)).assertExitCode(128 + c.signal).assertStderr()
	})
}

func TestKillMessageIsTruncatedAndEscaped(t *testing.T) {
	t.Parallel()
	shutdownCase{
		script: `name=$(printf 'a) b\n\033[m'); ln -s "$(command -v sleep)" "$name"; trap '' TERM
			for i in $(seq 19); do "./$name" 99 & done; exec probe app app`,
		options: splitArgs("--grace 0.2"), exitCode: 137,
		messages: []string{`SIGKILL to probe \(pid \d+\), (a\) b\\n\\x1b\[m \(pid \d+\),? ){7}and 12 more$`},
	}.run(t, runConfig{}, "dash")
}

func TestVerboseLogsShutdown(t *testing.T) {
	t.Parallel()
	const timestamp = `\[\d+\.\d{3}s\] `
	shutdownCase{
		script: `probe server app | cat`, options: []string{"-v"}, events: []string{appDrains}, exitCode: 143,
		messages: []string{
			timestamp + "started dash", timestamp + "received SIGTERM", timestamp + "shutdown started",
			timestamp + `sending SIGTERM to dash \(pid \d+\): \w`, timestamp + `sending SIGTERM to probe \(pid \d+\): \w`,
			timestamp + `not signaling cat \(pid \d+\): \w`, timestamp + "exiting with status 143",
		},
	}.run(t, runConfig{}, "dash")
}
