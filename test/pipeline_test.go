package test

import (
	"strings"
	"testing"
	"time"
)

// These tests cover pipelines: a reader sees EOF only if its input is complete.

func makeLogCase(script string, exitCode int, shells ...string) shutdownCase {
	return shutdownCase{script: script, shells: shells, events: []string{appDrains}, stdout: appLastLine, exitCode: exitCode}
}

var logReaderCases = map[string]shutdownCase{
	"tee":                                 makeLogCase(`probe server app | tee log`, 143),
	"chain of filters":                    makeLogCase(`probe server app | cat | sed s/x/y/ | grep line`, 143),
	"while read":                          makeLogCase(`probe server app | while read -r line; do echo "$line"; done`, 143),
	"slow while read on stderr":           makeLogCase(`probe server app 2>&1 | while read -r line; do sleep 0.1; echo "$line"; done`, 143),
	"reader that has closed its input":    makeLogCase(`probe server app | { read -r line; exec <&-; sleep 0.3; echo "$line"; }`, 143),
	"named pipe":                          makeLogCase(`mkfifo pipe; cat <pipe & probe server app >pipe; true`, 143),
	"named pipe as an argument":           makeLogCase(`mkfifo pipe; cat pipe 3>&- & probe server app >pipe; true`, 143),
	"process substitution":                makeLogCase(`exec > >(tee log) 2>&1; probe server app; true`, 143, "bash"),
	"process substitution and exec":       makeLogCase(`exec probe server app > >(cat)`, 0, "bash"),
	"process substitution as an argument": makeLogCase(`exec 4>&3 3>&-; cat <(probe server app 3>&4); true`, 143, "bash"),
}

func TestLogReaderCopiesLastLineOnTerm(t *testing.T) { runShutdownCases(t, logReaderCases) }

func TestLogReaderCopiesLastLineOnInterrupt(t *testing.T) {
	runShutdownCases(t, withInterrupt(logReaderCases))
}

var completeStreamCases = map[string]shutdownCase{
	"unknown log formatter": {
		script: `probe server app | probe consume first eof-delay-ms=100 | probe consume second`,
		events: []string{appDrains + ", first committed, second committed"}, stdout: appLastLine, exitCode: 143,
	},
	"branch of tee": {
		script: `probe server app 2>&1 | tee >(exec probe consume archive >/dev/null); true`, shells: bashOnly,
		events: []string{appDrains + ", archive committed"}, stdout: appLastLine, exitCode: 143,
	},
	"daemon": {
		script: `probe app app daemon 2>&1 | probe consume logger eof-delay-ms=100 & tail -f /dev/null`,
		events: []string{appDrains + ", logger committed"}, stdout: appLastLine, exitCode: 143,
	},
	"writer closes the pipe and keeps running": {
		script: `sh -c 'trap "exec >/dev/null; probe app cleanup exit-on=28; exit 0" TERM; sleep 999 >/dev/null & wait' | probe consume upload`,
		during: releaseAfter("cleanup", "cleanup ready", "upload committed"), events: []string{"upload committed, cleanup done"}, exitCode: 143,
	},
}

func TestReaderCommitsCompleteStream(t *testing.T) { runShutdownCases(t, completeStreamCases) }

func makeTruncationCase(script string, shells ...string) shutdownCase {
	return shutdownCase{script: script, shells: shells, events: []string{"upload terminating SIG"}, exitCode: anyExitCode}
}

var truncatedStreamCases = map[string]shutdownCase{
	"pipeline":             makeTruncationCase(`probe idle dump | probe consume upload`),
	"with stderr":          makeTruncationCase(`probe idle dump 2>&1 | probe consume upload`),
	"through cat":          makeTruncationCase(`probe idle dump | cat | probe consume upload`),
	"through gzip":         makeTruncationCase(`probe idle dump | gzip | probe consume upload`),
	"through a filter":     makeTruncationCase(`probe idle dump | sed s/x/y/ | probe consume upload`),
	"in the background":    makeTruncationCase(`probe idle dump | probe consume upload & wait`),
	"reader in a session":  makeTruncationCase(`probe idle dump | cat | setsid probe consume upload`),
	"all in a session":     makeTruncationCase(`setsid sh -c 'probe idle dump | probe consume upload' & wait`),
	"named pipe":           makeTruncationCase(`mkfifo pipe; probe consume upload <pipe & probe idle dump >pipe; true`),
	"process substitution": makeTruncationCase(`exec probe idle dump > >(exec probe consume upload)`, "bash"),
	"reaped by a trap":     makeTruncationCase(`trap : TERM; probe idle dump | probe consume upload`),
}

func TestReaderDoesNotCommitTruncatedStream(t *testing.T) { runShutdownCases(t, truncatedStreamCases) }

