package test

import (
	"fmt"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/usher/test/testutil"
)

// These tests cover the group as the rule: an ordinary parent and its child both receive each signal.

// promptDelivery bounds the time from a signal to its last recipient, besides schedulingTolerance.
const promptDelivery = time.Second

var buildGoParent = sync.OnceValue(func() error {
	return testutil.RunBuild([]string{"CGO_ENABLED=0"}, "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", filepath.Join(buildDirectory, "parent"), "./test/testdata/parent")
})

// parentLanguages maps a language to the interpreter and script of its program in testdata/parent.
var parentLanguages = map[string][2]string{
	"dash": {"dash", "parent.sh"}, "bash": {"bash", "parent.sh"},
	"go": {}, "python": {"python3", "parent.py"}, "node": {"node", "parent.js"}, "ruby": {"ruby", "parent.rb"},
}

// makeParentCase returns a case in which a parent in language runs "probe app app".
// format places that command line in the script.
func makeParentCase(t *testing.T, language, mode, format string) shutdownCase {
	t.Helper()
	var c shutdownCase
	command := filepath.Join(buildDirectory, "parent")
	if interpreter, name := parentLanguages[language][0], parentLanguages[language][1]; interpreter == "" {
		requireNoError(t, buildGoParent())
	} else {
		command, c.programs = interpreter+" "+name, []string{interpreter}
		c.files = files{name: readFile(t, "testdata/parent", name)}
	}
	c.script = fmt.Sprintf(format, command+" "+mode+" probe app app drain-ms=400")
	c.before = func(r *initProcess) { r.waitForEvents("launcher ready") }
	return c
}

// assertPromptEvents sends signal, and requires that events follow within promptDelivery.
func (r *initProcess) assertPromptEvents(signal syscall.Signal, events ...string) {
	r.t.Helper()
	startTime := time.Now()
	r.sendSignal(signal).waitForEvents(events...)
	r.assertDuration(time.Since(startTime), 0, promptDelivery)
}

func TestParentAndChildReceiveEachSignalOnce(t *testing.T) {
	type variant struct {
		mode, format string
		signal       syscall.Signal
		exitCode     int
	}
	variants := map[string]variant{
		"never forwards":          {"handle", "exec %s", syscall.SIGTERM, 0},
		"never forwards SIGINT":   {"handle", "exec %s", syscall.SIGINT, 0},
		"has a listener":          {"listen", "exec %s", syscall.SIGTERM, 0},
		"forwards":                {"forward", "exec %s", syscall.SIGTERM, 0},
		"forwards SIGINT":         {"forward", "exec %s", syscall.SIGINT, 0},
		"is the child of a shell": {"handle", "%s; true", syscall.SIGTERM, 143},
	}
	runCases(t, indexByName(parentLanguages), func(t *testing.T, language string) {
		for name, v := range variants {
			if v.mode == "listen" && parentLanguages[language][1] == "parent.sh" {
				continue
			}
			t.Run(name, func(t *testing.T) {
				runCases(t, pidModes, func(t *testing.T, config runConfig) {
					c := makeParentCase(t, language, v.mode, v.format)
					c.signal, c.exitCode = v.signal, v.exitCode
					c.trigger = func(r *initProcess) {
						for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1} {
							r.assertPromptEvents(signal, formatReceivedEvent("launcher", signal), formatReceivedEvent("app", signal))
						}
						r.waitForIdleTree()
						r.assertPromptEvents(v.signal, formatReceivedEvent("launcher", v.signal), fmt.Sprintf("app terminating %d", v.signal))
					}
					c.events = []string{"launcher received 1, launcher received 10, launcher received SIG", "app received 1, app received 10, " + appDrains}
					c.run(t, config, "dash")
				})
			})
		}
	})
}

func TestChildDrainsWhenItsParentHasNoHandler(t *testing.T) {
	runCases(t, indexByName(parentLanguages), func(t *testing.T, language string) {
		for _, config := range pidModes {
			c := makeParentCase(t, language, "default", "exec %s")
			c.events, c.exitCode, c.maxDuration = []string{appDrains}, 143, promptDelivery
			c.run(t, config, "dash")
		}
	})
}

// bash looks the same in "wait" as behind a foreground child, and Node resets the SIGINT that "&" ignores.
func TestBackgroundNodeReceivesInterrupt(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		c := makeParentCase(t, "node", "forward", "%s & wait")
		c.signal, c.exitCode, c.events = syscall.SIGINT, 130, []string{"launcher received 2, " + appDrains}
		c.run(t, config, "bash")
	})
}

func TestGroupMembersReceiveShutdownSignalConcurrently(t *testing.T) {
	const twoApps = `probe app one` + untilReleased + ` & probe app two & wait`
	concurrently := func(script string, exitCode int) shutdownCase {
		return shutdownCase{
			script: script, shells: allShells, exitCode: exitCode, maxDuration: promptDelivery,
			before: sendAndWait(syscall.SIGUSR1, "one received 10", "two received 10"),
			during: releaseAfter("one", "one terminating 15", "two done"),
			events: []string{"one received 10, one terminating 15, one done", "two received 10, two terminating 15, two done"},
		}
	}
	runShutdownCases(t, map[string]shutdownCase{
		"no trap":                    concurrently(twoApps, 143),
		"trap that logs and waits":   concurrently(`trap 'echo "$(date) stopping"; wait; exit 0' TERM; `+twoApps, 0),
		"trap that touches a file":   concurrently(`trap 'touch stopping; wait; exit 0' TERM; `+twoApps, 0),
		"script that ignores it":     concurrently(`probe app one`+untilReleased+` & probe app two & trap '' TERM; wait`, 0),
		"parent that never forwards": concurrently(`probe app two & exec probe app one`+untilReleased, 0),
	})
}

func TestPythonStandardLibraryParents(t *testing.T) {
	python := func(source string) (c shutdownCase) {
		return shutdownCase{script: `exec python3 main.py`, shells: dashOnly, programs: []string{"python3"}, files: files{"main.py": source}}
	}
	// After SIGINT, subprocess.run waits 250 ms and then sends SIGKILL.
	run := python(`import subprocess; subprocess.run("probe app app drain-ms=0".split(), pass_fds=[3])`)
	run.signal, run.exitCode, run.events = syscall.SIGINT, 130, []string{appDrains}

	// The child is forked without exec and the parent has pipes, but a parent in join is no master.
	join := python(`import multiprocessing, os, signal, sys
def run_child():
    signal.signal(signal.SIGTERM, lambda *_: (os.write(3, b"child terminating\n"), sys.exit()))
    os.system("echo child ready >&3")
    signal.pause()
signal.signal(signal.SIGTERM, lambda *_: os.write(3, b"launcher terminating\n"))
child = multiprocessing.get_context("fork").Process(target=run_child)
child.start()
child.join()
`)
	join.events, join.maxDuration = []string{"launcher terminating", "child terminating"}, promptDelivery
	runShutdownCases(t, map[string]shutdownCase{"subprocess.run": run, "multiprocessing join": join})
}
