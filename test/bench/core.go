package main

import (
	"debug/elf"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"example.com/usher/test/testutil"
)

var (
	startMetrics  = []string{"time added to the start (µs)"}
	signalMetrics = []string{"latency added to a signal (µs)", "latency added to the first signal (µs)"}
	memoryMetrics = []string{"private memory (kB)", "resident memory (kB)", "threads"}
	orphanMetrics = []string{"CPU per orphan (µs)"}
	exitMetrics   = []string{"from the last process's exit to the init's (µs)"}
)

// listCoreBenchmarks returns the benchmarks of everything but shutdowns.
func (s suite) listCoreBenchmarks() []benchmark {
	withFlag, withVariable := s.usher.withFlags("--grace 30"), s.usher.withVariable("USHER_GRACE=30")
	withOptions := s.usher.withFlags("--grace 30 -r TERM:QUIT -e 143 --pre-stop true --timeout 1h --user 0").withLabel("usher with six options")
	inits := s.withReferences(s.usher)
	return []benchmark{
		{"start", startMetrics, 1000, makeCases(s.measureStart, s.withReferences(noInit, s.usher, withFlag, withVariable)...)},
		{"signal", signalMetrics, 200, makeCases(s.measureSignalLatency, s.withReferences(noInit, s.usher)...)},
		{"memory", memoryMetrics, 11, makeCases(s.measureMemory, s.withReferences(s.usher, withFlag, withOptions)...)},
		{"idle", []string{"wake-ups in 3 s"}, 1, makeCases(s.measureWakeUps, inits...)},
		{"orphan-burst", orphanMetrics, 9, makeCases(s.makeOrphanMeasurement(2000, 0, 0), inits...)},
		{"orphan-beside-2000", orphanMetrics, 3, makeCases(s.makeOrphanMeasurement(2000, 2000, 0), inits...)},
		{"orphan-single", orphanMetrics, 5, makeCases(s.makeOrphanMeasurement(30, 0, 6*time.Millisecond), inits...)},
		{"exit", exitMetrics, 100, makeCases(s.measureExit, inits...)},
		{"exit-daemon", exitMetrics, 100, makeCases(s.measureDaemonExit, s.usher)},
		{"size", []string{"static binary (kB)"}, 1, makeCases(measureSize, slices.DeleteFunc(slices.Clone(inits), isDynamicallyLinked)...)},
	}
}

func toMicroseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// measureStart times from the init's execve to the application's first instructions.
// It reads the timestamps afterwards, so as not to compete for a CPU.
func (s suite) measureStart(p program) []float64 {
	c := s.startContainer(p, s.makeProbeCommand("clock app"))
	defer c.removeContainer()
	c.waitForExit()
	launchTime := c.waitForTimestamp("launched")
	return []float64{toMicroseconds(c.waitForTimestamp("clock") - launchTime)}
}

// measureSignalLatency times from kill to the application's reply, with every process
// asleep before. The first signal also pays for page faults and one-time set-up.
func (s suite) measureSignalLatency(p program) []float64 {
	c := s.startContainer(p, s.makeProbeCommand("record app"))
	defer c.removeContainer()
	c.waitForEvent("ready")
	var latencies []float64
	for range 12 {
		interval := syscall.NsecToTimespec(int64(time.Millisecond))
		_ = syscall.Nanosleep(&interval, nil)
		latencies = append(latencies, c.measureReply(syscall.SIGUSR1, "received"))
	}
	return []float64{computeQuantile(latencies[1:], 0.5), latencies[0]}
}

// measureMemory examines an init that has forwarded a signal and reaped orphans.
func (s suite) measureMemory(p program) []float64 {
	c := s.startContainer(p, s.makeProbeCommand("orphans app count=50"))
	defer c.removeContainer()
	c.waitForEvent("ready")
	c.sendSignal(syscall.SIGUSR1)
	c.waitForEvent("spawned")
	c.waitUntilIdle(1)
	return []float64{
		float64(testutil.ReadProcInt(c.pid, "smaps_rollup", "Private_Dirty")),
		float64(testutil.ReadProcInt(c.pid, "smaps_rollup", "Rss")),
		float64(testutil.ReadProcInt(c.pid, "status", "Threads")),
	}
}

func (s suite) measureWakeUps(p program) []float64 {
	c := s.startContainer(p, s.makeProbeCommand("record app"))
	defer c.removeContainer()
	c.waitForEvent("ready")
	c.waitUntilIdle(1)
	initialCount := testutil.ReadProcInt(c.pid, "status", "voluntary_ctxt_switches")
	time.Sleep(3 * time.Second)
	return []float64{float64(testutil.ReadProcInt(c.pid, "status", "voluntary_ctxt_switches") - initialCount)}
}

// makeOrphanMeasurement measures the reaping of exitCount orphans, interval apart, while liveCount others sleep.
func (s suite) makeOrphanMeasurement(exitCount, liveCount int, interval time.Duration) func(program) []float64 {
	application := s.makeProbeCommand(fmt.Sprintf("orphans app count=%d live=%d interval-us=%d", exitCount, liveCount, interval.Microseconds()))
	return func(p program) []float64 {
		c := s.startContainer(p, application)
		defer c.removeContainer()
		c.waitForEvent("ready")
		c.waitUntilIdle(1 + liveCount)
		initialCPUTime := c.readCPUTime()
		// Through the init, the signal would add the cost of its delivery.
		requireNoError(syscall.Kill(testutil.ListChildren(c.pid)[0], syscall.SIGUSR1))
		c.waitForEvent("spawned")
		c.waitUntilIdle(1 + liveCount)
		return []float64{toMicroseconds(c.readCPUTime()-initialCPUTime) / float64(exitCount)}
	}
}

func (s suite) measureExit(p program) []float64 {
	c := s.startContainer(p, s.makeProbeCommand("app app clock lifetime-ms=3"))
	defer c.removeContainer()
	return measureExitLatency(c)
}

// measureDaemonExit is measureExit for a daemon that is the last process of a shutdown.
func (s suite) measureDaemonExit(p program) []float64 {
	c := s.startContainer(p, makeShellCommand("probe app app clock daemon drain-ms=7; exec sleep 60"))
	defer c.removeContainer()
	c.waitForEvent("ready")
	c.waitUntilIdle(2)
	c.sendSignal(syscall.SIGTERM)
	return measureExitLatency(c)
}

// measureExitLatency includes the kernel's teardown of the namespace.
func measureExitLatency(c *container) []float64 {
	c.waitForExit()
	exitTime := readClock()
	return []float64{toMicroseconds(exitTime - c.waitForTimestamp("clock"))}
}

func measureSize(p program) []float64 {
	return []float64{float64(requireValue(os.Stat(p.command[0])).Size()) / 1024}
}

func isDynamicallyLinked(p program) bool {
	file := requireValue(elf.Open(p.command[0]))
	defer file.Close()
	return slices.ContainsFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP })
}
