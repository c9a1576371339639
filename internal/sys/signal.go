package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Signal is a signal's number. Zero is none.
type Signal = unix.Signal

// The real-time signals, numbered as glibc does. It reserves the two below them.
const (
	RTMin Signal = 34
	RTMax Signal = 64
)

// SignalSet is a set of signals in the kernel's layout.
type SignalSet uint64

const setSize = unsafe.Sizeof(SignalSet(0))

// Sets with a fixed meaning.
const (
	AllSignals   = ^SignalSet(0)
	ChildSignal  = SignalSet(1 << (unix.SIGCHLD - 1))
	Uncatchable  = SignalSet(1<<(unix.SIGKILL-1) | 1<<(unix.SIGSTOP-1))
	libcReserved = SignalSet(1<<(RTMin-2) | 1<<(RTMin-3))
	Forwardable  = AllSignals &^ (Uncatchable | ChildSignal | libcReserved)
	JobControl   = SignalSet(1<<(unix.SIGTSTP-1) | 1<<(unix.SIGTTIN-1) | 1<<(unix.SIGTTOU-1))
)

// MakeSignalSet returns the set that holds signal, or the empty set if that is no signal.
func MakeSignalSet(signal Signal) SignalSet { return 1 << uint(signal-1) }

// Has reports whether signal is in the set.
func (s SignalSet) Has(signal Signal) bool { return s&MakeSignalSet(signal) != 0 }

// Siginfo is a signal that was accepted: the kernel's siginfo.
type Siginfo struct {
	number, _, code int32
	_               [0]uintptr // the union that follows is aligned for a pointer
	Sender          PID
	_               [112]byte
}

// GetSignal returns which signal it is, or zero if the wait ended without one.
func (r *Siginfo) GetSignal() Signal { return Signal(r.number) }

// IsFromKernel distinguishes a terminal's signal from one that a process sent.
func (r *Siginfo) IsFromKernel() bool {
	const siKernel = 0x80
	return r.code == siKernel
}

// WaitSignal waits until the given instant for one of the blocked signals in set.
// It also returns early, with none, after usher was stopped and continued.
func WaitSignal(set SignalSet, until Instant) (received Siginfo) {
	var timeout unix.Timespec
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&set)),
		uintptr(unsafe.Pointer(&received)), uintptr(unsafe.Pointer(until.toTimespec(&timeout))), setSize, 0, 0)
	return received
}

// PeekChild returns a child that has exited, without reaping it, or zero if there is none.
func PeekChild() PID {
	var info Siginfo
	_, _, _ = unix.RawSyscall6(unix.SYS_WAITID, unix.P_ALL, 0, uintptr(unsafe.Pointer(&info)), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, 0, 0)
	return info.Sender
}

// DiscardSignal accepts and ignores one pending signal that usher itself caused.
func DiscardSignal(signal Signal) { WaitSignal(MakeSignalSet(signal), NoWait) }

// GetPendingSignals returns the blocked signals that are pending.
func GetPendingSignals() (set SignalSet) {
	_, _, _ = unix.RawSyscall(unix.SYS_RT_SIGPENDING, uintptr(unsafe.Pointer(&set)), setSize, 0)
	return set
}

// SetSignalMask replaces the set of blocked signals.
func SetSignalMask(set SignalSet) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&set)), 0, setSize, 0, 0)
}

// OpenSignalfd returns a descriptor that is readable while one of set is pending.
func OpenSignalfd(set SignalSet) (FD, Errno) {
	fd, _, err := unix.RawSyscall6(unix.SYS_SIGNALFD4, ^uintptr(0), uintptr(unsafe.Pointer(&set)), setSize, unix.SFD_CLOEXEC, 0, 0)
	return FD(fd), err
}

// Handler is the address of a signal handler, or one of the two dispositions.
type Handler uintptr

// The dispositions that run no code.
const (
	Default Handler = 0
	Ignore  Handler = 1
)

// Sigaction is the kernel's sigaction.
type Sigaction struct {
	Handler Handler
	_       uintptr    // flags
	rest    [3]uintptr // the mask and the return address, in a layout that varies
}

// WithFinalHandler returns the action with a handler that never returns, and
// that no other signal interrupts.
func (a Sigaction) WithFinalHandler(handler Handler) Sigaction {
	const ones = ^uintptr(0)
	a.Handler, a.rest = handler, [...]uintptr{ones, ones, ones}
	return a
}

// SetSigaction returns the signal's action and, unless next is nil, replaces it.
func SetSigaction(signal Signal, next *Sigaction) (previous Sigaction) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&previous)), setSize, 0, 0)
	return previous
}

// Kill signals one process. The values that kill(2) reads as a broadcast are rejected.
func Kill(pid PID, signal Signal) Errno {
	if pid <= 0 {
		return unix.ESRCH
	}
	return callForErrno(unix.SYS_KILL, uintptr(pid), uintptr(signal), 0)
}

// KillGroup signals a process group. Groups 0 and 1 would be broadcasts, and are rejected.
func KillGroup(group PID, signal Signal) Errno {
	if group <= 1 {
		return unix.ESRCH
	}
	return callForErrno(unix.SYS_KILL, uintptr(-group), uintptr(signal), 0)
}

// KillNamespace signals the whole PID namespace. It does nothing unless usher is its init.
func KillNamespace(signal Signal) Errno {
	if Getpid() != InitPID {
		return unix.ESRCH
	}
	return callForErrno(unix.SYS_KILL, ^uintptr(0), uintptr(signal), 0)
}

// SendPidfdSignal signals the process of a pidfd.
func SendPidfdSignal(process FD, signal Signal) Errno {
	return callForErrno(unix.SYS_PIDFD_SEND_SIGNAL, uintptr(process), uintptr(signal), 0)
}
