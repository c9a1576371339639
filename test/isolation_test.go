package test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// These tests cover processes that are no descendants of usher: it neither signals nor waits for them.

// withSiblingProcess is a launcher for a subreaper. It starts a non-descendant in usher's process group and session.
var withSiblingProcess = []string{"sh", "-c", `(probe record sibling &); exec "$0" "$@"`}

func TestNonDescendantIsNotSignaled(t *testing.T) {
	config := runConfig{subreaper: true, launcher: withSiblingProcess}
	waitForSibling := func(r *initProcess) { r.waitForEvents("sibling ready") }
	const siblingRemains = ", parent found remaining processes"
	runShutdownCasesIn(t, map[string]runConfig{"subreaper": config}, map[string]shutdownCase{
		"drain": {
			script: `probe app helper daemon; exec probe app app`, shells: dashOnly, before: waitForSibling, events: []string{helperDrainsLast + siblingRemains},
		},
		"escalation and SIGKILL": {
			script: `probe app helper daemon ignore-term; exec probe app app drain-ms=0`, shells: dashOnly, options: splitArgs("--grace 1"), before: waitForSibling,
			events: []string{appDrains + siblingRemains}, exitCode: 137, messages: []string{`sending SIGKILL to probe \(pid \d+\)$`},
		},
	})
}

// An inherited child is still in the caller's process group after usher has left it.
func TestKillDoesNotReachCallersGroup(t *testing.T) {
	t.Parallel()
	const caller = `sh -c '(trap "" TERM; : >started; exec sleep 999) & until [ -e started ]; do :; done; exec setsid "$0" "$@"' "$0" "$@"; echo survived`
	config := runConfig{subreaper: true, dir: makeSharedTempDir(t), launcher: []string{"setsid", "-w", "sh", "-c", caller}}
	runInit(t, config.withArgs(splitArgs("--grace 0.5 true")...)).assertStdout("survived\n").assertStderrContains("sending SIGKILL to")
}

// This is the process that "docker exec" starts.
func TestProcessThatEnteredNamespaceIsNotSignaled(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	r := startInit(t, runConfig{args: makeShellArgs(`probe app app; true`)}).waitForEvents("app ready")
	nsenter := exec.Command(requirePrograms(t, "nsenter"), "--target", fmt.Sprint(r.getPID()), "--pid", getProbePath(), "record", "entered")
	readEnd, writeEnd, err := os.Pipe()
	requireNoError(t, err)
	nsenter.ExtraFiles = []*os.File{writeEnd}
	requireNoError(t, nsenter.Start())
	requireNoError(t, writeEnd.Close())
	events := captureOutput(readEnd)
	r.waitUntil("the process has entered", func() bool { return events.String() != "" })
	r.terminateAndWait().assertEvents(appDrainsOnTerm).assertNoMessages()
	_ = nsenter.Wait() // its child is killed with the namespace
	if <-events.closed; events.String() != "entered ready\n" {
		t.Errorf("its events are %q, expected only ready", events)
	}
}

func TestReusedPIDIsNotSignaled(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	// usher scans the first application, which then exits. A non-descendant takes its PID before escalation.
	launcher := `(read -r pid <pipe; echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid; probe record sibling & test $! = $pid && echo reused >&3) &
		"$0" "$@"; exit`
	script := `trap : TERM; probe app first setsid exit-on=28 & pid=$!; until wait; do :; done; trap '' TERM; echo $pid >pipe; exec sleep 999`
	r := startInit(t, runConfig{launcher: []string{"sh", "-c", launcher}, args: makeShellArgs(script, "-v", "-c", "--grace", "3"), dir: makeFIFODirectory(t)})
	r.waitForEvents("first ready").waitForIdleTree()
	requireNoError(t, syscall.Kill(r.findProcess("usher"), syscall.SIGTERM))
	r.waitForOutput("sending SIGTERM").signalProbe("first", syscall.SIGWINCH)
	r.waitForExit().assertExitCode(137).assertEvents("first done, reused")
}
