package test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/usher/test/testutil"
)

var (
	soakRounds = flag.Int("soak.rounds", 60, "number of random process trees to shut down")
	soakSeed   = flag.Int("soak.seed", 0, "seed of the first round")
)

// treeGenerator writes scripts that start a random process tree.
type treeGenerator struct {
	*rand.Rand
	files        files
	applications []string
	groupMembers []string // the applications in the command's process group
	daemons      []string // the applications that are orphans in a session of their own
}

func pickRandom[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// addApplication returns the command line of a new application or server.
func (g *treeGenerator) addApplication(inGroup bool) string {
	name := fmt.Sprint("app", len(g.applications))
	if g.applications = append(g.applications, name); inGroup {
		g.groupMembers = append(g.groupMembers, name)
	}
	// The long drain outlasts usher's observation of a wrapper.
	drainMilliseconds := pickRandom(g.Rand, 0, g.IntN(20), g.IntN(20), g.IntN(20), g.IntN(20), 300)
	return fmt.Sprintf("probe %s %s drain-ms=%d", pickRandom(g.Rand, "app", "server"), name, drainMilliseconds)
}

// addBackgroundJobs returns script lines that start subtrees in the background.
func (g *treeGenerator) addBackgroundJobs(depth int, inGroup bool) (script string) {
	for range g.IntN(4) {
		switch kind := g.IntN(8); {
		case kind == 0:
			script += fmt.Sprintf("probe exit orphan daemon; sleep 0.00%d &\n", g.IntN(10))
		case kind <= 3 && depth < 3:
			name, setsid := fmt.Sprint("script", len(g.files)), pickRandom(g.Rand, "", "", "setsid")
			g.files[name] = "" // reserves the name
			childInGroup := inGroup && setsid == ""
			g.files[name] = g.addBackgroundJobs(depth+1, childInGroup) + g.addLastLine(childInGroup)
			script += fmt.Sprintln(setsid, pickRandom(g.Rand, "dash", "bash"), name, "&")
		default:
			placement := pickRandom(g.Rand, "", "", "daemon", "setpgid")
			readers := pickRandom(g.Rand, "", "", "", "| cat", "2>&1 | cat | grep .", `| sh -c 'while read -r line; do echo "$line"; done'`)
			script += fmt.Sprintln(g.addApplication(inGroup && placement == ""), placement, readers, "&")
			if placement == "daemon" {
				g.daemons = append(g.daemons, g.applications[len(g.applications)-1])
			}
		}
	}
	return script
}

// addLastLine returns the line that determines what kind of parent a script is.
func (g *treeGenerator) addLastLine(inGroup bool) string {
	line := pickRandom(g.Rand,
		`wait`, `exit`, `exec sleep 999`, `exec APP`, `APP; true`,
		`APP & p=$!; trap 'kill $p; wait $p; exit 0' TERM; wait`,
		`APP & p=$!; trap 'kill $p; exit 0' TERM; wait`,
		`APP & p=$!; trap 'kill $p; wait $p; exit 0' TERM; while :; do sleep 999; done`,
		`APP & p=$!; trap 'wait $p; exit 0' TERM; wait`,
		`trap 'exit 0' TERM; APP`,
	)
	if before, after, found := strings.Cut(line, "APP"); found {
		return before + g.addApplication(inGroup) + after
	}
	return line
}

// soakEnding is the way a round's shutdown starts and ends.
type soakEnding struct {
	command     string // starts the application "main", which exits with soakExitCode
	signal      syscall.Signal
	exitCode    int
	gracePeriod time.Duration // if the round ends with SIGKILL
	duringStart bool          // the signal arrives while the tree is still starting
}

const (
	soakExitCode    = 42
	soakApplication = "probe app main drain-ms=10 exit-on=28 exit=42"
	// soakSignal is a real-time signal, so that a burst is not coalesced.
	soakSignal = syscall.Signal(40)
)

var (
	endByTerm       = soakEnding{command: "exec " + soakApplication, signal: syscall.SIGTERM, exitCode: soakExitCode}
	endByInterrupt  = soakEnding{command: "exec " + soakApplication, signal: syscall.SIGINT, exitCode: soakExitCode}
	endByExit       = soakEnding{command: "exec " + soakApplication, exitCode: soakExitCode}
	endWrapper      = soakEnding{command: soakApplication + "; true", signal: syscall.SIGTERM, exitCode: soakExitCode}
	endDuringStart  = soakEnding{command: "probe app main drain-ms=0; true", signal: syscall.SIGTERM, duringStart: true}
	endByKill       = soakEnding{command: "exec probe app main hang", signal: syscall.SIGTERM, exitCode: 137, gracePeriod: 30 * time.Millisecond}
	endByEscalation = soakEnding{command: "exec probe server main hang", signal: syscall.SIGTERM, exitCode: 137, gracePeriod: 5 * time.Second}

	soakEndings = append(slices.Repeat([]soakEnding{endByTerm, endByTerm, endByInterrupt, endByExit, endWrapper, endDuringStart, endByKill}, 4), endByEscalation)
)

func runSoakRound(t *testing.T, seed int) {
	t.Helper()
	g := treeGenerator{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), files: files{}, applications: []string{"main"}, groupMembers: []string{"main"}}
	ending := pickRandom(g.Rand, soakEndings...)
	script := g.addBackgroundJobs(0, true) + ending.command
	options := pickRandom(g.Rand, nil, []string{"-v"}, []string{"-v"})
	if ending.gracePeriod != 0 {
		options = []string{"-v", "--grace", ending.gracePeriod.String()}
	}
	if ending.duringStart {
		options = []string{"-v", "--grace", "5"}
	}
	config := runConfig{args: makeShellArgs(script, options...), dir: g.files.write(t), subreaper: g.IntN(2) == 0}
	if config.subreaper && g.IntN(4) == 0 {
		config.launcher = withSiblingProcess
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("scripts: %q", g.files)
		}
	})

	r := startInit(t, config)
	if ending.duringStart {
		r.findProcess("probe")
	} else {
		assertBurstIsForwarded(r, &g)
	}
	time.Sleep(time.Duration(g.IntN(3000)) * time.Microsecond)
	startTime := time.Now()
	if ending.signal == 0 {
		r.signalProbe("main", syscall.SIGWINCH)
	} else {
		r.sendSignal(ending.signal)
	}
	assertOnlyDescendantsAreAffected(r.waitForExit())
	if ending.duringStart {
		// A script may be terminated halfway through starting a pipeline, or install
		// its trap as the signal arrives. Only SIGKILL must still be unnecessary.
		if strings.Contains(r.stderr.String(), "sending SIGKILL") {
			r.failTest("a process was left stopped or not signaled")
		}
		return
	}

	r.assertExitCode(ending.exitCode)
	if ending.gracePeriod != 0 {
		r.assertDuration(r.exitTime.Sub(startTime), ending.gracePeriod, ending.gracePeriod)
	} else if strings.Contains(r.stderr.String(), "escalating after") {
		r.failTest("a process was left stopped or not signaled until escalation")
	}
	assertSignaledAtMostOnce(r)
	assertApplicationsDrained(r, g.applications, ending)
}

