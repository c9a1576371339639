package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/usher/test/testutil"
)

func TestCommandInheritsProcessState(t *testing.T) {
	launcher := []string{"sh", "-c", `umask 027; ulimit -Sn 99; ulimit -Sc 7; exec <&- 7</dev/null
		exec env --block-signal=USR1,RTMIN+2 --ignore-signal=HUP,PIPE,CHLD "$0" "$@"`}
	runCases(t, withAndWithoutOptions, func(t *testing.T, options []string) {
		for _, command := range [][]string{
			{"grep", "-E", "^(Sig(Blk|Ign|Pnd)|ShdPnd|Umask|Cpus_allowed|Uid|Gid)", "/proc/self/status"},
			splitArgs("cat /proc/self/limits"), splitArgs("ls /proc/self/fd"), splitArgs("readlink /proc/self/cwd"),
			{"printf", "[%s]", "", " ", "--", "-v", "a\nb", "$HOME", "\xff"},
		} {
			direct := runInit(t, runConfig{launcher: launcher, name: requirePrograms(t, "env"), args: command}).assertExitCode(0)
			runInit(t, runConfig{launcher: launcher, args: append(options, command...)}).assertExitCode(0).assertStdout(direct.stdout.String()).assertStderr()
		}
	})
}

func TestDefaultBuildPreservesDescriptorLimit(t *testing.T) {
	t.Parallel()
	s := runConfig{build: defaultBuild, launcher: splitArgs("prlimit --nofile=99:999")}
	runInit(t, s.withArgs(makeShellArgs(`ulimit -Sn; ulimit -Hn`)...)).assertExitCode(0).assertStdout("99\n999\n")
}

func TestEnvironmentOrderAndDuplicatesArePreserved(t *testing.T) {
	runCases(t, bothBuilds, func(t *testing.T, b build) {
		requireBuilds(t)
		for _, setting := range []string{"B=2", "USHER_GRACE=9"} {
			env := []string{"Z=1", "A=first", "GOMAXPROCS=3", setting, "A=second", "no equals sign", "EMPTY="}
			reader, writer, err := os.Pipe()
			requireNoError(t, err)
			// Package exec would remove the duplicate.
			process, err := os.StartProcess(b.getPath("usher"), []string{"usher", requirePrograms(t, "env")},
				&os.ProcAttr{Env: env, Files: []*os.File{nil, writer, writer}, Sys: testutil.NewNamespaceAttr()})
			requireNoError(t, err)
			requireNoError(t, writer.Close())
			output := captureOutput(reader)
			_, err = process.Wait()
			requireNoError(t, err)
			if <-output.closed; output.String() != strings.Join(env, "\n")+"\n" {
				t.Errorf("got %q, expected %q", output, env)
			}
		}
	})
}

func TestCommandIsProcessGroupLeader(t *testing.T) {
	runCases(t, buildAndPIDModes, func(t *testing.T, s runConfig) {
		runInit(t, s.withArgs(makeShellArgs(`read -r pid _ _ _ group session _ </proc/$$/stat; echo $((pid == group)) $session`)...)).assertStdout("1 1\n")
	})
}

func TestListenPIDIsRewritten(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, s runConfig) {
		s.launcher = []string{"sh", "-c", `LISTEN_PID=$$ exec "$0" "$@"`}
		runInit(t, s.withArgs(makeShellArgs(`test "$LISTEN_PID" = $$`)...)).assertExitCode(0)
		s.launcher, s.env = nil, []string{"LISTEN_PID=777"}
		runInit(t, s.withArgs(makeShellArgs(`echo $LISTEN_PID`)...)).assertStdout("777\n")
	})
}

