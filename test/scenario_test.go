package test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// shutdownCase is a process tree, the way its shutdown starts, and the expected result.
type shutdownCase struct {
	script   string   // $probe and $usher are the absolute paths of those programs
	shells   []string // each runs script in a subtest; default: dash and bash
	files    files
	programs []string // the outside programs that script requires
	asRoot   bool
	options  []string

	before  step           // runs when the tree is idle
	signal  syscall.Signal // starts the shutdown; default: SIGTERM
	trigger step           // starts the shutdown in place of signal
	during  step           // runs after the shutdown has started

	events      []string // as for assertEvents, with SIG for the number of signal
	exitCode    int
	stdout      string        // the suffix of stdout
	messages    []string      // patterns of usher's messages; if nil, usher must print none
	minDuration time.Duration // from the start of the shutdown to usher's exit
	maxDuration time.Duration // if not 0
}

// step acts on a running case.
type step func(r *initProcess)

const (
	anyExitCode = -1

	appDrains       = "app terminating SIG, app done"
	appDrainsOnTerm = "app terminating 15, app done"
	appLastLine     = "app last line\n"

	// slowDrain is a probe setting: a drain that outlasts usher's 250 ms observation of a wrapper.
	slowDrain = " drain-ms=700"
	// untilReleased is a probe setting: the probe exits only after releaseAfter.
	untilReleased = " hang exit-on=28"
)

var (
	dashOnly  = []string{"dash"}
	bashOnly  = []string{"bash"}
	allShells = []string{"dash", "bash", "zsh", "busybox ash"}
)

// releaseAfter waits for events, and then lets the named untilReleased probe exit.
func releaseAfter(name string, events ...string) step {
	return func(r *initProcess) { r.waitForEvents(events...).signalProbe(name, syscall.SIGWINCH) }
}

// sendAndWait sends signal to usher and waits for events.
func sendAndWait(signal syscall.Signal, events ...string) step {
	return func(r *initProcess) { r.sendSignal(signal).waitForEvents(events...) }
}

var readyPattern = regexp.MustCompile(`probe"? (?:app|server|consume|idle|record) (\w+)|echo (\w+) ready|fork-(worker)`)

// listReadyEvents returns the "ready" events of a script's start. A probe named "cleanup" starts later.
func listReadyEvents(script string) (events []string) {
	for _, match := range readyPattern.FindAllStringSubmatch(script, -1) {
		if name := strings.Join(match[1:], ""); name != "cleanup" {
			events = append(events, name+" ready")
		}
	}
	return events
}

// startTree starts the case's script and waits until its process tree is complete.
func (c shutdownCase) startTree(t *testing.T, config runConfig, shell string) *initProcess {
	t.Helper()
	requirePrograms(t, append(splitArgs(shell)[:1], c.programs...)...)
	if c.asRoot {
		requireRoot(t)
	}
	config.dir = c.files.write(t)
	config.env = slices.Concat([]string{
		"PATH=" + filepath.Dir(getProbePath()) + ":" + systemPath + ":" + os.Getenv("PATH"),
		"HOME=" + config.dir, "probe=" + getProbePath(), "usher=" + releaseBuild.getPath("usher"),
	}, config.env)
	config.args = slices.Concat(c.options, []string{"--"}, splitArgs(shell), []string{"-c", c.script})
	sources := strings.Join(slices.AppendSeq([]string{c.script}, maps.Values(c.files)), "\n")
	return startInit(t, config).waitForEvents(listReadyEvents(sources)...).waitForIdleTree()
}

// run starts the tree, shuts it down and asserts the result.
func (c shutdownCase) run(t *testing.T, config runConfig, shell string) *initProcess {
	t.Helper()
	r := c.startTree(t, config, shell)
	if c.before != nil {
		c.before(r)
		r.waitForIdleTree()
	}
	signal, startTime := cmp.Or(c.signal, syscall.SIGTERM), time.Now()
	if c.trigger != nil {
		c.trigger(r)
	} else {
		r.sendSignal(signal)
	}
	if c.during != nil {
		c.during(r)
	}
	r.waitForExit()

	var events []string
	for _, event := range c.events {
		events = append(events, strings.ReplaceAll(event, "SIG", fmt.Sprint(int(signal))))
	}
	r.assertEvents(events...)
	if !strings.HasSuffix(r.stdout.String(), c.stdout) {
		r.failTest("expected stdout to end with %q", c.stdout)
	}
	if c.exitCode != anyExitCode {
		r.assertExitCode(c.exitCode)
	}
	if c.messages == nil {
		r.assertNoMessages()
	}
	return r.assertStderrContains(c.messages...).assertDuration(r.exitTime.Sub(startTime), c.minDuration, cmp.Or(c.maxDuration, waitTimeout))
}

// runShutdownCases runs every case with each of its shells, as PID 1 and as a subreaper.
func runShutdownCases(t *testing.T, table map[string]shutdownCase) {
	t.Helper()
	runShutdownCasesIn(t, pidModes, table)
}

// runShutdownCasesIn runs every case with each of its shells, in each of configs.
func runShutdownCasesIn(t *testing.T, configs map[string]runConfig, table map[string]shutdownCase) {
	t.Helper()
	runCases(t, table, func(t *testing.T, c shutdownCase) {
		shells := c.shells
		if shells == nil {
			shells = []string{"dash", "bash"}
		}
		for configName, config := range configs {
			for _, shell := range shells {
				t.Run(configName+" "+shell, func(t *testing.T) {
					t.Parallel()
					c.run(t, config, shell)
				})
			}
		}
	})
}

// withInterrupt returns table's cases with SIGINT as the shutdown signal.
// Whether SIGINT terminates a script depends on the shell, so any exit code passes.
func withInterrupt(table map[string]shutdownCase) map[string]shutdownCase {
	result := map[string]shutdownCase{}
	for name, c := range table {
		c.signal, c.exitCode = syscall.SIGINT, anyExitCode
		result[name] = c
	}
	return result
}

// selectCases returns the cases of table with these names.
func selectCases(table map[string]shutdownCase, names ...string) map[string]shutdownCase {
	result := map[string]shutdownCase{}
	for _, name := range names {
		c, found := table[name]
		if !found {
			panic("no case named " + name)
		}
		result[name] = c
	}
	return result
}
