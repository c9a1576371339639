//go:build slow

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"example.com/usher/test/testutil"
)

func TestRuntimeDependencyFailsCrossBuild(t *testing.T) {
	runCases(t, architectures, func(t *testing.T, a architecture) { assertRuntimeDependencyFailsBuild(t, a.goarch) })
}

func TestTrimmedBuildLoadsOnEveryArchitecture(t *testing.T) {
	runCases(t, architectures, func(t *testing.T, a architecture) {
		qemu, path := requirePrograms(t, "qemu-"+a.qemu+"-static", "make"), filepath.Join(makeSharedTempDir(t), "usher")
		requireNoError(t, testutil.BuildRelease(path, "GOARCH="+a.goarch))
		assertStaticAndTrimmed(t, path)
		if output := runCommand(t, "", "go", "version", "-m", path); !strings.Contains(output, "github.com/spf13/pflag") {
			t.Errorf("go version -m does not list pflag:\n%s", output)
		}
		launchers := [][]string{{qemu}}
		if a.goarch == "arm64" || a.goarch == "ppc64le" {
			launchers = append(launchers, []string{qemu, "-p", "65536"}) // the page size
		}
		for _, launcher := range launchers {
			// Parsing an option reads the type data, which is in the segment after the removed section.
			config := runConfig{name: path, launcher: launcher}.withArgs(makeShellArgs("echo started; exit 7", "--grace", "9s")...)
			runInit(t, config).assertExitCode(7).assertStdout("started\n")
		}
	})
}

func TestUnverifiedGoReleaseGivesDefaultBuild(t *testing.T) {
	t.Parallel()
	root, path := testutil.FindRepositoryRoot(), filepath.Join(makeSharedTempDir(t), "usher")
	allocatorPath := filepath.Join(root, "internal", "entry", "allocator.go")
	source := regexp.MustCompile(`(?m)^//go:build .*`).ReplaceAllString(readFile(t, allocatorPath), "//go:build release && !go1.1")
	command := exec.Command("packaging/build.sh", path)
	command.Dir, command.Env = root, append(os.Environ(), "GOFLAGS="+makeOverlayFlag(t, allocatorPath, source))
	output, err := command.CombinedOutput()
	if expected := "making the default build"; err != nil || !strings.Contains(string(output), expected) {
		t.Fatalf("build.sh returned %v, expected success and %q in:\n%s", err, expected, output)
	}
	runInit(t, runConfig{name: path}.withArgs(makeShellArgs("exit 7", "--grace", "9s")...)).assertExitCode(7)
}

// build.sh checks the release build only, and the default build has files of its own.
func TestDefaultBuildIsRuntimeFree(t *testing.T) {
	t.Parallel()
	requireNoError(t, testutil.RunBuild(nil, "go", "run", "./packaging/check", runtime.GOARCH))
}