func TestPathSearchMatchesExecvp(t *testing.T) {
	type searchCase struct{ path, name, expected string }
	runCases(t, map[string]searchCase{
		"in order":                {"first:second", "app", "first"},
		"dot":                     {"absent:.", "app", "here"},
		"empty entry":             {"absent::second", "app", "here"},
		"empty PATH":              {"", "app", "here"},
		"not executable is first": {"noexec:second", "app", "second"},
		"a directory is first":    {"nested:second", "app", "second"},
		"a file as an entry":      {"app:second", "app", "second"},
		"no #! line":              {"first", "bare", "first/bare x"},
		"a slash skips PATH":      {"first", "second/app", "second"},
	}, func(t *testing.T, c searchCase) {
		dir := files{
			"app": "#!/bin/sh\necho here", "first/app": "#!/bin/sh\necho first", "second/app": "#!/bin/sh\necho second",
			"noexec/app": "#!/bin/sh\necho noexec", "nested/app/file": "", "first/bare": `echo "$0" "$@"`,
		}.write(t)
		requireNoError(t, os.Chmod(filepath.Join(dir, "noexec/app"), 0o644))
		runInit(t, runConfig{args: []string{c.name, "x"}, env: []string{"PATH=" + c.path}, dir: dir}).assertExitCode(0).assertStdout(c.expected + "\n").assertStderr()
	})
}

func TestDefaultPath(t *testing.T) {
	t.Parallel()
	runInit(t, runConfig{launcher: splitArgs("env -i"), args: splitArgs("echo found")}).assertExitCode(0).assertStdout("found\n")
}

func TestExecFailureIsDiagnosed(t *testing.T) {
	type failureCase struct {
		command string
		status  int
		cause   string
	}
	dynamicBinary := readFile(t, requirePrograms(t, "ls"))
	runCases(t, map[string]failureCase{
		"not in PATH":            {"absent", 127, `"absent": not found in PATH`},
		"no such file":           {"./absent", 127, `"./absent": no such file`},
		"empty":                  {"", 127, `"": no such file`},
		"in working directory":   {"crlf", 127, `write ./crlf`},
		"command line":           {"echo hello world", 127, `whole command line`},
		"command line with path": {"/bin/echo hello", 127, `whole command line`},
		"carriage return":        {"true\r", 127, `"true\\r".*CRLF`},
		"control characters":     {"a\n\x1b[2J", 127, `"a\\n\\x1b\[2J"`},
		"dangling link":          {"./link", 127, `symbolic link`},
		"CRLF":                   {"./crlf", 126, `"./crlf".*CRLF.*"/bin/sh\\r".*convert it to LF`},
		"CR":                     {"./cr", 126, `"./cr".*CR line endings`},
		"no interpreter":         {"./python", 126, `interpreter "/absent/python" does not exist`},
		"broken interpreter":     {"./indirect", 126, `interpreter "./glibc" fails: its ELF loader`},
		"no loader":              {"./glibc", 126, `"./glibc": its ELF loader "/nix.*" does not exist; link it statically`},
		"directory":              {"/usr", 126, `"/usr": it is a directory`},
		"no execute bit":         {"./noexec", 126, `no execute permission; chmod \+x`},
		"foreign":                {"./foreign", 126, `built for another architecture and this machine is \w+`},
		"not a program":          {"./data", 126, `not a Linux executable`},
		"UTF-16":                 {"./utf16", 126, `UTF-16`},
	}, func(t *testing.T, c failureCase) {
		dir := files{
			"cr": "#!/bin/sh\recho ran\r", "crlf": "#!/bin/sh\r\necho ran\r\n", "python": "#! /absent/python -u\n", "indirect": "#!./glibc\n", "noexec": "echo ran",
			"glibc": strings.Replace(dynamicBinary, "/lib", "/nix", 1), "foreign": dynamicBinary[:18] + "\x2b\x2b" + dynamicBinary[20:],
			"data": "MZ\x00\x01", "utf16": "\xff\xfe#\x00!\x00",
		}.write(t)
		requireNoError(t, os.Chmod(filepath.Join(dir, "noexec"), 0o644))
		requireNoError(t, os.Symlink("absent", filepath.Join(dir, "link")))
		runInit(t, runConfig{args: []string{"-q", "--", c.command}, dir: dir}).assertExitCode(c.status).assertStderr(c.cause).assertStdout("")
	})
}

func TestScriptWithByteOrderMarkRunsWithWarning(t *testing.T) {
	t.Parallel()
	r := runInit(t, runConfig{args: splitArgs("./marked"), dir: files{"marked": "\ufeff#!/bin/sh\necho ran\n"}.write(t)})
	r.assertExitCode(0).assertStdout("ran\n").assertStderrContains("byte order mark")
}

