package main

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// forkOrphan forks twice, and returns true in the grandchild.
func forkOrphan() bool {
	switch child := forkProcess(); {
	case child == 0 && forkProcess() == 0:
		return true
	case child == 0:
		sys.Exit(0)
	case child > 0:
		_, _, _ = sys.Wait(child, 0)
	}
	return false
}

// waitUntilTerminated sleeps until a signal that is not in blocked terminates the process.
func waitUntilTerminated(blocked sys.SignalSet) {
	sys.SetSignalMask(blocked)
	sleepUntil(sys.NoDeadline)
}

// spawnOrphans creates live=N sleeping orphans. On each SIGUSR1 it then creates count=N that
// exit at once, interval-us=N apart. With continuous it repeats that without a signal.
func spawnOrphans() {
	for range getSetting("live", 0) {
		if forkOrphan() {
			waitUntilTerminated(sys.MakeSignalSet(unix.SIGUSR1))
		}
	}
	emitEvent("ready")
	for {
		if !hasSetting("continuous") {
			if received := sys.WaitSignal(sys.MakeSignalSet(unix.SIGUSR1)|sys.MakeSignalSet(unix.SIGTERM), sys.NoDeadline); received.GetSignal() != unix.SIGUSR1 {
				return
			}
		}
		interval := time.Duration(getSetting("interval-us", 0)) * time.Microsecond
		for range getSetting("count", 1) {
			if forkOrphan() {
				sys.Exit(0)
			}
			if interval > 0 {
				sleepUntil(sys.Now().Add(interval))
			}
		}
		if !hasSetting("continuous") {
			emitEvent("spawned")
		}
	}
}

// runForkLoop forks in a loop, as do its children, until SIGKILL. It needs a pids limit.
func runForkLoop() {
	for first, failed := true, false; ; {
		switch pid := forkProcess(); {
		case pid == 0:
			first = false
		case pid < 0:
			if first && !failed {
				emitEvent("fork failed")
			}
			failed = true
			sleepUntil(computeDeadline(5))
		}
	}
}

// reforkForever moves to a new PID in a loop, until SIGKILL.
func reforkForever() {
	emitEvent("ready")
	for {
		if forkProcess() > 0 {
			sys.Exit(0)
		}
	}
}

// allocateMemory allocates until it is killed. It needs a memory limit.
func allocateMemory() {
	const chunk = 1 << 20
	for {
		heapEnd, _, _ := unix.RawSyscall(unix.SYS_BRK, 0, 0, 0)
		_, _, _ = unix.RawSyscall(unix.SYS_BRK, heapEnd+chunk, 0, 0)
		clear(unsafe.Slice((*byte)(unsafe.Add(nil, heapEnd)), chunk))
	}
}

// floodSignal sends signal=N to pid=N in a loop, until SIGKILL.
func floodSignal() {
	pid, signal := sys.PID(getSetting("pid", 0)), sys.Signal(getSetting("signal", 0))
	emitEvent("ready")
	for sys.Kill(pid, signal) == sys.OK {
		continue
	}
}
