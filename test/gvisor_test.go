//go:build slow

package test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// gVisor's /proc has no signal masks, wchan or children files, so usher has less evidence there.

// makeGVisorLauncher returns a launcher that runs the init as PID 1 of a sandbox.
// Only three descriptors enter the sandbox, so events leave through stdout and all output through stderr.
func makeGVisorLauncher(t *testing.T, stateDirectory string) []string {
	t.Helper()
	requireRoot(t)
	return slices.Concat(
		[]string{"sh", "-c", `exec "$@" >&3 3>&-`, "sh", "env", "TMPDIR=" + stateDirectory, requirePrograms(t, "runsc")},
		splitArgs("--network=none --ignore-cgroups --platform=ptrace do"),
		[]string{"sh", "-c", `exec "$@" 3>&1 >&2`, "sh"},
	)
}

// runRunsc runs a runsc subcommand in the PID namespace of the sandbox, with the container's ID as its first argument.
func runRunsc(r *initProcess, stateDirectory, subcommand string, args ...string) {
	r.t.Helper()
	// "runsc do" keeps its state in a directory that it creates in TMPDIR.
	roots, err := filepath.Glob(stateDirectory + "/runsc-do*")
	requireNoError(r.t, err)
	runsc := []string{"nsenter", "--pid", "--mount", "--target", strconv.Itoa(r.getPID()), requirePrograms(r.t, "runsc"), "--root", roots[0]}
	var containerID string
	r.waitUntil("the container is running", func() bool {
		// The second line starts with the ID, PID and status.
		_, row, _ := strings.Cut(runCommand(r.t, "", append(runsc, "list")...), "\n")
		containerID, _, _ = strings.Cut(row, " ")
		return strings.Contains(row, "running")
	})
	// An error is no failure: the sandbox may exit before it replies.
	if output, err := exec.Command(runsc[0], slices.Concat(runsc[1:], []string{subcommand, containerID}, args)...).CombinedOutput(); err != nil {
		r.t.Logf("runsc %s: %v\n%s", subcommand, err, output)
	}
}

func TestDeliveryUnderGVisor(t *testing.T) {
	type gVisorCase struct {
		script, options string
		signal          syscall.Signal
		readyEvents     []string // in addition to "app ready"
		events          []string
		exitCode        int
		output          string
	}
	runCases(t, map[string]gVisorCase{
		"application behind a script": {
			script: "probe app app; true", signal: syscall.SIGTERM,
			events: []string{"app terminating 15, app done"}, exitCode: 143,
		},
		"background application on SIGINT": {
			script: "probe app app & wait", options: "--grace 5", signal: syscall.SIGINT,
			events: []string{"app terminating 15, app done"}, exitCode: 130,
		},
		"daemon with a rewrite": {
			script: "probe app app daemon drain-on=28; echo script done >&3", options: "--wait-all -r TERM:WINCH", signal: syscall.SIGTERM,
			readyEvents: []string{"app ready", "script done"},
			events:      []string{"script done", "app terminating 28, app done"},
		},
		"forwarding trap": {
			script: "trap 'kill $p' TERM; probe app app drain-ms=1000 & p=$!; wait", signal: syscall.SIGTERM,
			events: []string{"app terminating 15, app done"}, exitCode: 143,
		},
		"application piped into tee": {
			script: "probe app app | tee log", signal: syscall.SIGTERM,
			events: []string{"app terminating 15, app done"}, exitCode: 143, output: "app last line",
		},
		"reload through tee": {
			script: "probe app app exit-on=1 | tee log", signal: syscall.SIGHUP,
			events: []string{"app done"}, output: "app last line",
		},
	}, func(t *testing.T, c gVisorCase) {
		stateDirectory := makeSharedTempDir(t)
		r := startInit(t, runConfig{launcher: makeGVisorLauncher(t, stateDirectory), args: makeShellArgs(c.script, splitArgs(c.options)...)})
		r.waitForEvents(append(c.readyEvents, "app ready")...)
		runRunsc(r, stateDirectory, "kill", strconv.Itoa(int(c.signal)))
		r.waitForExit().assertEvents(c.events...).assertExitCode(c.exitCode).waitForOutput(c.output)
	})
}

// The client runs inside the sandbox, and is no descendant of usher.
const gVisorClientScript = `mkfifo input.fifo
	busybox wget -Y off -qO- 127.0.0.1:$1 &
	exec 4>input.fifo
	kill -$2 1
	sleep 1
	echo input >&4`

func TestServerWithSubprocessUnderGVisor(t *testing.T) {
	runCases(t, map[string]syscall.Signal{"shutdown": syscall.SIGTERM, "reload": syscall.SIGHUP}, func(t *testing.T, signal syscall.Signal) {
		requirePrograms(t, "busybox")
		stateDirectory := makeSharedTempDir(t)
		c := serverCase{server: servers["gunicorn with a subprocess"], script: launchScripts["tee"]}
		c.server.command += " --access-logfile - --timeout 60"
		c.init.launcher = makeGVisorLauncher(t, stateDirectory)
		r := startServer(t, c)
		runRunsc(r.initProcess, stateDirectory, "exec", "sh", "-c", gVisorClientScript, "sh", r.port, strconv.Itoa(int(signal)))
		r.waitForMessage(`"GET / HTTP/1.1" `, waitTimeout)
		r.assertOutputContains(`"GET / HTTP/1.1" 200`)
		if signal == syscall.SIGHUP {
			r.waitForOutput(c.server.reloadMessages[signal])
			return
		}
		r.assertGracefulExit(signal)
	})
}