func TestDescriptorsAndDirectoryAreReleased(t *testing.T) {
	runCases(t, buildAndPIDModes, func(t *testing.T, s runConfig) {
		s.launcher = []string{"bash", "-c", `exec "$0" "$@" 9</dev/null 200</dev/null`}
		r := startInit(t, s.withArgs(splitArgs("--grace 9 probe app app")...)).waitForEvents("app ready")
		r.waitUntil("usher has only descriptors 0 to 2 and is in /", func() bool {
			open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.getPID()))
			directory, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", r.getPID()))
			return len(open) == 3 && open[2].Name() == "2" && directory == "/"
		})
	})
}

func TestKillingUsherKillsCommand(t *testing.T) {
	runCases(t, map[string][]string{"same user": nil, "another user": {"--user", "1234"}}, func(t *testing.T, options []string) {
		if options != nil {
			requireRoot(t)
		}
		r := startInit(t, runConfig{subreaper: true, args: append(options, splitArgs("probe app app")...)}).waitForEvents("app ready")
		r.sendSignal(syscall.SIGKILL).waitForExit().assertExitCode(137).assertEvents("parent reaped")
	})
}

func TestCRLFInShebangArgumentIsDiagnosed(t *testing.T) {
	runCases(t, map[string]string{"env": "/usr/bin/env bash", "option": "/bin/sh -e", "trailing space": "/bin/sh "}, func(t *testing.T, interpreter string) {
		for name, lineEnding := range map[string]string{"bin/app": "\r", "app": "\r\n"} {
			dir := files{"bin/app": "#!" + interpreter + lineEnding + "echo ran" + lineEnding}.write(t)
			runInit(t, runConfig{args: []string{name}, env: splitArgs("PATH=/usr/bin:bin"), dir: dir}).assertStdout("").assertStderrContains(`"bin/app" has CRLF.*convert it to LF`)
		}
	})
}

func TestWorkingCRLFScriptHasNoWarning(t *testing.T) {
	runCases(t, map[string]string{"perl": "/usr/bin/perl -w", "env -S": "/usr/bin/env -S perl"}, func(t *testing.T, interpreter string) {
		requirePrograms(t, "perl")
		dir := files{"app": "#!" + interpreter + "\r\nprint 'ran';\r\n"}.write(t)
		runInit(t, runConfig{args: splitArgs("./app"), dir: dir}).assertExitCode(0).assertStdout("ran").assertStderr()
	})
}

func TestOnceOnlyVariablesAreRemoved(t *testing.T) {
	runCases(t, bothBuilds, func(t *testing.T, b build) {
		env := splitArgs("USHER_PRE_STOP=true USHER_GRACE=9 USHER_STOP_DELAY=1 USHER_REWRITE=HUP:0 USHER_TIMEOUT=1h USHER_CHECK_SHUTDOWN=0 USHER_READY= USHER_USER= USHER_USERS=1")
		runInit(t, runConfig{build: b, env: env, args: makeShellArgs(`env | grep USHER_ | sort`)}).assertExitCode(0).assertStdout("USHER_GRACE=9\nUSHER_USERS=1\n")
	})
}

func TestNestedUsherAppliesOptionsOnce(t *testing.T) {
	runCases(t, map[string]string{"usher": "usher", "engine init": "docker-init"}, func(t *testing.T, name string) {
		s := runConfig{name: name, env: []string{"USHER_REWRITE=HUP:USR1,USR1:USR2", "USHER_PRE_STOP=echo hook"}}
		r := startInit(t, s.withArgs(makeShellArgs("exec "+releaseBuild.getPath("usher")+" probe app app")...)).waitForEvents("app ready")
		r.sendSignal(syscall.SIGHUP).waitForEvents("app received 10").terminateAndWait().assertExitCode(0)
		r.assertEvents("app received 10, app terminating 15, app done").assertStdout("hook\napp last line\n").assertStderr()
	})
}

func TestGoRun(t *testing.T) {
	t.Parallel()
	if output := runCommand(t, testutil.FindRepositoryRoot(), "go", "run", ".", "--", "echo", "hello"); output != "hello\n" {
		t.Errorf("got %q, expected hello", output)
	}
}
