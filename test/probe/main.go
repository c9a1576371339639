// Probe implements the programs that the tests and the benchmark run under an init:
//
//	probe ROLE NAME [SETTING[=NUMBER]...]
//
// It writes its events as lines on descriptor 3, each starting with NAME, and
// ends with status exit=N or by signal raise=N.
//
// It must observe every signal, and fork, so it runs without the Go runtime
// and follows the rules for runtime-free code. Link it with -E main.entry.
package main

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

const events sys.FD = 3

func entry()

// The stack layout that the entry stub fills in.
type (
	entryFrame struct {
		inheritedMask sys.SignalSet
		g             runtimeG
	}
	runtimeG struct {
		_           [2]uintptr
		stackguard0 uintptr
		_           [61]uintptr
	}
)

// Only assembly and the linker refer to these.
var _, _, _ = entry, start, entryFrame{}.g.stackguard0

var (
	args          sys.CStringArray
	inheritedMask sys.SignalSet
)

func main() { panic("link the probe with -E main.entry") }

func start(stack *uintptr, frame *entryFrame) {
	args = unsafe.Slice((*sys.CString)(unsafe.Add(unsafe.Pointer(stack), unsafe.Sizeof(*stack))), *stack+2)[:*stack]
	inheritedMask = frame.inheritedMask
	role := args[1].String()
	switch role { // the arguments of these roles are a command, not settings
	case "parent":
		runParent()
	case "launch":
		launchInit()
	case "deny-prctl":
		denyPrctl()
		execCommand(args[2:])
	}
	applyPlacement()
	if uid := getSetting("setuid", 0); uid != 0 {
		_ = sys.SetCredentials(sys.UID(uid), sys.GID(uid))
	}
	switch role {
	case "app":
		runApplication()
	case "server":
		listenOnLoopback()
		connectToListener()
		runApplication()
	case "idle":
		emitEvent("ready")
		waitUntilTerminated(0)
	case "record":
		recordSignals()
	case "consume":
		consumeStdin()
	case "orphans":
		spawnOrphans()
	case "fork-loop":
		runForkLoop()
	case "refork":
		reforkForever()
	case "allocate":
		allocateMemory()
	case "tree":
		spawnTree()
	case "flood":
		floodSignal()
	}
	if role == "clock" || hasSetting("clock") {
		emitEvent("clock", int(sys.Now()))
	}
	if signal := sys.Signal(getSetting("raise", 0)); signal != 0 {
		sys.SetSigaction(signal, &sys.Sigaction{})
		_ = sys.Kill(sys.Getpid(), signal)
		waitUntilTerminated(^sys.MakeSignalSet(signal))
	}
	sys.Exit(sys.ExitCode(getSetting("exit", 0)))
}

// getSetting returns the number after "name=", 1 for the bare name, or else the fallback.
func getSetting(name string, fallback int) int {
	for _, arg := range args[min(3, len(args)):] {
		if value, matches := arg.CutVariable(name); matches {
			number, _ := sys.ParseUint(value)
			return int(number)
		} else if arg.String() == name {
			return 1
		}
	}
	return fallback
}

func hasSetting(name string) bool { return getSetting(name, 0) != 0 }

var lineStorage [256]byte

func emitEvent(event string, numbers ...int) { writeEvent(events, event, numbers...) }

func writeEvent(fd sys.FD, event string, numbers ...int) {
	line := sys.NewBuffer(lineStorage[:])
	line.AppendString(args[2].String()).AppendString(" ").AppendString(event)
	for _, number := range numbers {
		line.AppendString(" ").AppendInt(number)
	}
	_ = fd.Write(line.AppendString("\n").String())
}

func computeDeadline(milliseconds int) sys.Instant {
	return sys.Now().Add(time.Duration(milliseconds) * time.Millisecond)
}

// sleepUntil avoids sigtimedwait, in which usher would count the probe as a signal handler.
func sleepUntil(until sys.Instant) {
	for sys.Now() < until {
		ignored := [...]sys.PollFD{{FD: -1}}
		sys.Poll(ignored[:], until)
	}
}

func forkProcess() sys.PID {
	pid, _ := sys.Fork()
	return pid
}

// applyPlacement leaves the group, the session or the parent, as the settings ask.
func applyPlacement() {
	if hasSetting("daemon") && forkProcess() != 0 {
		sys.Exit(0)
	}
	if hasSetting("leave-group") { // a leader must join another group before it may start a session
		other := forkProcess()
		if other == 0 {
			sleepUntil(sys.NoDeadline)
		}
		sys.Setpgid(other)
		_, _, _ = unix.RawSyscall(unix.SYS_SETPGID, 0, uintptr(other), 0)
		_ = sys.Kill(other, unix.SIGKILL)
		_, _, _ = sys.Wait(other, 0)
	}
	if hasSetting("setpgid") {
		sys.Setpgid(sys.Self)
	}
	if hasSetting("daemon") || hasSetting("setsid") {
		sys.Setsid()
	}
}

// execCommand executes command with the inherited signal mask and environment.
func execCommand(command sys.CStringArray) {
	sys.SetSignalMask(inheritedMask)
	execWithEnvironment(command)
	sys.Exit(120)
}

// runParent is a PID 1 that runs its arguments, exits with their status, and reports
// remaining processes and the signals that it received.
func runParent() {
	child := forkProcess()
	if child == 0 {
		execCommand(args[2:])
	}
	args[2] = sys.MakeCString("parent\x00")
	_, status, _ := sys.Wait(child, 0)
	if sys.GetPendingSignals()&sys.Forwardable != 0 {
		emitEvent("signaled")
	}
	// A process that was sent SIGKILL needs time to exit.
	for until := computeDeadline(300); ; sys.WaitSignal(sys.ChildSignal, until) {
		pid, _, err := sys.Wait(sys.AnyChild, unix.WNOHANG)
		for ; pid > 0; pid, _, err = sys.Wait(sys.AnyChild, unix.WNOHANG) {
			emitEvent("reaped")
		}
		if err == unix.ECHILD {
			break
		} else if sys.Now() >= until {
			emitEvent("found remaining processes")
			break
		}
	}
	if status.Signaled() {
		sys.Exit(sys.ExitCode(128 + status.Signal()))
	}
	sys.Exit(sys.ExitCode(status.ExitStatus()))
}
