package test

import (
	"debug/dwarf"
	"debug/elf"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/usher/test/testutil"
)

// These tests verify what internal/entry/allocator.go assumes about the Go release.

var (
	differentialSeed   = flag.Uint64("differential.seed", 1, "seed of TestReleaseBuildMatchesDefaultBuild")
	differentialRounds = flag.Int("differential.rounds", 100, "number of command lines in TestReleaseBuildMatchesDefaultBuild")
)

// reviewedInitializers are linked into the release build but never run. Before adding
// one, confirm that package cli and its callees read no variable that it sets.
var reviewedInitializers = []string{
	"time.map.init.0", // the exception: parseOptions calls it
	// The scheduler, the collector and optional processor features.
	"runtime.init", "runtime.init.0", "runtime.init.1", "runtime.init.2", "runtime.init.3", "runtime.init.4", "runtime.init.5",
	"runtime.init.6", "runtime.init.7", "sync.init.0", "sync.init.1", "internal/runtime/gc/scan.init", "internal/bytealg.init.0",
	"internal/bytealg.init", "internal/runtime/sys.init", "math.init", "internal/godebug.init.0",
	// Set up errors.As, iter.Pull, reflect's conversions, the category maps and the monotonic clock.
	"errors.init", "iter.init", "reflect.init", "unicode.init", "time.init",
	// Set up os.Args, os.Stdout, Getenv, Mmap, the io/fs errors and the descriptor limit.
	"os.init", "os.init.0", "syscall.init", "syscall.init.0", "golang.org/x/sys/unix.init", "io/fs.init", "internal/poll.init",
	// Select fcntl64 on 32-bit Arm, for wrappers that usher does not call.
	"syscall.init.1", "golang.org/x/sys/unix.init.0",
	// pflag's global FlagSet, and the imports of flag types that usher does not use.
	"github.com/spf13/pflag.init", "flag.init.0", "context.init", "context.init.0", "encoding/base64.init",
	"net.init", "net/netip.init", "vendor/golang.org/x/net/dns/dnsmessage.init",
}

func TestRuntimeAssumptions(t *testing.T) {
	t.Parallel()
	assertRuntimeAssumptions(t, runtime.GOARCH)
}

func assertRuntimeAssumptions(t *testing.T, goarch string) {
	t.Helper()
	requirePrograms(t, "make")
	path := filepath.Join(t.TempDir(), "usher")
	requireNoError(t, testutil.BuildRelease(path, "GOARCH="+goarch, "EXTRA_LDFLAGS=-s=false -w=false -compressdwarf=false"))
	binary, err := elf.Open(path)
	requireNoError(t, err)
	defer binary.Close()
	assertInitializersAreReviewed(t, binary)
	assertStructLayouts(t, binary)
	// ResetVariables restores the start of the bss from the file. packaging/trim extends the segment only over zeros.
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W != 0 && (segment.Vaddr+segment.Filesz)%segment.Align != 0 {
			t.Errorf("the data segment is not padded with zeros to a multiple of %d bytes", segment.Align)
		}
	}
}

func assertInitializersAreReviewed(t *testing.T, binary *elf.File) {
	t.Helper()
	symbols, err := binary.Symbols()
	requireNoError(t, err)
	initializerPattern, count := regexp.MustCompile(`^[^()]*\.init(\.\d+)?$`), 0
	for _, symbol := range symbols {
		if !initializerPattern.MatchString(symbol.Name) {
			continue
		}
		if count++; !slices.Contains(reviewedInitializers, symbol.Name) {
			t.Errorf("%s is linked but never runs; review it and add it to reviewedInitializers", symbol.Name)
		}
	}
	if count == 0 {
		t.Error("found no initializer in the symbol table")
	}
}

func assertStructLayouts(t *testing.T, binary *elf.File) {
	t.Helper()
	data, err := binary.DWARF()
	requireNoError(t, err)
	for mirrorName, realName := range map[string]string{"runtimeG": "runtime.g", "runtimeM": "runtime.m", "runtimeP": "runtime.p"} {
		mirror, original := findStructType(t, data, "example.com/usher/internal/entry."+mirrorName), findStructType(t, data, realName)
		if mirror.ByteSize < original.ByteSize {
			t.Errorf("%s has %d bytes, expected at least the %d of %s", mirrorName, mirror.ByteSize, original.ByteSize, realName)
		}
		for _, field := range mirror.Field {
			matches := func(other *dwarf.StructField) bool {
				return other.Name == field.Name && other.ByteOffset == field.ByteOffset
			}
			if field.Name != "_" && !slices.ContainsFunc(original.Field, matches) {
				t.Errorf("%s has no field %s at offset %d", realName, field.Name, field.ByteOffset)
			}
		}
	}
}

func findStructType(t *testing.T, data *dwarf.Data, name string) *dwarf.StructType {
	t.Helper()
	for reader := data.Reader(); ; {
		entry, err := reader.Next()
		requireNoError(t, err)
		if entry == nil {
			t.Fatalf("no DWARF entry for %s", name)
		}
		if entry.Tag == dwarf.TagStructType && entry.Val(dwarf.AttrName) == name {
			structType, err := data.Type(entry.Offset)
			requireNoError(t, err)
			return structType.(*dwarf.StructType)
		}
	}
}

