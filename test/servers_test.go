//go:build slow

package test

import (
	"strings"
	"syscall"
	"testing"
	"time"
)

// runLaunchForms calls test for each launch script and PID mode.
func runLaunchForms(t *testing.T, test func(t *testing.T, script string, init runConfig)) {
	runCases(t, indexByName(pidModes), func(t *testing.T, mode string) {
		for form, script := range launchScripts {
			t.Run(form, func(t *testing.T) { test(t, script, pidModes[mode]) })
		}
	})
}

func TestServerShutdownWithWorkInFlight(t *testing.T) {
	runLaunchForms(t, func(t *testing.T, script string, init runConfig) {
		shutdowns, _ := listServerCases(script, init)
		runCases(t, shutdowns, assertShutdownKeepsWork)
	})
}

func TestServerReloadWithWorkInFlight(t *testing.T) {
	runLaunchForms(t, func(t *testing.T, script string, init runConfig) {
		_, reloads := listServerCases(script, init)
		runCases(t, reloads, assertReloadKeepsWork)
	})
}

// runInPIDModes runs test on c as PID 1 and as a subreaper.
func runInPIDModes(t *testing.T, c serverCase, test func(*testing.T, serverCase)) {
	for mode, init := range pidModes {
		c := c
		c.init = init.withArgs(c.init.args...)
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func TestServerShutdownWithLongSubprocess(t *testing.T) {
	t.Parallel()
	c := serverCase{server: servers["Celery with a subprocess"], script: launchScripts["script"], workDuration: 12 * time.Second}
	runInPIDModes(t, c, assertShutdownKeepsWork)
}

func TestJVMShutdownPipedIntoGrep(t *testing.T) {
	t.Parallel()
	runInPIDModes(t, serverCase{server: servers["JVM"], script: "#!/bin/sh\nCOMMAND | grep --line-buffered .\n"}, assertShutdownKeepsWork)
}

const tailScript = "#!/bin/sh\n: >log\nCOMMAND 2>>log &\ntail -f log\n"

// php-fpm calls setsid, so behind a script it is outside the command's process group.
func TestPHPFPMShutdownBesideTail(t *testing.T) {
	t.Parallel()
	runInPIDModes(t, serverCase{server: servers["php-fpm"], script: tailScript}, func(t *testing.T, c serverCase) {
		r := startServer(t, c)
		r.requireSuccess(r.checkShutdown())
		r.assertGracefulExit(syscall.SIGTERM) // which terminates tail
	})
}

// An EXIT trap makes bash catch the signal, and then terminate.
func TestPHPFPMReloadThatTerminatesScript(t *testing.T) {
	t.Parallel()
	const script = "#!/bin/bash\ntrap 'echo exited' EXIT\nCOMMAND 2>&1 | while read -r line; do echo \"$line\"; done\n"
	runInPIDModes(t, serverCase{server: servers["php-fpm"], script: script, signal: syscall.SIGUSR2}, assertReloadKeepsWork)
}

func TestNginxReceivesOnlySIGQUIT(t *testing.T) {
	runCases(t, map[string]serverCase{
		"behind a translating trap": {script: "#!/bin/sh\ntrap 'kill -QUIT $p' TERM\nCOMMAND & p=$!\nwait; wait\n", signal: syscall.SIGTERM},
		"beside tail":               {script: tailScript},
		"as a child of tail":        {script: "#!/bin/sh\n: >log\nCOMMAND 2>>log &\nexec tail -f log\n"},
	}, func(t *testing.T, c serverCase) {
		c.server = servers["nginx"]
		runInPIDModes(t, c, func(t *testing.T, c serverCase) {
			r := startServer(t, c)
			r.requireSuccess(r.checkShutdown())
			r.assertGracefulExit(syscall.SIGTERM) // which terminates tail
			if output := r.getOutput(); strings.Count(output, "(SIGQUIT) received") != 1 || strings.Contains(output, "(SIGTERM) received") {
				r.failTest("expected one SIGQUIT and no SIGTERM in nginx's log")
			}
		})
	})
}