// assertBurstIsForwarded waits for the tree, and requires that each group member receives each signal of a burst.
func assertBurstIsForwarded(r *initProcess, g *treeGenerator) {
	r.t.Helper()
	for _, name := range g.applications {
		r.waitForEvents(name + " ready")
	}
	r.waitForIdleTree().waitUntil("usher has no zombie child", func() bool {
		return !slices.ContainsFunc(testutil.ListChildren(r.getPID()), func(pid int) bool { return getState(pid) == "Z" })
	})
	burstSize := g.IntN(5)
	for range burstSize {
		r.sendSignal(soakSignal)
	}
	for _, name := range g.groupMembers {
		r.waitUntil(name+" has received the burst", func() bool { return r.countEvents(formatReceivedEvent(name, soakSignal)) >= burstSize })
	}
	r.t.Cleanup(func() {
		for _, name := range g.applications {
			// A session counts as part of the group if its leader is a script's youngest child.
			count := r.countEvents(formatReceivedEvent(name, soakSignal))
			if count > burstSize || count > 0 && slices.Contains(g.daemons, name) {
				r.t.Errorf("%s received %d signals from a burst of %d; daemons: %q", name, count, burstSize, g.daemons)
			}
		}
	})
}

func assertOnlyDescendantsAreAffected(r *initProcess) {
	r.t.Helper()
	if strings.Contains(r.events.String(), "sibling received") || r.countEvents("parent signaled") > 0 {
		r.failTest("a non-descendant was signaled")
	}
	hasSibling := r.config.launcher != nil
	if r.countEvents("parent reaped") > 0 || !hasSibling && r.countEvents("parent found remaining processes") > 0 {
		r.failTest("a descendant outlived usher")
	}
}

var deliveryPattern = regexp.MustCompile(`sending (SIGTERM|SIGINT) to \S+ \(pid (\d+)\)`)

func assertSignaledAtMostOnce(r *initProcess) {
	r.t.Helper()
	// Escalation signals a forwarding wrapper and its child together, so then only usher's own log counts.
	if strings.Contains(r.events.String(), "aborted") && !strings.Contains(r.stderr.String(), "escalating after") {
		r.failTest("an application received the shutdown signal twice")
	}
	seen := map[[2]string]bool{}
	for _, match := range deliveryPattern.FindAllStringSubmatch(r.stderr.String(), -1) {
		delivery := [2]string(match[1:])
		if seen[delivery] {
			r.failTest("usher sent %s to pid %s twice", delivery[0], delivery[1])
		}
		seen[delivery] = true
	}
}

func assertApplicationsDrained(r *initProcess, applications []string, ending soakEnding) {
	r.t.Helper()
	for _, name := range applications {
		switch ending {
		case endByKill:
		case endByEscalation:
			r.waitForEvents(name + " terminating 15")
		default:
			r.waitForEvents(name + " done").waitForOutput(name + " last line\n")
		}
	}
}

func TestSoak(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "dash", "bash", "setsid")
	const workerCount = 24
	for worker := range workerCount {
		t.Run(fmt.Sprint("worker ", worker), func(t *testing.T) {
			t.Parallel()
			for seed := *soakSeed + worker; seed < *soakSeed+*soakRounds; seed += workerCount {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runSoakRound(t, seed) })
			}
		})
	}
}