var (
	booleanValues  = []string{"1", "Yes", "off", "'true'\r"}
	durationValues = []string{"90", "1m 30s", "2 Hours", "1.5h", "90000000000ns", "100000000µs", "never"}
	signalValues   = []string{"TERM", "sigquit", "10", "RTMIN+3"}
	invalidValues  = []string{"", " ", "--", "-1", "1d", "banana", "99999999999999999999", "\x1b[2J\n", "\xff\xfe", "İı世界", `"`, "%s%!", strings.Repeat("9:", 40_000)}

	// validValues lets no timer expire and no --ready condition hold, so that each result is deterministic.
	validValues = map[string][]string{
		"grace": durationValues, "stop-delay": durationValues, "timeout": durationValues, "stop-on": signalValues, "parent-death-signal": signalValues,
		"pre-stop": {"echo a\r\necho b", strings.Repeat("#", 100_000)}, "ready": {"1", ":65535", "exit 1"}, "success-code": {"3", "4, 3"},
		"rewrite": {"TERM:QUIT", "hup : 0 INT:15", "TERM:HUP"}, "user": {"nobody", "0:nogroup", "4321", "daemon:77"},
		"process-group": booleanValues, "single-child": booleanValues, "wait-all": booleanValues, "pause": booleanValues,
		"check-shutdown": booleanValues, "fail-on-leak": booleanValues, "quiet": booleanValues, "warn-reaped": booleanValues,
		"help": booleanValues, "license": booleanValues, "version": booleanValues, "unknown": booleanValues,
	}
)

func generateOptions(random *rand.Rand, names []string) (flags, env []string) {
	choose := func(values []string) string { return values[random.IntN(len(values))] }
	for range 1 + random.IntN(3) {
		name := choose(names)
		value := choose(validValues[name])
		if random.IntN(4) == 0 {
			value = choose(invalidValues)
		}
		switch form := random.IntN(10); {
		case form == 0:
			flags = append(flags, choose([]string{"-" + name, "-gcq", "-qZ", "-e", "---", "--=", "-e3", "-\xff", "-h"}))
		case form < 4:
			env = append(env, "USHER_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+value)
		default:
			flags = append(flags, "--"+name+"="+value)
		}
	}
	return flags, env
}

func TestReleaseBuildMatchesDefaultBuild(t *testing.T) {
	t.Parallel()
	assertMatchesDefaultBuild(t, runConfig{}, *differentialRounds)
}

func assertMatchesDefaultBuild(t *testing.T, release runConfig, roundCount int) {
	t.Helper()
	random, names := rand.New(rand.NewPCG(*differentialSeed, 0)), slices.Sorted(maps.Keys(validValues))
	version, number := regexp.MustCompile(`usher \S+ - git\.\w+`), regexp.MustCompile(`\d+`)
	getResult := func(s runConfig) string {
		r := runInit(t, s)
		stderr := r.stderr.String()
		if r.exitCode != 125 {
			stderr = number.ReplaceAllString(stderr, "N") // PIDs and times
		}
		return fmt.Sprintf("status %d, stdout %q, stderr %q", r.exitCode, version.ReplaceAllString(r.stdout.String(), "VERSION"), stderr)
	}
	for range roundCount {
		flags, env := generateOptions(random, names)
		release.args, release.env = makeShellArgs(`id; echo $HOME ${#USHER_PRE_STOP} ${#USHER_GRACE}; exit 3`, flags...), env
		expected := getResult(runConfig{build: defaultBuild, args: release.args, env: env})
		if actual := getResult(release); actual != expected {
			t.Fatalf("flags %.200q, variables %.200q:\ngot      %s\nexpected %s", flags, env, actual, expected)
		}
	}
}

func TestOptionsWorkUnderResourceLimits(t *testing.T) {
	t.Parallel()
	launcher := slices.Concat(createCgroup(t, "pids", "3"), splitArgs("prlimit --as=102400000"))
	s := runConfig{launcher: launcher, env: splitArgs("USHER_GRACE=9"), args: splitArgs("-u nobody --pre-stop=pwd -r TERM:INT probe app app drain-on=2")}
	startInit(t, s).waitForEvents("app ready").terminateAndWait().assertExitCode(0).assertStdout(buildDirectory + "\napp last line\n").assertStderr()
}

// The Go runtime exits on this setting, which an application may require.
func TestReleaseBuildIgnoresGODEBUG(t *testing.T) {
	runCases(t, withAndWithoutOptions, func(t *testing.T, options []string) {
		s := runConfig{env: splitArgs("GODEBUG=asynctimerchan=1"), args: slices.Concat(options, splitArgs("printenv GODEBUG"))}
		runInit(t, s).assertExitCode(0).assertStdout("asynctimerchan=1\n").assertStderr()
	})
}

func TestParserMemoryIsReleased(t *testing.T) {
	t.Parallel()
	countAnonymousPages := func(args string) int {
		r := startInit(t, runConfig{args: splitArgs(args + " probe app app")}).waitForEvents("app ready")
		r.sendSignal(syscall.SIGUSR1).waitForEvents("app received 10")
		return testutil.ReadProcInt(r.getPID(), "smaps_rollup", "Anonymous") << 10 / os.Getpagesize()
	}
	const tolerance = 2 // the stack's alignment is random
	if actual, baseline := countAnonymousPages("--grace 9 -r TERM:QUIT"), countAnonymousPages("--"); actual > baseline+tolerance || baseline == 0 {
		t.Errorf("%d anonymous pages with options, expected at most %d more than the %d without", actual, tolerance, baseline)
	}
}
