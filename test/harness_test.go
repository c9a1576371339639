package test

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/usher/test/testutil"
)

// waitTimeout bounds every wait. It expires only in a failing test.
var waitTimeout = 60 * time.Second

// schedulingTolerance is how late a timer or a process may run on a loaded machine.
const schedulingTolerance = 2 * time.Second

// runConfig describes one run of an init, in a PID namespace of its own.
type runConfig struct {
	args      []string
	env       []string
	build     build    // default: releaseBuild
	name      string   // default: usher; an alias, or the absolute path of another program
	subreaper bool     // run as the child of a PID 1 whose events start with "parent"
	launcher  []string // a command that prepares the process and execs its remaining arguments
	hostProc  bool     // keep the parent namespace's /proc
	dir       string
	stdin     io.Reader
	stderr    *os.File
	terminal  *os.File // all three streams, and the controlling terminal
}

// pidModes are usher as PID 1 and as a subreaper.
var pidModes = map[string]runConfig{"pid1": {}, "subreaper": {subreaper: true}}

// buildAndPIDModes adds the default builds to pidModes.
var buildAndPIDModes = map[string]runConfig{
	"pid1": {}, "subreaper": {subreaper: true},
	"default build pid1": {build: defaultBuild}, "default build subreaper": {build: defaultBuildNoCgo, subreaper: true},
}

// withAndWithoutOptions are the arguments for the two start-up paths of the release build.
var withAndWithoutOptions = map[string][]string{"no options": {"--"}, "with options": {"--grace", "9", "--"}}

func asSubreaper(config runConfig) runConfig {
	config.subreaper = true
	return config
}

func (config runConfig) withArgs(args ...string) runConfig {
	config.args = args
	return config
}

// makeShellArgs returns the options followed by a command that runs script.
func makeShellArgs(script string, options ...string) []string {
	return slices.Concat(options, []string{"--", "sh", "-c", script})
}

func splitArgs(line string) []string { return strings.Fields(line) }

// outputBuffer collects what is written to a pipe or terminal.
type outputBuffer struct {
	lock   sync.Mutex
	text   strings.Builder
	closed chan struct{}
}

func captureOutput(from *os.File) *outputBuffer {
	s := &outputBuffer{closed: make(chan struct{})}
	go func() {
		_, _ = io.Copy(s, from)
		_ = from.Close()
		close(s.closed)
	}()
	return s
}

func (s *outputBuffer) Write(data []byte) (int, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.text.Write(data)
}

func (s *outputBuffer) String() string {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.text.String()
}

// initProcess is an init that has been started.
type initProcess struct {
	t                      testing.TB
	config                 runConfig
	cmd                    *exec.Cmd
	events, stdout, stderr *outputBuffer // events are the lines written to descriptor 3
	exited                 chan struct{}
	exitCode               int
	startTime, exitTime    time.Time
}

func startInit(t testing.TB, config runConfig) *initProcess {
	t.Helper()
	requireBuild(t, cmp.Or(config.build, releaseBuild))
	program := cmp.Or(config.name, "usher")
	if !filepath.IsAbs(program) {
		program = cmp.Or(config.build, releaseBuild).getPath(program)
	}
	command := slices.Concat(config.launcher, []string{program}, config.args)
	if config.subreaper {
		command[0] = requirePrograms(t, command[0])
		command = slices.Concat([]string{getProbePath(), "parent"}, command)
	}
	if !config.hostProc {
		command = testutil.WrapWithProcMount(command...)
	}

	cmd := exec.Command(command[0], command[1:]...)
	path := filepath.Dir(getProbePath()) + ":" + systemPath
	cmd.Env = append([]string{"PATH=" + path, "LC_ALL=C"}, config.env...)
	cmd.Dir, cmd.Stdin, cmd.SysProcAttr = cmp.Or(config.dir, buildDirectory), config.stdin, testutil.NewNamespaceAttr()
	var ends [3]*os.File
	var streams [3]*outputBuffer
	for i := range ends {
		from, to, err := os.Pipe()
		requireNoError(t, err)
		defer to.Close()
		streams[i], ends[i] = captureOutput(from), to
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = ends[0], cmp.Or(config.stderr, ends[1]), ends[2:]
	if config.terminal != nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = config.terminal, config.terminal, config.terminal, true
	}
	startTime := time.Now()
	requireNoError(t, cmd.Start())
	r := monitorCommand(t, cmd)
	r.startTime = startTime
	r.config, r.stdout, r.stderr, r.events = config, streams[0], streams[1], streams[2]
	return r
}

// monitorCommand waits for a started command in the background, and kills it when the test ends.
func monitorCommand(t testing.TB, cmd *exec.Cmd) *initProcess {
	t.Helper()
	r := &initProcess{t: t, cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = r.cmd.Wait()
		r.exitCode, r.exitTime = r.cmd.ProcessState.ExitCode(), time.Now()
		close(r.exited)
	}()
	t.Cleanup(r.killNamespace)
	return r
}

// runInit runs an init that exits without a signal.
func runInit(t testing.TB, config runConfig) *initProcess {
	t.Helper()
	return startInit(t, config).waitForExit()
}

