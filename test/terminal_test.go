package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"example.com/usher/test/testutil"
)

const ctrlC, ctrlZ = "\x03", "\x1a"

// ptySession is a pseudo-terminal whose master side the test controls.
type ptySession struct {
	*initProcess
	ptyMaster *os.File
	ptyOutput *outputBuffer
	offset    int // of the first byte in ptyOutput that no pattern has matched
}

func startOnTerminal(t *testing.T, config runConfig) *ptySession {
	t.Helper()
	master, terminal, err := pty.Open()
	requireNoError(t, err)
	defer terminal.Close()
	requireNoError(t, pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 200}))
	config.terminal, config.env = terminal, append(config.env, "TERM=dumb", "PS1=prompt> ", "HISTFILE=")
	c := &ptySession{initProcess: startInit(t, config), ptyMaster: master, ptyOutput: captureOutput(master)}
	c.stdout = c.ptyOutput
	return c
}

// startInteractiveShell starts an interactive bash that has usher in its PATH.
func startInteractiveShell(t *testing.T, b build) *ptySession {
	t.Helper()
	requireBuild(t, b)
	path := "PATH=" + b.getPath("") + ":" + filepath.Dir(getProbePath()) + ":" + systemPath
	return startOnTerminal(t, runConfig{name: requirePrograms(t, "bash"), args: splitArgs("--norc -i"), env: []string{path}}).waitForPattern("prompt> ")
}

func (c *ptySession) sendKeys(keys string) *ptySession {
	c.t.Helper()
	_, err := c.ptyMaster.WriteString(keys)
	requireNoError(c.t, err)
	return c
}

func (c *ptySession) sendLine(line string) *ptySession { return c.sendKeys(line + "\n") }

// waitForPattern waits for output that matches pattern, after the previous match.
func (c *ptySession) waitForPattern(pattern string) *ptySession {
	c.t.Helper()
	c.waitUntil("the terminal output matches "+pattern, func() bool {
		match := regexp.MustCompile(pattern).FindStringIndex(c.ptyOutput.String()[c.offset:])
		if match != nil {
			c.offset += match[1]
		}
		return match != nil
	})
	return c
}

// waitForForeground waits until a program of that name sleeps in the foreground.
func (c *ptySession) waitForForeground(name string) *ptySession {
	c.t.Helper()
	pid := c.findProcess(name)
	c.waitUntil(name+" is in the foreground", func() bool { return c.getForegroundGroup() == getPGID(pid) && getState(pid) == "S" })
	return c
}

func (c *ptySession) getForegroundGroup() int {
	group, _ := unix.IoctlGetInt(int(c.ptyMaster.Fd()), unix.TIOCGPGRP)
	return group
}

func getPGID(pid int) int {
	group, _ := unix.Getpgid(pid)
	return group
}

func TestShellInContainerHasJobControl(t *testing.T) {
	runCases(t, bothBuilds, func(t *testing.T, b build) {
		c := startOnTerminal(t, runConfig{build: b, args: []string{requirePrograms(t, "bash"), "--norc", "-i"}}).waitForPattern("prompt> ")
		c.sendLine("sleep 999").waitForForeground("sleep").sendKeys(ctrlZ).waitForPattern(`Stopped +sleep`)
		c.sendLine("fg").waitForForeground("sleep").sendKeys(ctrlC).waitForPattern("prompt> ").sendLine("echo status $?").waitForPattern("status 130")
		requireNoError(t, pty.Setsize(c.ptyMaster, &pty.Winsize{Rows: 31, Cols: 97}))
		c.sendLine("stty size").waitForPattern("31 97").sendLine("exit 7").waitForExit().assertExitCode(7)
		if output := c.ptyOutput.String(); strings.Contains(output, "job control") || strings.Contains(output, "usher: ") {
			c.failTest("expected no warning")
		}
	})
}

