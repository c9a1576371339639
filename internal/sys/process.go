package sys

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PID identifies a process, a process group or a session. Zero is none, or one
// that lies outside usher's PID namespace.
type PID int32

// The PIDs with a special meaning.
const (
	InitPID  PID = 1
	Self     PID = 0  // in Getpgid, Getsid and Setpgid
	AnyChild PID = -1 // in Wait
)

// ExitCode is what a process returns to its parent.
type ExitCode uint8

// Getpid returns usher's PID.
func Getpid() PID { return PID(callForValue(unix.SYS_GETPID, 0)) }

// Getppid returns the parent's PID.
func Getppid() PID { return PID(callForValue(unix.SYS_GETPPID, 0)) }

// Getpgid returns a process's group.
func Getpgid(pid PID) PID { return PID(callForValue(unix.SYS_GETPGID, uintptr(pid))) }

// Getsid returns a process's session.
func Getsid(pid PID) PID { return PID(callForValue(unix.SYS_GETSID, uintptr(pid))) }

// IsSessionLeader reports whether usher's session, and so its terminal, was created for it.
func IsSessionLeader() bool { return Getsid(Self) == Getpid() }

// Setpgid puts a process in a new group of its own.
func Setpgid(pid PID) { _ = callForErrno(unix.SYS_SETPGID, uintptr(pid), 0, 0) }

// Setsid puts the caller in a new session of its own.
func Setsid() { _ = callForErrno(unix.SYS_SETSID, 0, 0, 0) }

// Fork returns the child's PID in the parent and zero in the child.
func Fork() (PID, Errno) {
	first, second := GetCloneArgs(0)
	pid, _, err := unix.RawSyscall6(unix.SYS_CLONE, first, second, 0, 0, 0, 0)
	return PID(pid), err
}

// GetCloneArgs returns the first two arguments of clone, for a child that keeps the stack pointer.
func GetCloneArgs(flags uintptr) (first, second uintptr) {
	if runtime.GOARCH == "s390x" { // the stack precedes the flags
		return 0, flags | uintptr(unix.SIGCHLD)
	}
	return flags | uintptr(unix.SIGCHLD), 0
}

// Exec returns only when it fails.
func Exec(path CString, args, env CStringArray) Errno {
	_, _, err := unix.RawSyscall(unix.SYS_EXECVE, uintptr(unsafe.Pointer(path.first)),
		uintptr(unsafe.Pointer(unsafe.SliceData(args))), uintptr(unsafe.Pointer(unsafe.SliceData(env))))
	return err
}

// Exit terminates the process.
func Exit(code ExitCode) { _ = callForErrno(unix.SYS_EXIT_GROUP, uintptr(code), 0, 0) }

// Wait is wait4.
func Wait(pid PID, options int) (child PID, status unix.WaitStatus, err Errno) {
	result, _, err := unix.RawSyscall6(unix.SYS_WAIT4, uintptr(pid), uintptr(unsafe.Pointer(&status)), uintptr(options), 0, 0, 0)
	return PID(result), status, err
}

// OpenPidfd returns a descriptor that is unaffected by the reuse of pid, and is readable
// once the process has exited. It requires Linux 5.3.
func OpenPidfd(pid PID) (FD, Errno) {
	fd, _, err := unix.RawSyscall(unix.SYS_PIDFD_OPEN, uintptr(pid), 0, 0)
	return FD(fd), err
}

// Getwd returns the working directory in buffer, or "" if it has been removed.
func Getwd(buffer []byte) string {
	length, _, _ := unix.RawSyscall(unix.SYS_GETCWD, uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), 0)
	return AliasString(buffer[:max(0, int(length)-1)])
}

// SetSubreaper makes usher adopt the orphans among its descendants.
func SetSubreaper() Errno { return callForErrno(unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1, 0) }

// IsSubreaper reports whether usher adopts the orphans among its descendants.
func IsSubreaper() bool { return getPrctlValue(unix.PR_GET_CHILD_SUBREAPER) != 0 }

// SetParentDeathSignal requests signal when parent exits, and raises it if that has happened already.
func SetParentDeathSignal(parent PID, signal Signal) {
	_ = callForErrno(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(signal), 0)
	if Getppid() != parent {
		_ = Kill(Getpid(), signal)
	}
}

func getPrctlValue(option uintptr) (value int32) {
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, option, uintptr(unsafe.Pointer(&value)), 0)
	return value
}
