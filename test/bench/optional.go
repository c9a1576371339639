package main

import (
	"fmt"
	"slices"
	"strings"
)

// listOptionBenchmarks returns the benchmarks of each option and each program name.
func (s suite) listOptionBenchmarks() []benchmark {
	variants := s.withReferences(s.usher)
	for _, name := range []string{"tini", "dumb-init", "catatonit", "docker-init", "podman-init"} {
		variants = append(variants, s.usher.withName(name))
	}
	for _, flags := range []string{
		"--grace 30", "--stop-on TERM,QUIT", "--stop-delay 1ms", "--pre-stop true", "-g", "-c", "-r HUP:USR2", "-p TERM",
		"--wait-all", "--user root", "--timeout 1h", "--fail-on-leak", "-e 143", "-v", "-q",
	} {
		variants = append(variants, s.usher.withFlags(flags))
	}
	// The check fails if the command exits before a shutdown, as in measureStart.
	variantsAndCheck := append(slices.Clone(variants), s.usher.withFlags("--check-shutdown"))
	return []benchmark{
		{"options/start", startMetrics, 200, makeCases(s.measureStart, append(variants, noInit)...)},
		{"options/signal", signalMetrics, 40, makeCases(s.measureSignalLatency, append(variantsAndCheck, noInit)...)},
		{"options/memory", memoryMetrics[:2], 3, makeCases(func(p program) []float64 { return s.measureMemory(p)[:2] }, variantsAndCheck...)},
		{"options/shutdown", shutdownMetrics, 30, s.makeDirectShutdownCases(variantsAndCheck...)},
		{"options/shutdown-1000", shutdownMetrics, 3, s.makeShutdownCases(s.makeTree(1000, "handler"), variantsAndCheck...)},
		{"options/ready", []string{"from the start to the verdict, with a 10 ms --ready command (ms)"}, 30, makeCases(s.measureCheck, s.usher)},
	}
}

// measureCheck times a whole --check-shutdown whose --ready command gives the application time to start.
func (s suite) measureCheck(p program) []float64 {
	p.command = slices.Insert(slices.Clone(p.command), 1, "--check-shutdown", "--ready", "sleep 0.01")
	c := s.startContainer(p, s.makeProbeCommand(immediateApplication))
	defer c.removeContainer()
	c.waitForExit()
	exitTime := readClock()
	return []float64{(exitTime - c.waitForTimestamp("launched")).Seconds() * 1000}
}

// listShapeBenchmarks returns shutdowns of trees that exercise different delivery rules.
func (s suite) listShapeBenchmarks() (benchmarks []benchmark) {
	repeatScript := func(count int, script string) workload {
		return workload{makeShellCommand(fmt.Sprintf("for i in $(seq %d); do %s & done; wait", count, script)), count}
	}
	const application = "probe tree 0 handler"
	for _, shape := range []struct {
		name string
		workload
	}{
		{"handlers-10000", s.makeTree(10000, "handler")},
		{"sessions-10000", s.makeTree(10000, "sessions")},
		{"session-handlers-3000", s.makeTree(3000, "sessions handler")},
		{"binary-tree-4095", s.makeTree(4095, "fanout=2 exec handler")},
		{"chain-1000", s.makeTree(1000, "fanout=1 exec")},
		{"wrapper-of-3000", s.makeTree(3000, "parent-handler handler")},
		{"wrapper-tree-1111", s.makeTree(1111, "fanout=10 parent-handler handler")},
		{"wrapper-chain-10", s.makeTree(10, "fanout=1 parent-handler handler")},
		{"subshells-1000", repeatScript(1000, "("+application+"; true)")},
		{"traps-300", repeatScript(300, "(trap 'kill $p' TERM; "+application+" & p=$!; wait)")},
		{"pipelines-300", repeatScript(300, application+" | cat | cat")},
		{"pipeline-of-100", workload{makeShellCommand(application + strings.Repeat(" | cat", 100) + " | probe consume last"), 2}},
	} {
		cases := s.makeShutdownCases(shape.workload, s.tini.withFlags("-g"), s.usher, s.usher.withFlags("-g"))
		benchmarks = append(benchmarks, benchmark{"shapes/" + shape.name, shutdownMetrics, 3, cases})
	}
	return benchmarks
}
