//go:build slow

package test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"

	"example.com/usher/test/testutil"
)

// wrappedApplication needs 0.3 s after SIGTERM, behind a shell that does not wait for it.
const wrappedApplication = `sh -c 'trap "sleep 0.3; echo saved; exit" TERM; echo ready; sleep 999 & wait'; true`

// importBuilder creates a substitute for the golang image, and returns the options that build with it.
// They mount this machine's toolchain and caches.
func (e engine) importBuilder(t *testing.T) (buildOptions []string) {
	t.Helper()
	runCommand(t, testutil.FindRepositoryRoot(), "go", "mod", "download")
	buildOptions = splitArgs("--build-arg BUILDER=builder")
	instructions := []string{"ENV GOPROXY=off"}
	for _, variable := range splitArgs("GOROOT GOMODCACHE GOCACHE") {
		path := strings.TrimSpace(runCommand(t, testutil.FindRepositoryRoot(), "go", "env", variable))
		buildOptions = append(buildOptions, "--volume", path+":"+path)
		instructions = append(instructions, "ENV "+variable+"="+path)
	}
	e.importImage(t, "builder", append(instructions, "ENV PATH=/bin:"+strings.TrimPrefix(instructions[1], "ENV GOROOT=")+"/bin")...)
	return buildOptions
}

func TestUsherImage(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.buildImage(t, "usher", "Dockerfile", ".", e.importBuilder(t)...)

	t.Run("with --version", func(t *testing.T) {
		e.startContainer(t, "version", "usher", "--version").waitForExit().assertExitCode(0).waitForOutput("usher ")
	})

	t.Run("as the source of COPY", func(t *testing.T) {
		context := files{"Dockerfile": "FROM builder\nCOPY --from=usher /usher /copy/usher\nENTRYPOINT [\"/copy/usher\", \"--\"]\n"}.write(t)
		e.buildImage(t, "app", context+"/Dockerfile", context)
		container := e.startContainer(t, "app", "app", "sh", "-c", wrappedApplication).waitForOutput("ready")
		e.stopContainer(t, "app")
		container.waitForExit().assertExitCode(143).assertStdout("ready\nsaved\n")
	})
}

func TestExampleImage(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.buildImage(t, "example", "Dockerfile.example", ".", e.importBuilder(t)...)

	t.Run("with a request in flight", func(t *testing.T) {
		server := e.startContainer(t, "server", "example").waitForOutput("listening")
		usher, err := strconv.Atoi(e.runPodman(t, "inspect", "--format", "{{.State.Pid}}", "server"))
		requireNoError(t, err)
		if uids := testutil.ReadProcField(usher, "status", "Uid"); !strings.HasPrefix(uids, "65532") {
			t.Errorf("usher has the uids %s, expected 65532", uids)
		}
		if threadCount := testutil.ReadProcInt(usher, "status", "Threads"); threadCount != 1 {
			t.Errorf("usher has %d threads, expected 1", threadCount)
		}
		client := e.startContainer(t, "client", splitArgs("--network container:server builder wget -Y off -qO- 127.0.0.1:3000/slow")...)
		server.waitForOutput("slow request started")
		e.stopContainer(t, "server")
		server.waitForExit().assertExitCode(0).waitForOutput("drained").assertNoMessages()
		client.waitForExit().assertStdout("done\n")
	})

	t.Run("with --check-shutdown", func(t *testing.T) {
		assertCheckPassed(e.startContainer(t, "check", append(makeCheckVariables("3000"), "example")...), "server")
	})

	// This image has neither usher nor a shell.
	context := files{"Dockerfile": "FROM scratch\nCOPY --from=example /server /server\nCMD [\"/server\"]\n"}.write(t)
	e.buildImage(t, "unmodified", context+"/Dockerfile", context)
	for name, makeArgs := range unmodifiedImageChecks {
		t.Run("server from scratch checked through "+name, func(t *testing.T) {
			assertCheckPassed(e.startContainer(t, name, makeArgs("unmodified", "3000", "/server")...), "server")
		})
	}
}

func TestEngineIntegration(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.importImage(t, "base")

	t.Run("as the engine's init", func(t *testing.T) {
		container := e.startContainer(t, "init", "--init", "--init-path", releaseBuild.getPath("usher"), "-e", "USHER_SUCCESS_CODE=143",
			"base", "sh", "-c", wrappedApplication).waitForOutput("ready")
		e.stopContainer(t, "init")
		container.waitForExit().assertExitCode(0).assertStdout("ready\nsaved\n")
	})

	t.Run("without privileges", func(t *testing.T) {
		container := e.startContainer(t, "confined", slices.Concat(
			splitArgs("--user 1234 --cap-drop all --security-opt no-new-privileges --read-only --pids-limit 20 base /usher"),
			makeShellArgs(`grep Seccomp: /proc/1/status; trap '' TERM; setsid sleep 999 & echo ready; wait`, "--grace", "1"))...)
		container.waitForOutput("Seccomp:\t2\nready")
		e.stopContainer(t, "confined")
		container.waitForExit().assertExitCode(137).assertStderrContains("sending SIGKILL to")
	})

	t.Run("on a terminal", func(t *testing.T) {
		cmd := e.makeRunCommand("terminal", splitArgs("-it base /usher sh")...)
		master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
		requireNoError(t, err)
		output := captureOutput(master)
		session := &ptySession{initProcess: monitorCommand(t, cmd), ptyMaster: master, ptyOutput: output}
		session.events, session.stdout, session.stderr = output, output, output
		const job = `sh -c 'echo $((6*7)); read -r line; echo read:$line; exec sleep 999'`
		session.waitForPattern("# ").sendLine(job).waitForPattern("42")
		session.sendKeys(ctrlZ).waitForPattern("Stopped").waitForPattern("# ")
		session.sendLine("fg").waitForPattern("sleep").sendLine("one").waitForPattern("read:one")
		session.sendKeys(ctrlC).waitForPattern("# ").sendLine("exit 7").waitForExit().assertExitCode(7)
	})

	t.Run("as a pod's pause process", func(t *testing.T) {
		e.runPodman(t, append(splitArgs("pod create --name pod --network none --share pid --infra-name pause --infra-image base"),
			"--infra-command", "/usher --pause")...)
		script := `cat /proc/1/comm; pid=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$pid ]; do sleep 0.1; done; echo reaped`
		e.startContainer(t, "member", "--pod", "pod", "base", "sh", "-c", script).waitForExit().assertStdout("usher\nreaped\n")
		assertState := func(expected string) {
			t.Helper()
			if state := e.runPodman(t, "inspect", "--format", "{{.State.Status}} {{.State.ExitCode}}", "pause"); state != expected {
				t.Errorf("the pause container's state is %q, expected %q", state, expected)
			}
		}
		assertState("running 0")
		e.stopContainer(t, "pause")
		assertState("exited 0")
	})
}
