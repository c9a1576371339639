package test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// compatibilityCase runs on a reference init and on usher under its name.
// runScenario returns the observations that must be equal.
type compatibilityCase struct {
	runConfig
	runScenario func(r *initProcess) string
}

// environmentScript prints a child's process group, session and environment.
const environmentScript = `read -r pid _ _ parent group session _ </proc/$$/stat
	echo leads group: $((pid == group)), leads session: $((pid == session)); env | sort`

const siblingScript = `probe app sibling exit-on=64 & exec probe app child exit-on=12 exit=3`

// sendSignals sends each signal to an init that runs siblingScript, and returns the events.
func sendSignals(signals ...syscall.Signal) func(*initProcess) string {
	return func(r *initProcess) string {
		r.waitForEvents("sibling ready", "child ready")
		for _, signal := range signals {
			countBefore := strings.Count(r.events.String(), "child ")
			r.sendSignal(signal).waitUntil("the child reports the signal", func() bool { return strings.Count(r.events.String(), "child ") > countBefore })
		}
		return r.collectSiblingEvents()
	}
}

// collectSiblingEvents returns the events and kills the namespace. Signals are
// dequeued in numerical order, so the sibling reports 63 after all that are pending.
func (r *initProcess) collectSiblingEvents() string {
	r.signalProbe("sibling", 63).waitForEvents("sibling received 63")
	events := r.formatSortedEvents()
	r.killNamespace()
	return events
}

func (r *initProcess) formatSortedEvents() string {
	return strings.Join(slices.Sorted(slices.Values(r.getEvents())), ", ")
}

// waitForResult waits for the init to exit, and returns its exit code, stdout and events.
func waitForResult(r *initProcess) string {
	r.waitForExit()
	return fmt.Sprintf("status %d, stdout %q, events %s", r.exitCode, r.stdout, r.formatSortedEvents())
}

func waitForExitCode(r *initProcess) string {
	return fmt.Sprint("status ", r.waitForExit().exitCode, ", ran: ", r.stdout.String() == "ran\n")
}

func searchStderr(text string) func(*initProcess) string {
	return func(r *initProcess) string {
		return fmt.Sprint(waitForResult(r), strings.Contains(r.stderr.String(), text))
	}
}

func detectLogging(r *initProcess) string {
	return fmt.Sprint(waitForResult(r), ", logged: ", r.stderr.String() != "")
}

// exitBeforeSibling shows whether the init waits for, signals or adopts the child's remaining process.
func exitBeforeSibling(r *initProcess) string {
	r.waitForEvents("sibling ready", "child ready").signalProbe("child", syscall.SIGUSR2)
	return waitForResult(r)
}

func countChildren(r *initProcess) string {
	r.waitForEvents("daemon ready", "child ready")
	return fmt.Sprint("children: ", len(r.getChildNames()))
}

func terminateChild(r *initProcess) string {
	r.waitForEvents("child ready").sendSignal(syscall.SIGTERM)
	return waitForResult(r)
}

// suspendAndContinue requires that signal stops the child and the init, and that SIGCONT resumes both.
func suspendAndContinue(signal syscall.Signal) func(*initProcess) string {
	return func(r *initProcess) string {
		child := r.findProcess("sleep")
		r.waitForState(child, "S").sendSignal(signal).waitForState(child, "T").waitForState(r.getPID(), "T")
		r.sendSignal(syscall.SIGCONT).waitForState(child, "S").waitForState(r.getPID(), "S")
		return waitForResult(r.sendSignal(syscall.SIGTERM))
	}
}

func makeConfig(variables string, args []string) runConfig {
	return runConfig{env: splitArgs(variables), args: args}
}

