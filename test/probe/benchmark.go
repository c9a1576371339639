package main

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// launchInit is a PID 1 that mounts its namespace's /proc, reports the time and
// executes the arguments after NAME, as a container runtime does.
func launchInit() {
	// The namespace's mounts must be private first, or the host would see this /proc.
	if sys.Getpid() == 1 && mountFilesystem("\x00", "/\x00", unix.MS_REC|unix.MS_PRIVATE) && mountFilesystem("proc\x00", "/proc\x00", 0) {
		sys.SetSignalMask(inheritedMask)
		emitEvent("launched", int(sys.Now()))
		execWithEnvironment(args[3:])
	}
	sys.Exit(120)
}

// mountFilesystem takes NUL-terminated strings, and reports success.
func mountFilesystem(filesystemType, target string, flags uintptr) bool {
	source := unsafe.Pointer(unsafe.StringData(filesystemType))
	_, _, err := unix.RawSyscall6(unix.SYS_MOUNT, uintptr(source), uintptr(unsafe.Pointer(unsafe.StringData(target))), uintptr(source), flags, 0, 0)
	return err == sys.OK
}

func execWithEnvironment(command sys.CStringArray) {
	_ = sys.Exec(command[0], command, args[:len(args)+2][len(args)+1:])
}

var indexStorage [32]byte

// spawnTree creates a tree of count=N processes with fanout=N children each, and
// every process reports "ready". NAME is the index of a process, 0 for the root.
//
//	sessions        each descendant leads a session
//	exec            each descendant executes the probe again, and shares no memory with its ancestors
//	handler         each leaf waits for SIGTERM, then exits after its index times stagger-us=N
//	parent-handler  each parent blocks SIGTERM, and exits after its children
func spawnTree() {
	number, _ := sys.ParseUint(args[2].String())
	index, count := int(number), getSetting("count", 1)
	fanout := getSetting("fanout", count)
	for child := index*fanout + 1; child < min(count, (index+1)*fanout+1); child++ {
		if forkProcess() != 0 {
			continue
		}
		index, child = child, child*fanout // the loop continues with this process's children
		if hasSetting("sessions") {
			sys.Setsid()
		}
		if hasSetting("exec") {
			name := sys.NewBuffer(indexStorage[:])
			args[2] = name.AppendInt(index).CString()
			execWithEnvironment(args)
		}
	}

	isParent := index*fanout+1 < count
	isHandler := isParent && hasSetting("parent-handler") || !isParent && hasSetting("handler")
	if !isHandler {
		sys.SetSignalMask(0)
	}
	emitEvent("ready")
	events.Close() // with a pipe open, a parent would count as a master process
	switch {
	case !isHandler:
		sleepUntil(sys.NoDeadline)
	case isParent:
		for err := sys.OK; err != unix.ECHILD; {
			_, _, err = sys.Wait(sys.AnyChild, 0)
		}
	default:
		for received := (sys.Siginfo{}); received.GetSignal() == 0; {
			received = sys.WaitSignal(sys.MakeSignalSet(unix.SIGTERM), sys.NoDeadline)
		}
		sleepUntil(sys.Now().Add(time.Duration(index*getSetting("stagger-us", 0)) * time.Microsecond))
	}
}
