//go:build slow

package test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/usher/test/testutil"
)

// qemu-user supports neither subreapers nor real-time signals, so neither is tested here.
func TestEveryArchitectureUnderEmulation(t *testing.T) {
	runCases(t, architectures, func(t *testing.T, a architecture) {
		qemu, dir := requirePrograms(t, "qemu-"+a.qemu+"-static", "make"), makeSharedTempDir(t)
		requireNoError(t, testutil.BuildRelease(filepath.Join(dir, string(releaseBuild)), "GOARCH="+a.goarch))
		assertRuntimeAssumptions(t, a.goarch)
		requireNoError(t, testutil.RunBuild([]string{"GOARCH=" + a.goarch, "CGO_ENABLED=0"}, "go", "build", "-buildvcs=false", "-o", filepath.Join(dir, string(defaultBuild)), "."))
		release := runConfig{name: filepath.Join(dir, string(releaseBuild)), launcher: []string{qemu}}
		t.Run("release", func(t *testing.T) { runSmokeTests(t, release) })
		t.Run("default", func(t *testing.T) {
			runSmokeTests(t, runConfig{name: filepath.Join(dir, string(defaultBuild)), launcher: []string{qemu}})
		})
		t.Run("differential", func(t *testing.T) { assertMatchesDefaultBuild(t, release, 100) })
	})
}

func TestRaceBuildFailsWithReason(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "gcc")
	err := testutil.RunBuild([]string{"CGO_ENABLED=1"}, "go", "build", "-race", "-o", os.DevNull, ".")
	if expected := "does not support -race"; err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected an error that contains %q", err, expected)
	}
}

func runSmokeTests(t *testing.T, s runConfig) {
	t.Helper()
	runInit(t, s.withArgs(makeShellArgs(`echo "$0"; exit 7`)...)).assertExitCode(7).assertStdout("sh\n").assertStderr()
	runInit(t, s.withArgs("absent")).assertExitCode(127).assertStderr("not found")
	runInit(t, s.withArgs(splitArgs("--grace soon true")...)).assertExitCode(125).assertStderr(`"soon" for --grace`)
	runInit(t, s.withArgs(splitArgs("--timeout 0.2 -e 124 sleep 99")...)).assertExitCode(0).assertStderr("timed out after 0.2s; still running", `pid \d+`)
	if os.Getuid() == 0 {
		runInit(t, s.withArgs(makeShellArgs(`id -u; id -G`, "--user", "70000:70001")...)).assertExitCode(0).assertStdout("70000\n70001\n")
	}

	r := startInit(t, s.withArgs(splitArgs("-r HUP:USR2 probe record app exit-on=10")...)).waitForEvents("app ready")
	r.sendSignal(syscall.SIGHUP).waitForEvents("app received 12").sendSignal(syscall.SIGWINCH).waitForEvents("app received 28")
	r.sendSignal(syscall.SIGUSR1).waitForExit().assertExitCode(0).assertEvents("app received 12, app received 28, app received 10").assertStderr()

	r = startInit(t, s.withArgs(splitArgs("probe orphans app count=200")...)).waitForEvents("app ready").sendSignal(syscall.SIGUSR1).waitForEvents("app spawned")
	r.waitUntil("only the command remains", func() bool { return len(testutil.ListChildren(r.getPID())) == 1 }).terminateAndWait().assertExitCode(0)

	assertDaemonDrains(t, s)

	r = startInit(t, s.withArgs(splitArgs("--grace 0.5 probe app app ignore-term")...)).waitForEvents("app ready")
	r.terminateAndWait().assertExitCode(137).assertStderr(`SIGKILL to probe \(pid \d+\)`)
}
