package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// role is the use of a case's median in the results.
type role uint8

const (
	roleCompared  role = iota // divided by the best reference
	roleReference             // the lowest of these is the divisor
	roleBaseline              // subtracted from all others
)

type benchmark struct {
	name       string
	metrics    []string
	roundCount int
	cases      []benchmarkCase
}

type benchmarkCase struct {
	label   string
	role    role
	measure func() []float64 // returns one value per metric
}

// isOptional reports whether the benchmark runs only on request.
func (b benchmark) isOptional() bool { return strings.Contains(b.name, "/") }

func makeCases(measure func(program) []float64, programs ...program) (cases []benchmarkCase) {
	for _, p := range programs {
		cases = append(cases, benchmarkCase{p.label, p.role, func() []float64 { return measure(p) }})
	}
	return cases
}

// collectSamples runs every case once per round, and returns samples[metric][case][round].
func (b benchmark) collectSamples() [][][]float64 {
	samples := make([][][]float64, len(b.metrics))
	for metric := range samples {
		samples[metric] = make([][]float64, len(b.cases))
	}
	for range max(1, int(float64(b.roundCount)**roundScale)) {
		for _, index := range rand.Perm(len(b.cases)) {
			for metric, value := range b.cases[index].measure() {
				samples[metric][index] = append(samples[metric][index], value)
			}
		}
	}
	return samples
}

// computeQuantile interpolates linearly between the two nearest values.
func computeQuantile(values []float64, fraction float64) float64 {
	sorted, rank := slices.Sorted(slices.Values(values)), fraction*float64(len(values)-1)
	lower, upper := sorted[int(rank)], sorted[int(math.Ceil(rank))]
	return lower + (upper-lower)*(rank-math.Floor(rank))
}

func (b benchmark) printResults(samples [][][]float64) {
	if len(b.cases) == 0 {
		return
	}
	for metric, title := range b.metrics {
		fmt.Printf("\n%s: %s, %d rounds\n", b.name, title, len(samples[metric][0]))
		b.printTable(samples[metric])
	}
}

func (b benchmark) printTable(samples [][]float64) {
	baseline, best, bestLabel := 0.0, math.Inf(1), ""
	for index, c := range b.cases {
		switch median := computeQuantile(samples[index], 0.5); {
		case c.role == roleBaseline:
			baseline = median
		case c.role == roleReference && median < best:
			best, bestLabel = median, c.label
		}
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for index, c := range b.cases {
		subtrahend, comparison := baseline, ""
		median := computeQuantile(samples[index], 0.5)
		switch {
		case c.role == roleBaseline:
			subtrahend, comparison = 0, "subtracted from the others"
		case c.role == roleCompared && bestLabel != "" && best > baseline:
			comparison = fmt.Sprintf("%.2f × %s (%+.1f)", (median-baseline)/(best-baseline), bestLabel, median-best)
		}
		_, _ = fmt.Fprintf(table, "  %s\t%9.1f\t(%.1f to %.1f)\t%s\n", c.label, median-subtrahend,
			computeQuantile(samples[index], 0.25)-subtrahend, computeQuantile(samples[index], 0.75)-subtrahend, comparison)
	}
	requireNoError(table.Flush())
}
