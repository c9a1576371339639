package test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"example.com/usher/test/testutil"
)

// assertForwardsAndReaps requires that an usher whose command is "probe orphans app" forwards a signal, reaps and shuts down.
func assertForwardsAndReaps(r *initProcess) *initProcess {
	r.t.Helper()
	r.waitForEvents("app ready").sendSignal(syscall.SIGUSR1).waitForEvents("app spawned")
	return r.waitUntil("only the command remains", func() bool { return len(testutil.ListChildren(r.getPID())) == 1 }).terminateAndWait().assertExitCode(0)
}

// assertCoreBehavior checks forwarding, reaping and the kill deadline under config.
func assertCoreBehavior(t *testing.T, config runConfig, options ...string) {
	t.Helper()
	assertForwardsAndReaps(startInit(t, config.withArgs(append(options, getProbePath(), "orphans", "app", "count=20")...)))
	assertKillTime(startInit(t, config.withArgs(append(options, "--grace", "1", getProbePath(), "app", "app", "ignore-term")...)).waitForEvents("app ready"), time.Second)
}

func TestShutdownAtPIDLimit(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		config.launcher = createCgroup(t, "pids", "40")
		r := startInit(t, config.withArgs(makeShellArgs(`probe app app daemon drain-ms=0; exec nice -n 19 probe fork-loop forker`, "--grace", "3", "--pre-stop", "true")...))
		r.waitForEvents("app ready", "forker fork failed").sendSignal(syscall.SIGUSR1).sendSignal(syscall.SIGWINCH)
		assertKillTime(r, 3*time.Second).assertEvents("forker fork failed", "app terminating 15, app done").assertStderrContains("sending SIGKILL to .*probe")
	})
}

func TestReforkingProcessIsKilled(t *testing.T) {
	runCases(t, map[string]string{"in the group": "", "in a session": "setsid"}, func(t *testing.T, placement string) {
		for _, config := range pidModes {
			config.launcher = createCgroup(t, "pids", "300")
			r := startInit(t, config.withArgs(makeShellArgs(`probe refork reforker `+placement+`; exec probe app app`, "--grace", "1")...)).waitForEvents("app ready", "reforker ready")
			assertKillTime(r, time.Second).assertEvents("app terminating 15, app done").assertStderrContains("sending SIGKILL")
		}
	})
}

func TestShutdownAtMemoryLimit(t *testing.T) {
	t.Parallel()
	config := runConfig{launcher: createCgroup(t, "memory", "32M")}
	const allocator = `echo 1000 >/proc/self/oom_score_adj; exec probe allocate allocator`
	runInit(t, config.withArgs(makeShellArgs(allocator)...)).assertExitCode(137).assertStderr("terminated by SIGKILL.*memory")

	r := startInit(t, config.withArgs(makeShellArgs(`trap '' TERM; probe app app & while :; do sh -c '`+allocator+`'; echo allocator killed >&3; done 2>&-`, "--grace", "1")...))
	assertKillTime(r.waitForEvents("app ready", "allocator killed").sendSignal(syscall.SIGWINCH).waitForEvents("app received 28"), time.Second)
}

func TestLowResourceLimits(t *testing.T) {
	runCases(t, map[string]string{"address space": "--as=16000000", "descriptors": "--nofile=3", "stack": "--stack=131072"}, func(t *testing.T, limit string) {
		for _, options := range withAndWithoutOptions {
			config := runConfig{launcher: []string{"prlimit", limit}, args: append(options, splitArgs("probe orphans app count=200")...)}
			assertForwardsAndReaps(startInit(t, config)).assertStderr()
		}
	})
}

func TestTwoPIDsSuffice(t *testing.T) {
	runCases(t, withAndWithoutOptions, func(t *testing.T, options []string) {
		config := runConfig{launcher: createCgroup(t, "pids", "2"), args: append(options, splitArgs("probe app app")...)}
		startInit(t, config).waitForEvents("app ready").terminateAndWait().assertExitCode(0).assertStderr()
		config.launcher = createCgroup(t, "pids", "1")
		runInit(t, config).assertExitCode(125).assertStderr("cannot start")
	})
}

