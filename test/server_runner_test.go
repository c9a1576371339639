//go:build slow

package test

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// defaultWorkDuration outlasts a wrapper probe, so a misdirected signal finds the work in flight.
	defaultWorkDuration = time.Second
	// responseTimeout is shorter than the escalation delay, which therefore rescues no case.
	responseTimeout = 20 * time.Second
)

var (
	errWorkLost = errors.New("work lost")
	errNoEffect = errors.New("signal had no effect")
)

// A serverCase is a signal sent to the init of a server with work in flight.
type serverCase struct {
	server       server
	script       string         // see launchScripts
	signal       syscall.Signal // default: the server's shutdown signal
	workDuration time.Duration  // counted from the signal; default: defaultWorkDuration
	init         runConfig      // args holds only the init's options
}

// listServerCases returns a case for each signal of each server.
func listServerCases(script string, init runConfig) (shutdowns, reloads map[string]serverCase) {
	shutdowns, reloads = map[string]serverCase{}, map[string]serverCase{}
	for name, s := range servers {
		shutdowns[name] = serverCase{server: s, script: script, init: init}
		for signal := range s.reloadMessages {
			reloads[name+" on "+unix.SignalName(signal)] = serverCase{server: s, script: script, init: init, signal: signal}
		}
	}
	return shutdowns, reloads
}

// serverRun is a serverCase in progress.
type serverRun struct {
	*initProcess
	serverCase
	t                 *testing.T
	directory         string
	port, backendPort string
	env               []string
}

// prepareServer creates the server's directory and starts what it depends on.
func prepareServer(t *testing.T, c serverCase) *serverRun {
	t.Helper()
	requireBuild(t, releaseBuild)
	requirePrograms(t, slices.Concat(splitArgs(c.server.command)[:1], c.server.programs)...)
	r := &serverRun{serverCase: c, t: t, port: findFreePort(t), backendPort: findFreePort(t)}

	fixtures := files{"start.sh": strings.ReplaceAll(c.script, "COMMAND", c.server.command)}
	portReplacer := strings.NewReplacer("${PORT}", r.port, "${BACKEND_PORT}", r.backendPort)
	paths, err := filepath.Glob("testdata/servers/*")
	requireNoError(t, err)
	for _, path := range paths {
		fixtures[filepath.Base(path)] = portReplacer.Replace(readFile(t, path))
	}
	r.directory = fixtures.write(t)
	r.env = append([]string{
		"PORT=" + r.port, "HOME=" + r.directory, "TMPDIR=" + r.directory, "PYTHONUNBUFFERED=1",
		"PATH=" + strings.Join([]string{buildDirectory, systemPath, os.Getenv("PATH")}, ":"),
	}, c.server.env...)
	if c.server.setUp != nil {
		c.server.setUp(r)
	}
	return r
}

// getCommand returns the arguments that start the server in the case's launch form.
func (r *serverRun) getCommand() []string {
	if r.script != "" {
		return []string{"./start.sh"}
	}
	return splitArgs(strings.NewReplacer("$PORT", r.port, "$PWD", r.directory).Replace(r.server.command))
}

// startProcess runs an init in the server's directory and environment.
func (r *serverRun) startProcess(config runConfig) *initProcess {
	r.t.Helper()
	config.dir, config.env = r.directory, slices.Concat(r.env, config.env)
	return startInit(r.t, config)
}

// startCommand starts the server under the case's init, followed by options.
func (r *serverRun) startCommand(options ...string) *serverRun {
	r.t.Helper()
	r.initProcess = r.startProcess(r.init.withArgs(slices.Concat(r.init.args, options, []string{"--"}, r.getCommand())...))
	return r
}

// startServer returns once the server is ready.
func startServer(t *testing.T, c serverCase) *serverRun {
	t.Helper()
	r := prepareServer(t, c).startCommand()
	r.waitForMessage(c.server.readyMessage, waitTimeout)
	r.assertOutputContains(c.server.readyMessage)
	return r
}

func (r *serverRun) getOutput() string { return r.stdout.String() + r.stderr.String() }

// waitForMessage reports whether the output contains message before it is closed or timeout expires.
func (r *serverRun) waitForMessage(message string, timeout time.Duration) bool {
	deadline := time.Now().Add(timeout)
	pollUntil(func() bool {
		return strings.Contains(r.getOutput(), message) || isClosed(r.stdout.closed) && isClosed(r.stderr.closed) || time.Now().After(deadline)
	})
	return strings.Contains(r.getOutput(), message)
}