var (
	commonSignals          = []syscall.Signal{syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGALRM, syscall.SIGWINCH, 34, 40}
	orphanScript           = `probe app daemon daemon; exec probe app child`
	signalStateArgs        = splitArgs("-- grep -E ^Sig(Blk|Ign) /proc/self/status")
	withChangedSignalState = splitArgs("env --block-signal=USR1 --ignore-signal=HUP,USR2")
	commonCases            = map[string]compatibilityCase{
		"exit status":           {runConfig{args: makeShellArgs(`exit 42`)}, waitForResult},
		"termination by signal": {runConfig{args: makeShellArgs(`kill -USR1 $$`)}, waitForResult},
		"no dashes":             {runConfig{args: splitArgs("echo a b")}, waitForResult},
		"later dashes are kept": {runConfig{args: splitArgs("-- echo test -- -x")}, waitForResult},
		"dashes after the app":  {runConfig{args: splitArgs("echo -- -x")}, waitForResult},
		"environment":           {makeConfig("A=b GOMAXPROCS=9", makeShellArgs(environmentScript)), waitForResult},
		"signals":               {runConfig{args: makeShellArgs(siblingScript)}, sendSignals(commonSignals...)},
		"signals below PID 1":   {asSubreaper(runConfig{args: makeShellArgs(siblingScript)}), sendSignals(commonSignals...)},
		"TERM":                  {runConfig{args: splitArgs("probe app child exit=3")}, terminateChild},
		"TERM brings no CONT":   {runConfig{args: splitArgs("probe record child exit-on=15")}, terminateChild},
		"child exits first":     {asSubreaper(runConfig{args: makeShellArgs(`probe app sibling hang & exec probe app child exit-on=12 exit=3`)}), exitBeforeSibling},
		"orphan below PID 1":    {asSubreaper(runConfig{args: makeShellArgs(orphanScript)}), countChildren},
		"orphan":                {runConfig{args: makeShellArgs(orphanScript)}, countChildren},
		"not found":             {runConfig{args: splitArgs("absent")}, waitForExitCode},
		"not executable":        {runConfig{args: splitArgs("/etc/passwd")}, waitForExitCode},
		"no interpreter":        {runConfig{args: splitArgs("./script")}, waitForExitCode},
		"no command":            {runConfig{}, waitForExitCode},
		"unknown flag":          {runConfig{args: splitArgs("-Z echo ran")}, waitForExitCode},
		"help":                  {runConfig{args: splitArgs("-h")}, waitForExitCode},
		"version":               {runConfig{args: splitArgs("--version")}, waitForExitCode},
	}
	tiniCases = map[string]compatibilityCase{
		"-g":                      {runConfig{args: makeShellArgs(siblingScript, "-g")}, sendSignals(commonSignals...)},
		"group variable":          {makeConfig("TINI_KILL_PROCESS_GROUP=0", makeShellArgs(siblingScript)), sendSignals(commonSignals...)},
		"-s":                      {asSubreaper(runConfig{args: makeShellArgs(orphanScript, "-s")}), countChildren},
		"empty variable":          {asSubreaper(makeConfig("TINI_SUBREAPER=", makeShellArgs(orphanScript))), countChildren},
		"warning":                 {asSubreaper(runConfig{args: splitArgs("true")}), searchStderr("zombie reaping won't work")},
		"no warning":              {asSubreaper(runConfig{args: splitArgs("-s true")}), searchStderr("zombie reaping won't work")},
		"silenced warning":        {asSubreaper(makeConfig("TINI_VERBOSITY=0", splitArgs("true"))), searchStderr("zombie reaping won't work")},
		"-w":                      {runConfig{args: makeShellArgs(`probe exit daemon daemon; sleep 0.5`, "-w")}, searchStderr("Reaped zombie process makeConfig pid=")},
		"no -w":                   {runConfig{args: makeShellArgs(`probe exit daemon daemon; sleep 0.5`)}, searchStderr("Reaped zombie process makeConfig pid=")},
		"-e":                      {runConfig{args: makeShellArgs(`exit 9`, "-e", "8", "-e9")}, waitForResult},
		"-e for a signal":         {runConfig{args: makeShellArgs(`kill $$`, "-e", "143")}, waitForResult},
		"-e for a failure":        {runConfig{args: splitArgs("-e 127 absent")}, waitForExitCode},
		"-e out of range":         {runConfig{args: splitArgs("-e 256 echo ran")}, waitForExitCode},
		"-p":                      {runConfig{args: splitArgs("-p SIGKILL echo ran")}, waitForExitCode},
		"-p makeConfig no signal": {runConfig{args: splitArgs("-p SIGNOTHING echo ran")}, waitForExitCode},
		"joined flags":            {runConfig{args: makeShellArgs(`exit 4`, "-sgvvv")}, waitForExitCode},
		"-l":                      {runConfig{args: splitArgs("-l")}, waitForExitCode},
		"signal state":            {runConfig{launcher: withChangedSignalState, args: signalStateArgs}, waitForResult},
	}
	referenceInits = map[string]map[string]compatibilityCase{
		"tini": tiniCases, "tini-static": tiniCases,
		"dumb-init": {
			"-c":                {runConfig{args: makeShellArgs(siblingScript, "-c")}, sendSignals(commonSignals...)},
			"setsid variable":   {makeConfig("DUMB_INIT_SETSID=0", makeShellArgs(siblingScript)), sendSignals(commonSignals...)},
			"-c environment":    {runConfig{args: makeShellArgs(environmentScript, "--single-child")}, waitForResult},
			"-c child exits":    {asSubreaper(runConfig{args: makeShellArgs(`probe app sibling hang & exec probe app child exit-on=12`, "-c")}), exitBeforeSibling},
			"rewrites":          {runConfig{args: makeShellArgs(siblingScript, "-r", "1:10", "--rewrite", "3:28", "--rewrite=1:14")}, sendSignals(syscall.SIGHUP, syscall.SIGQUIT)},
			"rewrite at exit":   {asSubreaper(runConfig{args: makeShellArgs(`probe app sibling & exec probe app child exit-on=12`, "-r", "15:1")}), exitBeforeSibling},
			"dropped at exit":   {asSubreaper(runConfig{args: makeShellArgs(`probe app sibling & exec probe app child exit-on=12`, "-r", "15:0")}), exitBeforeSibling},
			"bad rewrite":       {runConfig{args: splitArgs("-r 0:1 echo ran")}, waitForExitCode},
			"half a rewrite":    {runConfig{args: splitArgs("-r 15 echo ran")}, waitForExitCode},
			"signal state":      {runConfig{launcher: withChangedSignalState, args: signalStateArgs}, waitForResult},
			"TSTP":              {asSubreaper(runConfig{args: splitArgs("sleep 999")}), suspendAndContinue(syscall.SIGTSTP)},
			"TTIN":              {asSubreaper(runConfig{args: splitArgs("sleep 999")}), suspendAndContinue(syscall.SIGTTIN)},
			"TTOU":              {asSubreaper(runConfig{args: splitArgs("sleep 999")}), suspendAndContinue(syscall.SIGTTOU)},
			"debug variable":    {makeConfig("DUMB_INIT_DEBUG=1", splitArgs("echo ran")), detectLogging},
			"no debug variable": {runConfig{args: splitArgs("echo ran")}, detectLogging},
			"-V":                {runConfig{args: splitArgs("-V")}, waitForExitCode},
			"flags of the app":  {runConfig{args: splitArgs("echo -c -v")}, waitForResult},
		},
		"catatonit": {
			"-g":                {runConfig{args: makeShellArgs(siblingScript, "-g")}, sendSignals(commonSignals...)},
			"-L":                {runConfig{args: splitArgs("-L")}, waitForExitCode},
			"-V":                {runConfig{args: splitArgs("-V")}, waitForExitCode},
			"debug variable":    {makeConfig("CATATONIT_DEBUG=", makeShellArgs(`exit 4`)), detectLogging},
			"no debug variable": {runConfig{args: makeShellArgs(`exit 4`)}, detectLogging},
		},
	}
)