func TestLimitsLoweredAfterStart(t *testing.T) {
	runCases(t, map[string]int{"descriptors": unix.RLIMIT_NOFILE, "address space": unix.RLIMIT_AS}, func(t *testing.T, resource int) {
		r := startInit(t, runConfig{args: makeShellArgs(`probe app helper daemon ignore-term; probe app app; true`, "--grace", "1")}).waitForEvents("app ready", "helper ready")
		requireNoError(t, unix.Prlimit(r.getPID(), resource, &unix.Rlimit{Cur: 3, Max: 3}, nil))
		assertKillTime(r, time.Second).assertEvents("app terminating 15, app done").assertStderrContains("SIGKILL")
	})
}

func TestEmptyAndReadOnlyRoot(t *testing.T) {
	t.Parallel()
	requireBuild(t, releaseBuild)
	root := makeSharedTempDir(t)
	for _, program := range []string{releaseBuild.getPath("usher"), getProbePath()} {
		requireNoError(t, os.MkdirAll(filepath.Dir(root+program), 0o755))
		requireNoError(t, os.Link(program, root+program))
	}
	for _, streams := range []string{"", "<&- >&- 2>&-"} {
		assertCoreBehavior(t, runConfig{launcher: []string{"sh", "-c", `mount --bind -o ro "$0" "$0" && exec chroot "$0" "$@" ` + streams, root}}, "-v")
	}
}

func TestClosedStreams(t *testing.T) {
	runCases(t, map[string]string{"stdin": "<&-", "stdout": ">&-", "stderr": "2>&-", "all": "<&- >&- 2>&-"}, func(t *testing.T, redirections string) {
		assertCoreBehavior(t, runConfig{launcher: []string{"sh", "-c", `exec "$0" "$@" ` + redirections}}, "-v")
	})
}

// fillBuffer writes to a file until it would block, and leaves it blocking.
func fillBuffer(t *testing.T, file *os.File) *os.File {
	t.Helper()
	fd := int(file.Fd())
	requireNoError(t, unix.SetNonblock(fd, true))
	for err := error(nil); err == nil; {
		_, err = unix.Write(fd, make([]byte, 512))
	}
	requireNoError(t, unix.SetNonblock(fd, false))
	return file
}

func TestUnwritableStderrDoesNotBlock(t *testing.T) {
	pipe := func(t *testing.T) (from, to *os.File) {
		from, to, err := os.Pipe()
		requireNoError(t, err)
		return from, to
	}
	runCases(t, map[string]func(t *testing.T) (other, stderr *os.File){
		"full pipe": func(t *testing.T) (other, stderr *os.File) {
			from, to := pipe(t)
			return from, fillBuffer(t, to)
		},
		"closed pipe": func(t *testing.T) (other, stderr *os.File) {
			from, to := pipe(t)
			requireNoError(t, from.Close())
			return from, to
		},
		"full socket": func(t *testing.T) (other, stderr *os.File) {
			ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
			requireNoError(t, err)
			return os.NewFile(uintptr(ends[0]), "other"), fillBuffer(t, os.NewFile(uintptr(ends[1]), "stderr"))
		},
		"stopped terminal": func(t *testing.T) (other, stderr *os.File) {
			master, terminal, err := pty.Open()
			requireNoError(t, err)
			requireNoError(t, unix.IoctlSetInt(int(terminal.Fd()), unix.TCXONC, unix.TCOOFF))
			return master, terminal
		},
	}, func(t *testing.T, open func(t *testing.T) (other, stderr *os.File)) {
		other, stderr := open(t)
		defer other.Close()
		defer stderr.Close()
		for _, launcher := range [][]string{nil, withoutProc} {
			config := runConfig{stderr: stderr, launcher: launcher}
			assertCoreBehavior(t, config, "-v")
			r := startInit(t, config.withArgs(splitArgs("-v probe record app exit-on=28")...)).waitForEvents("app ready")
			r.sendSignal(syscall.SIGHUP).waitForEvents("app received 1").sendSignal(syscall.SIGWINCH).waitForExit().assertEvents("app received 1, app received 28")
			runInit(t, config.withArgs("absent")).assertExitCode(127)
		}
	})
}

