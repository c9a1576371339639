package main

import (
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"
)

// immediateApplication handles SIGTERM by exiting at once.
const immediateApplication = "app app drain-ms=0"

var shutdownMetrics = []string{"from SIGTERM to the init's exit (ms)", "the init's CPU time (ms)"}

// workload is a process tree to shut down.
type workload struct {
	command    []string
	readyCount int // the number of "ready" events after which the tree is complete
}

func (s suite) makeTree(processCount int, settings string) workload {
	return workload{s.makeProbeCommand(fmt.Sprintf("tree 0 count=%d %s", processCount, settings)), processCount}
}

// makeChain returns nested sessions. Without exec, the kernel's own cost would be
// quadratic: a forked process shares anon_vma structures with all of its ancestors.
func (s suite) makeChain(processCount int) workload {
	return s.makeTree(processCount, "fanout=1 sessions exec")
}

// listShutdownBenchmarks compares different work: a reference init exits with its
// child and the kernel kills the rest, while usher signals and waits for every process.
func (s suite) listShutdownBenchmarks() []benchmark {
	tiniGroup := s.tini.withFlags("-g")
	behindShell := workload{makeShellCommand("probe " + immediateApplication + "; true"), 1}
	shortChain, longChain := s.usher.withLabel("usher, 100 sessions"), s.usher.withLabel("usher, 1,000 sessions")
	shortChain.role = roleReference
	return []benchmark{
		{"shutdown-delay", []string{"from SIGTERM to the application's reply (µs)"}, 100, slices.Concat(
			makeCases(s.makeDelayMeasurement(s.makeProbeCommand(immediateApplication)), s.withReferences(s.usher)...),
			makeCases(s.makeDelayMeasurement(behindShell.command), s.usher.withLabel("usher, behind a shell")))},
		{"shutdown-direct", shutdownMetrics, 100, s.makeDirectShutdownCases(s.withReferences(s.usher)...)},
		{"shutdown-shell", shutdownMetrics, 100, s.makeShutdownCases(behindShell, tiniGroup, s.dumbInit, s.catatonit.withFlags("-g"), s.usher)},
		{"shutdown-1000", shutdownMetrics, 9, s.makeShutdownCases(s.makeTree(1000, ""), tiniGroup, s.usher)},
		{"shutdown-10000", shutdownMetrics, 5, s.makeShutdownCases(s.makeTree(10000, ""), tiniGroup, s.usher)},
		{"shutdown-staggered-3000", []string{"the init's share of a core (%)"}, 3, makeCases(s.measureStaggeredShutdown, s.usher)},
		{"shutdown-chain", shutdownMetrics, 7, slices.Concat(
			s.makeShutdownCases(s.makeChain(100), shortChain), s.makeShutdownCases(s.makeChain(1000), longChain))},
	}
}

func (s suite) makeDirectShutdownCases(programs ...program) []benchmarkCase {
	return s.makeShutdownCases(workload{s.makeProbeCommand(immediateApplication), 1}, programs...)
}

func (s suite) makeShutdownCases(w workload, programs ...program) []benchmarkCase {
	return makeCases(func(p program) []float64 {
		elapsed, cpuTime := s.runShutdown(p, w)
		return []float64{elapsed.Seconds() * 1000, cpuTime.Seconds() * 1000}
	}, programs...)
}

func (s suite) startWorkload(p program, w workload) *container {
	c := s.startContainer(p, w.command)
	for range w.readyCount {
		c.waitForEvent("ready")
	}
	time.Sleep(10 * time.Millisecond) // for the last processes to block
	return c
}

// makeDelayMeasurement excludes the namespace's teardown, which varies by more than the delay.
func (s suite) makeDelayMeasurement(command []string) func(program) []float64 {
	return func(p program) []float64 {
		c := s.startWorkload(p, workload{command, 1})
		defer c.removeContainer()
		return []float64{c.measureReply(syscall.SIGTERM, "terminating")}
	}
}

func (s suite) runShutdown(p program, w workload) (elapsed, cpuTime time.Duration) {
	c := s.startWorkload(p, w)
	defer c.removeContainer()
	initialCPUTime, sendTime := c.readCPUTime(), readClock()
	c.sendSignal(syscall.SIGTERM)
	c.waitForExit()
	return readClock() - sendTime, c.readCPUTime() - initialCPUTime
}

// measureStaggeredShutdown has 3,000 orphaned handlers exit 1 ms apart.
func (s suite) measureStaggeredShutdown(p program) []float64 {
	const processCount, interval = 3000, time.Millisecond
	elapsed, cpuTime := s.runShutdown(p, s.makeTree(1+processCount, fmt.Sprint("handler stagger-us=", interval.Microseconds())))
	if elapsed < processCount*interval {
		log.Panicf("%s exited after %v, before the last process", p.label, elapsed)
	}
	return []float64{100 * float64(cpuTime) / float64(elapsed)}
}