func TestAliasMatchesReferenceInit(t *testing.T) {
	runCases(t, indexByName(referenceInits), func(t *testing.T, referenceInit string) {
		for _, cases := range []map[string]compatibilityCase{commonCases, referenceInits[referenceInit]} {
			for name, c := range cases {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					c.dir, c.name = files{"script": "#!/absent\n"}.write(t), requirePrograms(t, referenceInit)
					expected := c.runScenario(startInit(t, c.runConfig))
					c.name = referenceInit
					r := startInit(t, c.runConfig)
					if actual := c.runScenario(r); actual != expected {
						r.failTest("\nusher: %s\n%s: %s", actual, referenceInit, expected)
					}
				})
			}
		}
	})
}

func TestDumbInitSessionGetsControllingTerminal(t *testing.T) {
	t.Parallel()
	for _, name := range []string{requirePrograms(t, "dumb-init"), "dumb-init"} {
		c := startOnTerminal(t, runConfig{name: name, args: makeShellArgs(`true </dev/tty && exec probe record child exit-on=2`)})
		c.waitForEvents("child ready")
		c.sendKeys(ctrlC).waitForExit().assertExitCode(0).assertEvents("child received 2")
	}
}

func TestGraceEnablesShutdownUnderAlias(t *testing.T) {
	runCases(t, indexByName(referenceInits), func(t *testing.T, referenceInit string) {
		config := runConfig{name: referenceInit, env: splitArgs("USHER_GRACE=1"), args: makeShellArgs(`probe app helper daemon ignore-term; probe app app; true`)}
		r := startInit(t, config).waitForEvents("app ready", "helper ready")
		assertKillTime(r, time.Second).assertEvents(appDrainsOnTerm).assertStderrContains("sending SIGKILL to probe")
	})
}

func TestTimeoutAsTiniStartsGracePeriod(t *testing.T) {
	t.Parallel()
	r := startInit(t, runConfig{name: "tini", args: splitArgs("-v --timeout 0.1 probe app app ignore-term")})
	r.waitForOutput("SIGKILL in 29s")
}

var engineInitNames = map[string]string{"docker": "docker-init", "podman": "podman-init"}

func TestEngineInitProfile(t *testing.T) {
	runCases(t, engineInitNames, func(t *testing.T, name string) {
		singleChild := shutdownCase{
			script: `probe app helper & exec probe app app` + slowDrain,
			before: sendAndWait(syscall.SIGHUP, "app received 1"), events: []string{"app received 1, " + helperDrainsLast},
		}
		singleChild.run(t, runConfig{name: name}, "dash")

		r := singleChild.startTree(t, runConfig{name: name, env: []string{"USHER_VERBOSE=1"}}, "dash").terminateAndWait()
		if r.assertStderrContains("shutdown started"); strings.Contains(r.stderr.String(), "SIGKILL in") {
			r.failTest("expected no kill deadline without --grace")
		}

		r = startInit(t, runConfig{name: name, env: []string{"USHER_GRACE=0.5"}, args: splitArgs("-- probe app app ignore-term")})
		assertKillTime(r.waitForEvents("app ready"), time.Second/2)
		runInit(t, runConfig{name: name, args: splitArgs("-- absent")}).assertExitCode(127)
	})
}

func TestTiniFlagsWorkUnderOwnName(t *testing.T) {
	t.Parallel()
	r := startInit(t, runConfig{args: makeShellArgs(`probe exit orphan daemon; exec probe app app`, "-s", "-w")})
	r.waitForEvents("app ready").waitForOutput("Reaped zombie process with pid=").terminateAndWait().assertExitCode(0)
}
