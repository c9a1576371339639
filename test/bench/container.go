package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/test/testutil"
)

const containerTimeout = time.Minute

// container is an init that runs as PID 1 with its own /proc. It is driven by blocking
// system calls, which keeps Go's network poller out of the measurements.
type container struct {
	label     string
	pid       int
	eventFD   int
	unread    []byte
	stderr    *os.File
	killTimer *time.Timer
}

// readClock reads the clock that the probe reports.
func readClock() time.Duration {
	var now unix.Timespec
	requireNoError(unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	return time.Duration(now.Nano())
}

var devNull = requireValue(os.OpenFile(os.DevNull, os.O_RDWR, 0))

func (s suite) startContainer(p program, application []string) *container {
	var pipe [2]int
	requireNoError(syscall.Pipe2(pipe[:], syscall.O_CLOEXEC))
	stderr := os.NewFile(uintptr(requireValue(unix.MemfdCreate("stderr", unix.MFD_CLOEXEC))), "stderr")
	pid := requireValue(syscall.ForkExec(s.probe, slices.Concat(s.makeProbeCommand("launch init"), p.command, application), &syscall.ProcAttr{
		Env:   append([]string{"PATH=" + s.directory + ":/usr/bin:/bin", "HOME=/"}, p.env...),
		Files: []uintptr{devNull.Fd(), devNull.Fd(), stderr.Fd(), uintptr(pipe[1])},
		Sys:   testutil.NewNamespaceAttr(),
	}))
	requireNoError(syscall.Close(pipe[1]))
	c := &container{label: p.label, pid: pid, eventFD: pipe[0], stderr: stderr}
	c.killTimer = time.AfterFunc(containerTimeout, func() { c.sendSignal(syscall.SIGKILL) })
	return c
}

// abortRun ends the run: a measurement of a container that misbehaves would mislead.
func (c *container) abortRun(format string, args ...any) {
	messages, _ := os.ReadFile(fmt.Sprintf("/proc/self/fd/%d", c.stderr.Fd()))
	log.Panicf("%s: %s; its stderr:\n%.2000s", c.label, fmt.Sprintf(format, args...), messages)
}

func (c *container) readLine() (line string, ok bool) {
	var block [4096]byte
	for !bytes.Contains(c.unread, []byte("\n")) {
		size, err := syscall.Read(c.eventFD, block[:])
		if size == 0 {
			return "", false
		} else if err == nil {
			c.unread = append(c.unread, block[:size]...)
		}
	}
	first, rest, _ := bytes.Cut(c.unread, []byte("\n"))
	c.unread = rest
	return string(first), true
}

// waitForEvent skips to the next line "NAME event [ARGUMENT]", and returns ARGUMENT.
func (c *container) waitForEvent(event string) string {
	for {
		line, ok := c.readLine()
		if !ok {
			c.abortRun("end of file, expected the event %q", event)
		}
		if _, argument, found := strings.Cut(line, " "+event); found {
			return strings.TrimSpace(argument)
		}
	}
}

func (c *container) waitForTimestamp(event string) time.Duration {
	return time.Duration(requireValue(strconv.ParseInt(c.waitForEvent(event), 10, 64)))
}

// waitUntilIdle waits until the init sleeps and has childCount children.
func (c *container) waitUntilIdle(childCount int) {
	time.Sleep(10 * time.Millisecond)
	for {
		switch state := testutil.ReadProcField(c.pid, "status", "State"); {
		case strings.HasPrefix(state, "Z"):
			c.abortRun("exited, expected it to have %d children", childCount)
		case strings.HasPrefix(state, "S") && len(testutil.ListChildren(c.pid)) == childCount:
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// waitForExit leaves the init a zombie, whose CPU time can still be read.
func (c *container) waitForExit() {
	for unix.Waitid(unix.P_PID, c.pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == syscall.EINTR {
		continue
	}
}

func (c *container) sendSignal(signal syscall.Signal) { requireNoError(syscall.Kill(c.pid, signal)) }

// measureReply returns the microseconds from sending signal to reading event.
func (c *container) measureReply(signal syscall.Signal, event string) float64 {
	sendTime := readClock()
	c.sendSignal(signal)
	c.waitForEvent(event)
	return toMicroseconds(readClock() - sendTime)
}

// readCPUTime returns the CPU time of the init, without that of its children.
func (c *container) readCPUTime() time.Duration {
	fields := strings.Fields(string(requireValue(os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", c.pid)))))
	return time.Duration(requireValue(strconv.ParseInt(fields[0], 10, 64)))
}

// removeContainer kills and reaps the init. If it had exited, that must have been with
// status 0 or as by SIGTERM: anything else is a failure, or an expired grace period.
func (c *container) removeContainer() {
	if !c.killTimer.Stop() {
		c.abortRun("still running after %v", containerTimeout)
	}
	c.sendSignal(syscall.SIGKILL)
	c.waitForExit()
	var status syscall.WaitStatus
	requireValue(syscall.Wait4(c.pid, &status, 0, nil))
	if status.Signal() != syscall.SIGKILL && status.ExitStatus() != 0 && status.ExitStatus() != 128+int(syscall.SIGTERM) {
		c.abortRun("wait status %#x, expected exit status 0 or 143", status)
	}
	requireNoError(syscall.Close(c.eventFD))
	requireNoError(c.stderr.Close())
}
