// Package test runs the built binary from outside, as a real PID 1 and as a subreaper.
package test

import (
	"flag"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/usher/test/testutil"
)

// A build is a directory that holds one build of usher; the release build has the aliasNames too.
type build string

const (
	releaseBuild      build = "release"
	defaultBuild      build = "default"       // go build, with cgo if there is a C compiler
	defaultBuildNoCgo build = "default-nocgo" // and without
)

var bothBuilds = map[string]build{"release": releaseBuild, "default": defaultBuild}

type architecture struct{ goarch, qemu string }

var architectures = map[string]architecture{
	"amd64": {"amd64", "x86_64"}, "arm64": {"arm64", "aarch64"}, "arm": {"arm", "arm"},
	"riscv64": {"riscv64", "riscv64"}, "ppc64le": {"ppc64le", "ppc64le"}, "s390x": {"s390x", "s390x"},
}

var aliasNames = []string{"tini", "tini-static", "dumb-init", "catatonit", "docker-init", "podman-init"}

// buildDirectory holds the builds and the probe, and is readable by every user.
var buildDirectory string

func (b build) getPath(name string) string { return filepath.Join(buildDirectory, string(b), name) }

func getProbePath() string { return filepath.Join(buildDirectory, "probe", "probe") }

func TestMain(m *testing.M) {
	// Most tests wait for a timer, not for the CPU.
	_ = flag.Set("test.parallel", "32")
	flag.DurationVar(&waitTimeout, "wait-timeout", waitTimeout, "timeout of each wait for an event")
	// Under nohup or a script's "&", children would inherit these as ignored.
	for _, inherited := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(inherited) {
			signal.Notify(make(chan os.Signal, 1), inherited)
		}
	}
	var err error
	if buildDirectory, err = os.MkdirTemp("", "usher-test-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(buildDirectory)
	if err := os.Chmod(buildDirectory, 0o755); err != nil {
		log.Panic(err)
	}
	m.Run()
}

var buildProbe = sync.OnceValue(func() error {
	// The stat calls make go test discard a cached result when a source file changes.
	_ = filepath.WalkDir(testutil.FindRepositoryRoot(), func(path string, entry fs.DirEntry, _ error) error {
		if name := entry.Name(); entry.IsDir() && (name == ".git" || name == "bin" || name == "dist") {
			return fs.SkipDir
		}
		_, err := os.Stat(path)
		return err
	})
	return testutil.BuildProbe(getProbePath())
})

// builders compile each build on first use.
var builders = map[build]func() error{
	releaseBuild:      sync.OnceValue(buildReleaseWithAliases),
	defaultBuild:      sync.OnceValue(func() error { return runGoBuild(defaultBuild) }),
	defaultBuildNoCgo: sync.OnceValue(func() error { return runGoBuild(defaultBuildNoCgo, "CGO_ENABLED=0") }),
}

func buildReleaseWithAliases() error {
	if err := testutil.BuildRelease(releaseBuild.getPath("usher")); err != nil {
		return err
	}
	for _, name := range aliasNames {
		if _, err := testutil.LinkProgram(releaseBuild.getPath("usher"), name); err != nil {
			return err
		}
	}
	return nil
}

func runGoBuild(b build, env ...string) error {
	return testutil.RunBuild(env, "go", "build", "-buildvcs=false", "-o", b.getPath("usher"), ".")
}

var checkNamespaceSupport = sync.OnceValue(func() error {
	command := testutil.WrapWithProcMount("true")
	cmd := exec.Command(command[0], command[1:]...)
	cmd.SysProcAttr = testutil.NewNamespaceAttr()
	return cmd.Run()
})

// requireBuild compiles b and the probe, and skips the test if it cannot create a PID namespace.
func requireBuild(t testing.TB, b build) {
	t.Helper()
	requirePrograms(t, "make", "unshare")
	if err := checkNamespaceSupport(); err != nil {
		skipOrFail(t, "cannot create a PID namespace with its own /proc: "+err.Error())
	}
	requireNoError(t, buildProbe())
	requireNoError(t, builders[b]())
}

// requireBuilds is requireBuild for every build.
func requireBuilds(t testing.TB) {
	t.Helper()
	for b := range builders {
		requireBuild(t, b)
	}
}

// skipOrFail skips the test, or fails it if TEST_NO_SKIP is set.
func skipOrFail(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("TEST_NO_SKIP") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// requirePrograms skips the test unless the programs are installed, and returns the first one's path.
func requirePrograms(t testing.TB, programs ...string) (first string) {
	t.Helper()
	for _, program := range programs {
		path, err := exec.LookPath(program)
		for dir := range strings.SplitSeq(systemPath, ":") {
			if err != nil {
				path, err = exec.LookPath(filepath.Join(dir, program))
			}
		}
		if err != nil {
			skipOrFail(t, program+" is not installed")
		}
		if first == "" {
			first = path
		}
	}
	return first
}

func requireRoot(t testing.TB) {
	t.Helper()
	if os.Getuid() != 0 {
		skipOrFail(t, "requires root")
	}
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// makeSharedTempDir returns a directory that every user may use.
func makeSharedTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "usher-case-")
	requireNoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	requireNoError(t, os.Chmod(dir, 0o777))
	return dir
}

// files maps relative paths to contents. All are made executable.
type files map[string]string

func (f files) write(t testing.TB) (dir string) {
	t.Helper()
	dir = makeSharedTempDir(t)
	// A fork by another test would inherit the open file, and make its exec fail as busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for name, content := range f {
		path := filepath.Join(dir, name)
		requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		requireNoError(t, os.WriteFile(path, []byte(content), 0o755))
	}
	return dir
}

func readFile(t testing.TB, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	requireNoError(t, err)
	return string(content)
}

// runCases runs a parallel subtest for every entry of a table.
func runCases[Case any](t *testing.T, table map[string]Case, test func(*testing.T, Case)) {
	t.Helper()
	t.Parallel()
	runSubtests(t, table, test)
}

// runSubtests is runCases inside a test that is parallel already.
func runSubtests[Case any](t *testing.T, table map[string]Case, test func(*testing.T, Case)) {
	t.Helper()
	for name, c := range table {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// indexByName returns a table whose cases are the keys of table.
func indexByName[Case any](table map[string]Case) map[string]string {
	names := map[string]string{}
	for name := range table {
		names[name] = name
	}
	return names
}