// killNamespace kills the namespace's PID 1, unless it has exited.
func (r *initProcess) killNamespace() {
	_ = r.cmd.Process.Kill()
	<-r.exited
}

func (r *initProcess) failTest(format string, args ...any) {
	r.t.Helper()
	tail := func(s *outputBuffer) string { return s.String()[max(0, len(s.String())-3000):] }
	r.t.Fatalf(format+"\ncommand: %.1000q\nevents:\n%sstdout:\n%sstderr:\n%s",
		append(args, strings.Join(r.cmd.Args, " "), tail(r.events), tail(r.stdout), tail(r.stderr))...)
}

// pollUntil reports whether done returns true within waitTimeout.
func pollUntil(done func() bool) bool {
	for startTime := time.Now(); !done(); time.Sleep(min(20*time.Millisecond, 200*time.Microsecond+time.Since(startTime)/10)) {
		if time.Since(startTime) > waitTimeout {
			return false
		}
	}
	return true
}

// waitUntil fails the test unless done returns true within waitTimeout.
func (r *initProcess) waitUntil(description string, done func() bool) *initProcess {
	r.t.Helper()
	if !pollUntil(done) {
		r.failTest("timed out waiting until %s", description)
	}
	return r
}

func (r *initProcess) getEvents() []string {
	return strings.FieldsFunc(r.events.String(), func(c rune) bool { return c == '\n' })
}

func (r *initProcess) countEvents(event string) (n int) {
	for _, line := range r.getEvents() {
		if line == event {
			n++
		}
	}
	return n
}

// waitForEvents waits for events, in any order.
func (r *initProcess) waitForEvents(events ...string) *initProcess {
	r.t.Helper()
	for _, event := range events {
		r.waitUntil(event, func() bool {
			closed := isClosed(r.events.closed)
			if r.countEvents(event) == 0 && closed {
				r.failTest("exited without the event %q", event)
			}
			return r.countEvents(event) > 0
		})
	}
	return r
}

// waitForOutput waits until stdout or stderr contains text.
func (r *initProcess) waitForOutput(text string) *initProcess {
	r.t.Helper()
	return r.waitUntil("the output contains "+text, func() bool {
		closed := isClosed(r.stdout.closed) && isClosed(r.stderr.closed)
		found := strings.Contains(r.stdout.String()+r.stderr.String(), text)
		if closed && !found {
			r.failTest("exited without the output %q", text)
		}
		return found
	})
}