func TestCtrlCReachesApplicationOnce(t *testing.T) {
	runCases(t, map[string]string{"direct": `exec probe app app`, "behind a wrapper": `probe app app; true`}, func(t *testing.T, script string) {
		c := startOnTerminal(t, runConfig{args: makeShellArgs(script)})
		c.waitForEvents("app ready")
		c.sendKeys(ctrlC).waitForExit().assertEvents("app terminating 2, app done")
	})
}

func TestCtrlCEndsCallingShellLoop(t *testing.T) {
	runCases(t, map[string]string{"direct": "sleep 999", "behind a wrapper": "sh -c 'sleep 999; true'"}, func(t *testing.T, command string) {
		c := startInteractiveShell(t, releaseBuild).sendLine("for i in 1 2; do usher " + command + "; done").waitForForeground("sleep")
		c.sendKeys(ctrlC).waitForPattern("prompt> ").sendLine("echo iteration $i, status $?").waitForPattern("iteration 1, status 130")
	})
}

func TestCtrlCAsPID1ExitsWith130(t *testing.T) {
	t.Parallel()
	startOnTerminal(t, runConfig{args: splitArgs("sleep 999")}).waitForForeground("sleep").sendKeys(ctrlC).waitForExit().assertExitCode(130)
}

func TestResizeReachesApplication(t *testing.T) {
	t.Parallel()
	c := startOnTerminal(t, runConfig{args: splitArgs("probe app app")})
	c.waitForEvents("app ready")
	requireNoError(t, pty.Setsize(c.ptyMaster, &pty.Winsize{Rows: 31, Cols: 97}))
	c.waitForEvents("app received 28").terminateAndWait().assertEvents("app received 28, app terminating 15, app done")
}

func TestCtrlZDoesNotSuspendContainer(t *testing.T) {
	runCases(t, map[string]runConfig{
		"usher": {args: splitArgs("sed s/^/got:/")}, "wrapper": {args: makeShellArgs(`sed s/^/got:/; true`)},
		"tini": {name: "tini", args: splitArgs("sed s/^/got:/")}, "in a pipeline": {args: makeShellArgs(`sed -u s/^/got:/ | cat`)},
	}, func(t *testing.T, config runConfig) {
		c := startOnTerminal(t, config).waitForForeground("sed")
		c.sendKeys(ctrlZ).waitForPattern(`\^Z`).sendLine("one").waitForPattern("got:one").sendKeys(ctrlZ).waitForPattern(`\^Z`).sendLine("two").waitForPattern("got:two")
	})
}

func TestCtrlZDoesNotSuspendSuccessorProcess(t *testing.T) {
	t.Parallel()
	// SIGHUP terminates bash because of its EXIT trap, and the probe survives it.
	script := `trap : EXIT; probe app app & sed s/^/got:/; true`
	c := startOnTerminal(t, runConfig{args: []string{"bash", "-c", script}}).waitForForeground("sed")
	c.waitForEvents("app ready").sendSignal(syscall.SIGHUP).waitForChildCount(2)
	c.sendKeys(ctrlZ).waitForPattern(`\^Z`).sendLine("one").waitForPattern("got:one")
}

func TestTerminalSignalsUnderWaitAll(t *testing.T) {
	t.Parallel()
	c := startInteractiveShell(t, releaseBuild).sendLine(`usher --wait-all sh -c 'sleep 998 & sleep 999 & probe app app &'`)
	c.waitForEvents("app ready")
	c.waitForForeground("usher").sendKeys(ctrlZ).waitForPattern(`Stopped +usher`).waitForState(c.findProcess("sleep"), "T")
	c.sendLine("fg").waitForState(c.findProcess("sleep"), "S")
	c.waitForForeground("usher").sendKeys(ctrlC).waitForPattern("prompt> ").waitForEvents("app terminating 15", "app done")
}