func TestReaderDoesNotCommitAfterInterrupt(t *testing.T) {
	runShutdownCases(t, withInterrupt(selectCases(truncatedStreamCases, "with stderr", "through gzip", "process substitution")))
}

func TestReaderAfterFailedWriter(t *testing.T) {
	failure := []string{"exited with status 7"}
	// A JVM exits with 143 after its shutdown hooks.
	cases := map[string]shutdownCase{
		"tee after status 143":      makeLogCase(`probe server app exit=143 | tee log`, 143),
		"filter and tee":            makeLogCase(`probe server app exit=143 | grep . | tee log`, 143),
		"status hidden by a script": makeLogCase(`trap : TERM; probe server app | tee log; true`, 0),
		"reader consumes the pipe first": {
			script: `probe server app exit=7 | probe consume upload`,
			events: []string{appDrains + ", upload terminating 15"}, stdout: appLastLine, exitCode: 7, messages: failure,
		},
		"more output than the pipe holds": {
			script: `sh -c 'trap "seq 100000; exit 7" TERM; sleep 999 >/dev/null & wait' | tee log`,
			stdout: "99999\n100000\n", exitCode: 7, messages: failure,
		},
		"reader that never reads": {
			script: `probe server app exit=7 | probe app reader`,
			events: []string{appDrains + ", reader terminating 15, reader done"}, exitCode: 7, messages: failure, maxDuration: 1500 * time.Millisecond,
		},
	}
	for _, filter := range []string{"grep .", "sed s/x/y/", "awk 1", "cut -c1-", "tr x y", "uniq", "jq -Rr ."} {
		c := makeLogCase(`probe server app exit=143 | `+filter, 143, "dash")
		c.programs = strings.Fields(filter)[:1]
		cases["buffering "+c.programs[0]] = c
	}
	runShutdownCases(t, cases)
}

func TestReaderThatIgnoresEOFIsSignaled(t *testing.T) {
	runShutdownCases(t, map[string]shutdownCase{"after 5 s": {
		script: `probe server app | probe app reader`, shells: dashOnly,
		events: []string{appDrains + ", reader terminating 15, reader done"}, exitCode: 143, messages: []string{"still waiting"},
		minDuration: 5 * time.Second, maxDuration: 5500 * time.Millisecond,
	}})
}

func TestProcessWithPipeButNoWriterIsNoReader(t *testing.T) {
	runShutdownCases(t, map[string]shutdownCase{
		"cat that keeps the script alive": {script: `mkfifo idle; probe app app & cat idle`, events: []string{appDrains}, exitCode: 143},
		"writer has exited":               {script: `echo secret | probe app app; true`, events: []string{appDrains}, exitCode: 143},
		"here-document": {
			script: "bash <<EOF\nprobe app app &\ntail -f /dev/null\nEOF", events: []string{appDrains}, exitCode: 143, maxDuration: promptDelivery,
		},
	})
}

func TestInheritedStdinMakesNoReader(t *testing.T) {
	t.Parallel()
	shutdownCase{script: `probe app app; true`, events: []string{appDrains}, exitCode: 143}.run(t, runConfig{stdin: strings.NewReader("")}, "dash")
}

func TestPipelineLeftByExitedCommand(t *testing.T) {
	runShutdownCases(t, map[string]shutdownCase{"commits nothing": {
		script: `probe idle dump | probe consume upload & exec probe app main exit-on=28`, trigger: releaseAfter("main"),
		events: []string{"main done, upload terminating 15"}, messages: []string{"terminating remaining processes"},
	}})
}

func TestReaderFinishesWhenCommandExits(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		// The reader may not have redirected its stdin yet when the command exits.
		for range 30 {
			r := runInit(t, config.withArgs("--fail-on-leak", requirePrograms(t, "bash"), "-c", `echo data > >(exec probe consume upload eof-delay-ms=10)`))
			r.assertExitCode(0).assertEvents("upload committed").assertStdout("data\n").assertStderr()
		}
	})
}

func TestOwnDescriptorsDoNotKeepReaderOpen(t *testing.T) {
	runCases(t, map[string]string{"stdout": `> >(tee log)`, "stdout and stderr": `> >(tee log) 2>&1`}, func(t *testing.T, redirection string) {
		for _, config := range pidModes {
			for _, options := range [][]string{nil, {"--fail-on-leak"}} {
				config.launcher, config.dir = []string{"bash", "-c", `exec ` + redirection + `; exec "$0" "$@"`}, makeSharedTempDir(t)
				r := runInit(t, config.withArgs(append(options, "echo", "hi")...))
				r.assertExitCode(0).assertStdout("hi\n").assertStderr().assertEvents().assertDuration(r.exitTime.Sub(r.startTime), 0, 0)
				if log := readFile(t, config.dir, "log"); log != "hi\n" {
					r.failTest("the log contains %q", log)
				}
			}
		}
	})
}