// waitForChildCount waits until the init has count children, none of which is a shell.
func (r *initProcess) waitForChildCount(count int) *initProcess {
	r.t.Helper()
	return r.waitUntil(fmt.Sprintf("the init has %d children and no shell", count), func() bool {
		names := r.getChildNames()
		return len(names) == count && !strings.Contains(strings.Join(names, " "), "sh")
	})
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// getPID returns the init's PID in the test's namespace.
func (r *initProcess) getPID() int {
	r.t.Helper()
	if !r.config.subreaper {
		return r.cmd.Process.Pid
	}
	var children []int
	r.waitUntil("the init is forked", func() bool {
		children = testutil.ListChildren(r.cmd.Process.Pid)
		return len(children) > 0
	})
	return children[0]
}

// findProcess waits for a process with that name among the init's descendants, and returns its PID.
func (r *initProcess) findProcess(name string) int {
	r.t.Helper()
	return r.findMatchingProcess(name, func(pid int) bool { return testutil.ReadProcField(pid, "status", "Name") == name })
}

// findProbe is findProcess for the probe whose events start with name.
func (r *initProcess) findProbe(name string) int {
	r.t.Helper()
	return r.findMatchingProcess(name, func(pid int) bool {
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return regexp.MustCompile(`^probe\x00[\w-]+\x00` + name + `\x00`).Match(args)
	})
}

func (r *initProcess) findMatchingProcess(name string, matches func(pid int) bool) (found int) {
	r.t.Helper()
	r.waitUntil(name+" runs", func() bool {
		all := listDescendants(r.getPID())
		at := slices.IndexFunc(all, matches)
		if at >= 0 {
			found = all[at]
		}
		return at >= 0
	})
	return found
}

// listDescendants lists the descendants of pid in breadth-first order.
func listDescendants(pid int) []int {
	all := testutil.ListChildren(pid)
	for i := 0; i < len(all); i++ {
		all = append(all, testutil.ListChildren(all[i])...)
	}
	return all
}

func (r *initProcess) getChildNames() (names []string) {
	for _, child := range testutil.ListChildren(r.getPID()) {
		names = append(names, testutil.ReadProcField(child, "status", "Name"))
	}
	return names
}

// isUsher reports whether the init has exec'd usher and is sleeping.
func (r *initProcess) isUsher() bool {
	return testutil.ReadProcField(r.getPID(), "status", "Name") == "usher" && getState(r.getPID()) == "S"
}

func getState(pid int) string { return (testutil.ReadProcField(pid, "status", "State") + "?")[:1] }

// waitForState waits for a state letter of ps, such as T for stopped.
func (r *initProcess) waitForState(pid int, letter string) *initProcess {
	r.t.Helper()
	return r.waitUntil("a process is in state "+letter, func() bool { return getState(pid) == letter })
}

// waitForIdleTree waits until the command has started and no descendant is running.
func (r *initProcess) waitForIdleTree() *initProcess {
	r.t.Helper()
	// Two equal scans prove that no process ran between them.
	scanTree := func() (summary string, idle bool) {
		for _, pid := range listDescendants(r.getPID()) {
			if !strings.ContainsAny(getState(pid), "STZ") {
				return "", false
			}
			summary += fmt.Sprintln(pid, testutil.ReadProcField(pid, "status", "voluntary_ctxt_switches"))
		}
		return summary, summary != ""
	}
	return r.waitUntil("every descendant sleeps", func() bool {
		first, idle := scanTree()
		if !idle {
			return false
		}
		second, idle := scanTree()
		return idle && first == second
	})
}

// signalProbe sends signal to the named probe directly, and not through the init.
func (r *initProcess) signalProbe(name string, signal syscall.Signal) *initProcess {
	r.t.Helper()
	requireNoError(r.t, syscall.Kill(r.findProbe(name), signal))
	return r
}

func (r *initProcess) sendSignal(signal syscall.Signal) *initProcess {
	r.t.Helper()
	if isClosed(r.exited) {
		r.failTest("exited with status %d before signal %d", r.exitCode, signal)
	}
	requireNoError(r.t, syscall.Kill(r.getPID(), signal))
	return r
}

// terminateAndWait sends SIGTERM and waits for the init to exit.
func (r *initProcess) terminateAndWait() *initProcess {
	r.t.Helper()
	return r.sendSignal(syscall.SIGTERM).waitForExit()
}

func (r *initProcess) waitForExit() *initProcess {
	r.t.Helper()
	limit := time.After(waitTimeout)
	for _, done := range []chan struct{}{r.exited, r.events.closed, r.stdout.closed, r.stderr.closed} {
		select {
		case <-done:
		case <-limit:
			r.failTest("timed out waiting for the init to exit")
		}
	}
	return r
}

func (r *initProcess) assertExitCode(status int) *initProcess {
	r.t.Helper()
	if r.exitCode != status {
		r.failTest("exit status %d, expected %d", r.exitCode, status)
	}
	return r
}

// assertDuration requires that elapsed is between minimum and maximum plus schedulingTolerance.
func (r *initProcess) assertDuration(elapsed, minimum, maximum time.Duration) *initProcess {
	r.t.Helper()
	if limit := maximum + schedulingTolerance; elapsed < minimum || elapsed > limit {
		r.failTest("took %v, expected between %v and %v", elapsed, minimum, limit)
	}
	return r
}

// assertEvents requires exactly these events besides "ready". Those within one argument,
// between commas, must come in that order.
func (r *initProcess) assertEvents(sequences ...string) *initProcess {
	r.t.Helper()
	actual := slices.DeleteFunc(r.getEvents(), func(line string) bool { return strings.HasSuffix(line, " ready") })
	var expected []string
	for _, sequence := range sequences {
		previous := -1
		for event := range strings.SplitSeq(sequence, ", ") {
			if !slices.Contains(expected, event) {
				expected = append(expected, event)
			}
			at := slices.Index(actual, event)
			if at <= previous {
				r.failTest("%q is missing or out of order in %q", event, sequence)
			}
			previous = at
		}
	}
	if len(actual) != len(expected) {
		r.failTest("expected only the events %q", expected)
	}
	return r
}

// assertStderr requires one line on stderr for each pattern, and no other.
func (r *initProcess) assertStderr(patterns ...string) *initProcess {
	r.t.Helper()
	expression := ""
	for _, pattern := range patterns {
		expression += "usher: .*(" + pattern + ").*\n"
	}
	if !regexp.MustCompile(`\A` + expression + `\z`).MatchString(r.stderr.String()) {
		r.failTest("expected stderr to match %q", patterns)
	}
	return r
}

// assertStderrContains requires that usher's lines include these. Other programs may write too.
func (r *initProcess) assertStderrContains(patterns ...string) *initProcess {
	r.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^usher: .*(" + pattern + ")").MatchString(r.stderr.String()) {
			r.failTest("expected a line that matches %q", pattern)
		}
	}
	return r
}

// assertNoMessages requires that usher printed nothing, which implies that no shutdown took 5 s.
func (r *initProcess) assertNoMessages() *initProcess {
	r.t.Helper()
	if strings.Contains(r.stderr.String(), "usher: ") {
		r.failTest("expected no message from usher")
	}
	return r
}

func (r *initProcess) assertStdout(stdout string) *initProcess {
	r.t.Helper()
	if r.stdout.String() != stdout {
		r.failTest("expected stdout %q", stdout)
	}
	return r
}

// runCommand runs a program outside any namespace, and returns its stdout.
func runCommand(t testing.TB, dir string, command ...string) string {
	t.Helper()
	cmd := exec.Command(requirePrograms(t, command[0]), command[1:]...)
	cmd.Dir = dir
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", command, err, stdout, &stderr)
	}
	return string(stdout)
}
