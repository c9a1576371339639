//go:build slow

package test

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
)

// assertCheckVerdict requires a report with a line for processName, whose last line matches verdictPattern.
func assertCheckVerdict(r *initProcess, exitCode int, processName, verdictPattern string) {
	r.t.Helper()
	r.waitForExit().assertExitCode(exitCode)
	pattern := `(?s)(^|\n)usher: [^\n]*` + processName + `.*\nusher: shutdown check ` + verdictPattern + `\n\z`
	if !regexp.MustCompile(pattern).MatchString(r.stderr.String()) {
		r.failTest("expected stderr to match %q", pattern)
	}
}

func assertCheckPassed(r *initProcess, processName string) {
	r.t.Helper()
	assertCheckVerdict(r, 0, processName, `passed in \d+\.\d{3}s`)
}

func assertCheckFindsNoHandler(r *initProcess, processName string) {
	r.t.Helper()
	assertCheckVerdict(r, 122, processName, `failed: [^\n]*has no handler[^\n]*`)
}

// startCheck checks a server once its port is listening, or once readyCommand succeeds.
func startCheck(t *testing.T, c serverCase, readyCommand string) *serverRun {
	t.Helper()
	r := prepareServer(t, c)
	// A regular file in place of the FIFO lets a request complete at once.
	requireNoError(t, os.WriteFile(r.getFIFOPath(), nil, 0o644))
	return r.startCommand("--check-shutdown", "--ready", cmp.Or(readyCommand, r.port), "--grace", "20s")
}

// nodeProcessName matches the name of Node's main thread, which varies with the release.
const nodeProcessName = "(node|MainThread)"

func TestShutdownCheckPassesGracefulServer(t *testing.T) {
	type checkCase struct{ serverName, processName, readyCommand string }
	scripts := maps.Clone(launchScripts)
	scripts["forwarding trap"] = "#!/bin/sh\ntrap 'kill $p' TERM\nCOMMAND & p=$!\nwait; wait\n"
	runCases(t, scripts, func(t *testing.T, script string) {
		for _, c := range []checkCase{
			// gunicorn listens before its worker has a handler.
			{"gunicorn", "gunicorn", "busybox wget -Y off -qO- 127.0.0.1:$PORT"},
			{"JVM", "java", ""},
			{"Node", nodeProcessName, ""},
			{"npm", nodeProcessName, ""},
			{"npm with exec", nodeProcessName, ""},
			{"Redis", "redis-server", ""},
		} {
			t.Run(c.serverName, func(t *testing.T) {
				t.Parallel()
				requirePrograms(t, "busybox")
				r := startCheck(t, serverCase{server: servers[c.serverName], script: script}, c.readyCommand)
				assertCheckPassed(r.initProcess, c.processName)
				r.assertOutputContains(r.server.exitMessage)
			})
		}
	})
}

func TestShutdownCheckFailsNodeWithoutHandler(t *testing.T) {
	runCases(t, launchScripts, func(t *testing.T, script string) {
		for _, name := range []string{"Node", "npm", "npm with exec"} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s := servers[name]
				s.command += " -- --no-handler"
				assertCheckFindsNoHandler(startCheck(t, serverCase{server: s, script: script}, "").initProcess, nodeProcessName)
			})
		}
	})
}

func TestShutdownCheckOfPumaRequiresSuccessCode(t *testing.T) {
	c := serverCase{server: servers["Puma"]}
	c.server.command = "puma --bind tcp://127.0.0.1:$PORT"
	const readyCommand = "busybox wget -Y off -qO- 127.0.0.1:$PORT"
	runCases(t, map[string][]string{"default": nil, "-e 143": {"-e", "143"}}, func(t *testing.T, options []string) {
		requirePrograms(t, "busybox")
		c := c
		c.init.args = options
		r := startCheck(t, c, readyCommand)
		if options == nil {
			assertCheckVerdict(r.initProcess, 122, "(puma|ruby)", `failed: [^\n]*-e 143[^\n]*`)
		} else {
			assertCheckPassed(r.initProcess, "(puma|ruby)")
		}
	})
}

func TestShutdownCheckFailsRedisWhoseSaveFails(t *testing.T) {
	t.Parallel()
	r := prepareServer(t, serverCase{server: servers["Redis"]})
	// Redis cannot rename its snapshot over a directory, and then refuses to exit.
	r.startCommand("--check-shutdown", "--ready", "redis-cli -p $PORT set key value && mkdir dump.rdb", "--grace", "1s")
	assertCheckVerdict(r.initProcess, 122, "redis-server", `failed: [^\n]*SIGKILL[^\n]*`)
}

func makeCheckVariables(port string) []string {
	return splitArgs("-e USHER_CHECK_SHUTDOWN=1 -e USHER_READY=" + port + " -e USHER_GRACE=10s -e USHER_TIMEOUT=1m")
}

// unmodifiedImageChecks return the "podman run" arguments of the recipes for an image without usher.
var unmodifiedImageChecks = map[string]func(image, port string, command ...string) []string{
	"mount": func(image, port string, command ...string) []string {
		return slices.Concat([]string{"-v", releaseBuild.getPath("usher") + ":/usher:ro", "--entrypoint", "/usher", image},
			splitArgs("--check-shutdown --ready "+port+" --grace 10s --"), command)
	},
	"init-path": func(image, port string, _ ...string) []string {
		return slices.Concat([]string{"--init", "--init-path", releaseBuild.getPath("usher")}, makeCheckVariables(port), []string{image})
	},
}

func TestShutdownCheckFailsUnmodifiedImageWithoutHandler(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.importImage(t, "base")
	context := files{
		"Dockerfile": "FROM base\nRUN rm /usher\nCOPY start.sh /\nCMD [\"/start.sh\"]\n",
		"start.sh":   "#!/bin/sh\nhttpd -f -p 127.0.0.1:8080\necho exited\n",
	}.write(t)
	e.buildImage(t, "unmodified", context+"/Dockerfile", context)
	for name, makeArgs := range unmodifiedImageChecks {
		t.Run(name, func(t *testing.T) {
			assertCheckFindsNoHandler(e.startContainer(t, name, makeArgs("unmodified", "8080", "/start.sh")...), "")
		})
	}
}