func TestInheritedIgnoredSIGCHLD(t *testing.T) {
	runCases(t, bothBuilds, func(t *testing.T, b build) {
		config := runConfig{build: b, launcher: splitArgs("env --ignore-signal=CHLD")}
		runInit(t, config.withArgs(makeShellArgs(`exit 7`)...)).assertExitCode(7)
		runInit(t, config.withArgs(makeShellArgs(`exit 7`, "-v")...)).assertExitCode(7)
	})
}

func TestInheritedPendingSIGTERM(t *testing.T) {
	runCases(t, withAndWithoutOptions, func(t *testing.T, options []string) {
		config := runConfig{launcher: []string{"env", "--block-signal=TERM", "bash", "-c", `kill $$; exec "$0" "$@"`}}
		runInit(t, config.withArgs(append(options, splitArgs("probe app app")...)...)).assertExitCode(0).assertEvents("app terminating 15, app done")
	})
}

func TestSIGTERMDuringStartIsDelivered(t *testing.T) {
	startPaths := maps.Clone(withAndWithoutOptions)
	startPaths["nested"] = []string{releaseBuild.getPath("usher"), "--"}
	runCases(t, startPaths, func(t *testing.T, options []string) {
		for i := range 50 {
			r := startInit(t, runConfig{args: append(options, "sleep", "999"), hostProc: true})
			// Every signal is blocked from the first system call until usher sleeps in its loop.
			for !strings.HasPrefix(testutil.ReadProcField(r.getPID(), "status", "SigBlk"), "ff") && len(testutil.ListChildren(r.getPID())) == 0 {
				continue
			}
			time.Sleep(time.Duration(i) * 30 * time.Microsecond)
			r.terminateAndWait().assertExitCode(143).assertStderr()
		}
	})
}

func TestFloodDoesNotDelayDeadline(t *testing.T) {
	runCases(t, map[string]string{
		"a low signal": "flood load pid=1 signal=1", "real-time signals": "flood load pid=1 signal=40",
		"CHLD": "flood load pid=1 signal=17", "orphans": "orphans load continuous",
	}, func(t *testing.T, generator string) {
		// The application is outside the group, so the flood does not reach it.
		script := `setsid sh -c 'probe app app &'; trap '' HUP 40; probe ` + generator + ` setsid & exec sleep 999`
		// All of a user's processes share one queue, which other tests need too.
		config := runConfig{launcher: splitArgs("prlimit --sigpending=1000"), args: makeShellArgs(script, "--grace", "1")}
		r := startInit(t, config).waitForEvents("app ready", "load ready")
		r.findProcess("sleep")
		assertKillTime(r, time.Second).assertEvents("app terminating 15, app done")
	})
}

func TestGoRuntimeVariablesDoNotAffectUsher(t *testing.T) {
	runCases(t, map[string][2]string{
		"bad limit": {"GOMEMLIMIT", "512M"}, "tracing": {"GODEBUG", "inittrace=1"}, "many processors": {"GOMAXPROCS", "10000"},
	}, func(t *testing.T, variable [2]string) {
		name, value := variable[0], variable[1]
		config := runConfig{env: []string{name + "=" + value}}
		runInit(t, config.withArgs("--grace", "9", "printenv", name)).assertExitCode(0).assertStdout(value + "\n").assertStderr()
		assertCoreBehavior(t, config)
	})
}

func TestArgumentsAndEnvironmentNearKernelLimit(t *testing.T) {
	runCases(t, bothBuilds, func(t *testing.T, b build) {
		// An 8 MiB stack allows 2 MiB, pointers included.
		config := runConfig{build: b, args: makeShellArgs(`echo $# ${#BIG0}`, "--grace", "9")}
		for i := range 8 {
			config.env = append(config.env, fmt.Sprintf("BIG%d=%s", i, strings.Repeat("x", 130_000)))
		}
		config.args = append(config.args, slices.Repeat([]string{"a"}, 100_001)...)
		runInit(t, config).assertExitCode(0).assertStdout("100000 130000\n").assertStderr()
	})
}