// exitsWithin reports whether the init exits before timeout expires.
func (r *serverRun) exitsWithin(timeout time.Duration) bool {
	select {
	case <-r.exited:
		return true
	case <-time.After(timeout):
		return false
	}
}

// checkWork calls interrupt while work is in flight, and then compares the work's result with its input.
func (r *serverRun) checkWork(interrupt func()) error {
	input := rand.Text()
	finishWork := r.server.startWork(r, input)
	interrupt()
	if result := finishWork(); !strings.Contains(result, input) {
		return fmt.Errorf("%w: result %.200q, expected %q", errWorkLost, result, input)
	}
	return nil
}

// signalWhenIdle waits until no descendant is running, since one that is starting may have no handlers yet.
func (r *serverRun) signalWhenIdle(signal syscall.Signal) {
	r.t.Helper()
	isRunning := func(pid int) bool { return strings.ContainsAny(getState(pid), "RD") }
	r.waitUntil("no descendant is running", func() bool {
		return !slices.ContainsFunc(listDescendants(r.cmd.Process.Pid), isRunning)
	}).sendSignal(signal)
}

func (r *serverRun) checkWorkAfterSignal(signal syscall.Signal) error {
	return r.checkWork(func() {
		r.signalWhenIdle(signal)
		r.exitsWithin(cmp.Or(r.workDuration, defaultWorkDuration))
	})
}

func (s server) getShutdownSignal() syscall.Signal { return cmp.Or(s.shutdownSignal, syscall.SIGTERM) }

// checkShutdown requires that the work completes and the init exits.
func (r *serverRun) checkShutdown() error {
	if err := r.checkWorkAfterSignal(cmp.Or(r.signal, r.server.getShutdownSignal())); err != nil {
		return err
	}
	if !r.exitsWithin(responseTimeout) {
		return fmt.Errorf("%w: still running %v after the work completed", errNoEffect, responseTimeout)
	}
	return nil
}

// checkReload requires that the work completes, and that the server logs the signal and accepts new work.
func (r *serverRun) checkReload() error {
	if err := r.checkWorkAfterSignal(r.signal); err != nil {
		return err
	}
	message := r.server.reloadMessages[r.signal]
	isLogged := r.waitForMessage(message, responseTimeout)
	if isClosed(r.exited) {
		return fmt.Errorf("%w: exit status %d after a reload", errWorkLost, r.exitCode)
	}
	if !isLogged {
		return fmt.Errorf("%w: the output lacks %q", errNoEffect, message)
	}
	return r.checkWork(func() {})
}

// requireSuccess fails the test with err, the process tree and the output, unless err is nil.
func (r *serverRun) requireSuccess(err error) {
	r.t.Helper()
	if err != nil {
		r.failTest("%v\nprocesses:\n%s", err, r.formatProcessTree())
	}
}

func (r *serverRun) formatProcessTree() string {
	var tree strings.Builder
	for _, pid := range listDescendants(r.cmd.Process.Pid) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		fmt.Fprintf(&tree, "%.50s\n", stat)
	}
	return tree.String()
}

func (r *serverRun) assertOutputContains(message string) {
	r.t.Helper()
	if !strings.Contains(r.getOutput(), message) {
		r.failTest("the output lacks %q", message)
	}
}

// assertGracefulExit requires the server's last message, no error from usher, and the status 0 or 128 + signal.
func (r *serverRun) assertGracefulExit(signal syscall.Signal) {
	r.t.Helper()
	r.waitForExit().assertEvents()
	for line := range strings.Lines(r.stderr.String()) {
		// The progress line depends on how long the server itself takes.
		if strings.HasPrefix(line, "usher: ") && !strings.Contains(line, "still waiting after") {
			r.failTest("unexpected message %q", line)
		}
	}
	r.assertOutputContains(r.server.exitMessage)
	if r.exitCode != 0 {
		r.assertExitCode(128 + int(signal))
	}
}

func assertShutdownKeepsWork(t *testing.T, c serverCase) {
	r := startServer(t, c)
	r.requireSuccess(r.checkShutdown())
	r.assertGracefulExit(cmp.Or(c.signal, c.server.getShutdownSignal()))
}

func assertReloadKeepsWork(t *testing.T, c serverCase) {
	r := startServer(t, c)
	r.requireSuccess(r.checkReload())
	r.signalWhenIdle(c.server.getShutdownSignal())
	if !r.exitsWithin(responseTimeout) {
		r.requireSuccess(errors.New("still running after the shutdown signal that followed the reload"))
	}
	r.assertGracefulExit(c.server.getShutdownSignal())
}
