//go:build slow

package test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/usher/test/testutil"
)

// readServerRecipes returns a case for each row of the table in docs/recipes.md.
func readServerRecipes(t *testing.T) map[string]serverCase {
	t.Helper()
	recipes := map[string]serverCase{}
	rowPattern := regexp.MustCompile(`(?m)^\| (\S+) \| (SIG\w+) \|([^|]*)\|`)
	for _, row := range rowPattern.FindAllStringSubmatch(readFile(t, testutil.FindRepositoryRoot(), "docs/recipes.md"), -1) {
		options := splitArgs(strings.ReplaceAll(row[3], "`", ""))
		recipes[row[1]] = serverCase{server: servers[row[1]], signal: unix.SignalNum(row[2]), init: runConfig{args: options}}
	}
	if len(recipes) == 0 {
		t.Fatal("docs/recipes.md has no table of servers")
	}
	return recipes
}

func TestServerRecipeStartsGracePeriod(t *testing.T) {
	runCases(t, readServerRecipes(t), func(t *testing.T, c serverCase) {
		c.init.env = []string{"USHER_VERBOSE=1"}
		r := startServer(t, c)
		r.requireSuccess(r.checkShutdown())
		r.waitForExit().assertExitCode(0).assertStderrContains("shutdown started")
	})
}

func TestServerRecipeBehindScript(t *testing.T) {
	runCases(t, readServerRecipes(t), func(t *testing.T, c serverCase) {
		c.script = launchScripts["script"]
		assertShutdownKeepsWork(t, c)
	})
}

// The image mounts this machine's servers, and has the STOPSIGNAL of the official one.
func TestServerRecipeWithStopSignalInImage(t *testing.T) {
	recipes := readServerRecipes(t)
	runCases(t, map[string]serverCase{"nginx": recipes["nginx"], "Apache": recipes["Apache"], "php-fpm": recipes["php-fpm"]}, func(t *testing.T, c serverCase) {
		e, r := newEngine(t), prepareServer(t, c)
		e.importImage(t, "server", "STOPSIGNAL "+unix.SignalName(c.server.shutdownSignal))
		args := []string{"--network", "host", "-e", "PATH=" + systemPath, "-w", r.directory, "-v", r.directory + ":" + r.directory}
		for _, path := range splitArgs("/usr /lib /lib64 /etc/passwd /etc/group") {
			if _, err := os.Stat(path); err == nil {
				args = append(args, "-v", path+":"+path+":ro")
			}
		}
		r.initProcess = e.startContainer(t, "server", slices.Concat(args, splitArgs("server /usher -v"), c.init.args, r.getCommand())...)
		r.waitForOutput(c.server.readyMessage)

		stopCommand := e.makeCommand("stop", "--time", "60", "server")
		r.requireSuccess(r.checkWork(func() {
			requireNoError(t, stopCommand.Start())
			r.waitForOutput("shutdown started")
			r.exitsWithin(defaultWorkDuration)
		}))
		requireNoError(t, stopCommand.Wait())
		r.waitForExit().assertExitCode(0)
	})
}

// preparePgCtl returns a PostgreSQL cluster whose environment has pg_ctl.
func preparePgCtl(t *testing.T) *serverRun {
	t.Helper()
	r := prepareServer(t, serverCase{server: servers["PostgreSQL"]})
	r.env = append(r.env, "PGDATA=data", "PATH="+strings.TrimSuffix(postgresPath, "/postgres")+":"+systemPath)
	return r
}

func TestPostgresDaemonBesideTailCommits(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		r := preparePgCtl(t)
		r.initProcess = r.startProcess(config.withArgs(makeShellArgs("pg_ctl -w start; tail -f /dev/null", "--user", "nobody")...))
		r.waitForOutput("server started").findProcess("tail")
		r.requireSuccess(r.checkShutdown())
		r.assertGracefulExit(syscall.SIGTERM)
	})
}

func TestPostgresRecipeSelectsFastShutdown(t *testing.T) {
	t.Parallel()
	r := preparePgCtl(t)
	r.initProcess = r.startProcess(runConfig{args: splitArgs("--user nobody --wait-all -r TERM:INT -- pg_ctl -w start")})
	r.waitForOutput("server started").waitUntil("pg_ctl exits", func() bool { return slices.Equal(r.getChildNames(), []string{"postgres"}) })
	r.terminateAndWait().assertExitCode(0)
	r.assertOutputContains("fast shutdown request")
	r.assertOutputContains(r.server.exitMessage)
}

func TestDaemonRecipeRunsScripts(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, config runConfig) {
		requirePrograms(t, "redis-server", "redis-cli")
		config.env = []string{"PORT=" + findFreePort(t)}
		config.args = splitArgs("--wait-all --pre-stop ./shutdown.sh ./startup.sh")
		config.dir = files{
			"startup.sh": `#!/bin/sh
				redis-server --bind 127.0.0.1 --port $PORT --save '' --daemonize yes --pidfile redis.pid
				until redis-cli -p $PORT ping; do sleep 0.05; done`,
			"shutdown.sh": "#!/bin/sh\nredis-cli -p $PORT shutdown save\n",
		}.write(t)
		r := startInit(t, config).waitForOutput("PONG").waitForChildCount(1)
		requireNoError(t, syscall.Kill(r.findProcess("redis-server"), syscall.SIGKILL))
		r.waitForExit().assertExitCode(137)

		startInit(t, config).waitForOutput("PONG").waitForChildCount(1).terminateAndWait().assertExitCode(0).assertNoMessages()
		readFile(t, config.dir, "dump.rdb") // only shutdown.sh requests a snapshot
	})
}

func TestStopDelayAcceptsNewRequests(t *testing.T) {
	t.Parallel()
	r := startServer(t, serverCase{server: servers["Go"], init: runConfig{args: splitArgs("-v --stop-delay 3")}})
	r.sendSignal(syscall.SIGTERM).waitForOutput("shutdown started")
	r.requireSuccess(r.checkWork(func() { r.waitForOutput("sending SIGTERM") }))
	r.waitForExit().assertExitCode(0)
}

func TestTimeoutRecipeDumpsStacks(t *testing.T) {
	const options = "--timeout 5s -r TERM:ABRT"
	type dumpCase struct {
		args         []string
		exitCode     int
		framePattern string
	}
	runCases(t, map[string]dumpCase{
		"go":      {[]string{"go", "test", "-exec", "usher " + options, "./..."}, 1, `hang\.TestHang\(`},
		"python3": {splitArgs("usher " + options + " -- python3 -X faulthandler -m unittest"), 124, `line \d+ in test_hang`},
	}, func(t *testing.T, c dumpCase) {
		requirePrograms(t, "go", "python3")
		path := strings.Join([]string{releaseBuild.getPath(""), systemPath, os.Getenv("PATH")}, ":")
		config := runConfig{name: requirePrograms(t, "env"), args: c.args, dir: makeSharedTempDir(t), env: append(os.Environ(), "PATH="+path)}
		requireNoError(t, os.CopyFS(config.dir, os.DirFS("testdata/hang")))
		r := runInit(t, config).assertExitCode(c.exitCode)
		if !regexp.MustCompile(c.framePattern).MatchString(r.stdout.String() + r.stderr.String()) {
			r.failTest("expected a stack frame that matches %q", c.framePattern)
		}
	})
}