func TestJobControlFromShell(t *testing.T) {
	runCases(t, bothBuilds, func(t *testing.T, b build) {
		c := startInteractiveShell(t, b).sendLine("usher sed s/^/got:/").waitForForeground("sed").sendKeys(ctrlZ).waitForPattern(`Stopped +usher`)
		c.waitForState(c.findProcess("usher"), "T").waitForState(c.findProcess("sed"), "T")
		c.sendLine("fg").waitForForeground("sed").sendLine("one").waitForPattern("got:one").sendKeys(ctrlC).waitForPattern("prompt> ")

		c.sendLine("usher sleep 999").waitForForeground("sleep").sendKeys(ctrlZ).waitForPattern(`Stopped +usher`).sendLine("bg").waitForPattern(`999 &`)
		c.waitForState(c.findProcess("sleep"), "S")
		c.sendLine("echo $((6*7))").waitForPattern("42")
		// For a job that is running, fg sends no SIGCONT. usher then forwards the terminal's signals.
		c.sendLine("fg").waitForForeground("usher").sendKeys(ctrlZ).waitForPattern(`Stopped +usher`).waitForState(c.findProcess("sleep"), "T")
		c.sendLine("fg").waitForForeground("sleep").sendKeys(ctrlC).waitForPattern("prompt> ")
		c.sendLine("echo status $?").waitForPattern("status 130")
	})
}

func TestPagerStaysInForeground(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "less")
	c := startInteractiveShell(t, releaseBuild).sendLine(`usher sh -c 'seq 100; exec sleep 999' | less -d`).waitForPattern(`\b23\r\n`).waitForForeground("less")
	c.sendKeys(" ").waitForPattern(`\b46\r\n`).sendKeys("q")
	c.waitUntil("the pager has exited", func() bool { return !slices.Contains(c.getChildNames(), "less") })
	c.sendKeys(ctrlC).waitForPattern("prompt> ")
	if strings.Contains(c.ptyOutput.String(), "Stopped") {
		c.failTest("the pager was stopped")
	}
}

func TestBackgroundUsherKeepsForegroundGroup(t *testing.T) {
	t.Parallel()
	c := startInteractiveShell(t, releaseBuild).sendLine("usher sleep 999 &")
	c.waitForState(c.findProcess("sleep"), "S")
	if c.getForegroundGroup() != c.getPID() {
		c.failTest("the shell is no longer in the foreground")
	}
	c.sendLine("usher sed s/^/got:/ &").waitForState(c.findProcess("sed"), "T")
	c.waitUntil("its usher stops too", func() bool {
		return slices.ContainsFunc(testutil.ListChildren(c.getPID()), func(pid int) bool { return getState(pid) == "T" })
	})
	c.sendLine("fg %2").waitForForeground("sed").sendLine("one").waitForPattern("got:one")
}

func TestPromptInPipelineGetsForeground(t *testing.T) {
	runCases(t, map[string]string{"stdin": "", "/dev/tty": "</dev/tty"}, func(t *testing.T, redirection string) {
		line := `usher sh -c 'exec sed s/^/got:/\;q ` + redirection + `' | tee /dev/null`
		if redirection != "" {
			line = "true | " + line
		}
		startInteractiveShell(t, releaseBuild).sendLine(line).waitForForeground("sed").sendLine("yes").waitForPattern("got:yes").waitForPattern("prompt> ")
	})
}

func TestForegroundAndTermiosAreRestored(t *testing.T) {
	runCases(t, map[string][2]string{"killed": {"kill -9 $$", " echo "}, "exited": {"exit", " -echo "}}, func(t *testing.T, c [2]string) {
		// A script has no job control, so it cannot restore the foreground process group itself.
		script := `"$0" -q sh -c 'stty -echo; ` + c[0] + `'; stty -a; read -r line; echo "got:$line"`
		config := runConfig{launcher: []string{"sh", "-c", script}}
		startOnTerminal(t, config).waitForPattern(c[1]).sendLine("one").waitForPattern("got:one")
	})
}
