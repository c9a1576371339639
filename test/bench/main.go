// Bench runs usher and the reference inits as PID 1, interleaved in random order,
// and prints what each costs. Run it with -list for the benchmarks.
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

var (
	listOnly      = flag.Bool("list", false, "list the benchmarks and exit")
	namePattern   = flag.String("only", "", "run the benchmarks whose name matches this pattern, optional ones too")
	casePattern   = flag.String("case", "", "run only the cases whose label matches this pattern, for example under a profiler")
	roundScale    = flag.Float64("scale", 1, "multiply the number of rounds by this factor")
	prebuiltUsher = flag.String("usher", "", "measure this binary instead of a new release build")
	keepPrograms  = flag.Bool("keep", false, "keep the programs' temporary directory, from which a profiler reads symbols")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	runtime.LockOSThread() // each namespace is killed when the thread that created it exits
	// A pipe inherited from the caller would make usher treat a parent as a master process.
	requireNoError(unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
	directory := requireValue(os.MkdirTemp("", "usher-bench-"))
	if *keepPrograms {
		log.Print("keeping ", directory)
	} else {
		defer os.RemoveAll(directory)
	}
	s := installPrograms(directory)

	nameFilter, caseFilter := regexp.MustCompile(*namePattern), regexp.MustCompile(*casePattern)
	benchmarks := slices.Concat(s.listCoreBenchmarks(), s.listShutdownBenchmarks(), s.listOptionBenchmarks(), s.listShapeBenchmarks())
	benchmarks = slices.DeleteFunc(benchmarks, func(b benchmark) bool { return !nameFilter.MatchString(b.name) })
	if len(benchmarks) == 0 {
		log.Panicf("-only %q matches no benchmark; see -list", *namePattern)
	}
	fmt.Printf("%s, %d CPUs; medians and quartiles\n", runtime.Version(), runtime.NumCPU())
	for _, b := range benchmarks {
		b.cases = slices.DeleteFunc(b.cases, func(c benchmarkCase) bool { return c.role != roleBaseline && !caseFilter.MatchString(c.label) })
		switch {
		case *listOnly:
			fmt.Printf("%-28s %s\n", b.name, b.metrics[0])
		case *namePattern != "" || !b.isOptional():
			b.printResults(b.collectSamples())
		}
	}
}

// requireNoError panics instead of exiting, so that the temporary directory is removed.
func requireNoError(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func requireValue[T any](value T, err error) T {
	requireNoError(err)
	return value
}
