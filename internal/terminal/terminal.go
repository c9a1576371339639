// Package terminal makes the command's group the terminal's foreground group, and
// makes job control work across the two groups. It is runtime-free.
package terminal

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

// Terminal is usher's controlling terminal, if it has one.
type Terminal struct {
	fd                     sys.FD
	commandPGID            sys.PID
	commandNeedsForeground bool // the command gets the terminal whenever usher's group has it
	commandIsForeground    bool
	savedTermios           sys.Termios // from before the command had the foreground
	isStopRequested        bool        // a process, not the terminal, sent usher a job-control signal
}

// NewDetached is the Terminal of an usher that takes no part in job control.
func NewDetached() Terminal { return Terminal{fd: sys.NoFD} }

// Open decides whether the command starts in the foreground. In a pipeline it
// does not, because a peer such as a pager may need the terminal.
func Open() Terminal {
	if _, controlling := sys.Stdin.GetForegroundGroup(); !controlling {
		return NewDetached()
	}
	t := Terminal{fd: sys.Stdin, commandNeedsForeground: !isPiped(sys.Stdout) && !isPiped(sys.Stderr)}
	if t.commandIsForeground = t.commandNeedsForeground && t.isForeground(); t.commandIsForeground {
		t.savedTermios = t.fd.GetTermios()
	}
	return t
}

func isPiped(fd sys.FD) bool {
	info, _ := fd.Stat()
	return info.HasType(unix.S_IFIFO) || info.HasType(unix.S_IFSOCK)
}

// SetChildForeground runs in the command's process, before its exec.
func (t *Terminal) SetChildForeground() {
	if t.commandIsForeground {
		t.fd.SetForegroundGroup(sys.Getpid())
	}
}

// SetCommandPGID records the group that the command leads.
func (t *Terminal) SetCommandPGID(group sys.PID) { t.commandPGID = group }

// IsCommandForeground reports whether the terminal's signals go straight to the command.
func (t *Terminal) IsCommandForeground() bool { return t.commandIsForeground }

// findControllingTerminal searches beyond stdin, and reports whether there is one.
func (t *Terminal) findControllingTerminal() bool {
	for fd := sys.Stdout; t.fd == sys.NoFD && fd <= sys.Stderr; fd++ {
		if _, controlling := fd.GetForegroundGroup(); controlling {
			t.fd = fd
		}
	}
	if t.fd == sys.NoFD {
		opened, _ := sys.Open("/dev/tty", unix.O_RDWR)
		t.fd = opened.MoveAboveStderr()
	}
	return t.fd != sys.NoFD
}

func (t *Terminal) isForeground() bool {
	foreground, controlling := t.fd.GetForegroundGroup()
	// All groups outside the PID namespace have the ID zero.
	return controlling && foreground == sys.Getpgid(sys.Self) && (foreground != 0 || t.fd.CanRead())
}

func (t *Terminal) setCommandForeground() {
	t.savedTermios, t.commandNeedsForeground, t.commandIsForeground = t.fd.GetTermios(), true, true
	t.fd.SetForegroundGroup(t.commandPGID)
}

// RestoreForeground returns the terminal to usher's group. A command that a signal
// terminated could not restore the termios attributes.
func (t *Terminal) RestoreForeground(restoresTermios bool) {
	if !t.commandIsForeground {
		return
	}
	if t.commandIsForeground = false; restoresTermios {
		t.fd.SetTermios(&t.savedTermios)
	}
	t.fd.SetForegroundGroup(sys.Getpgid(sys.Self))
}

// RetainForeground keeps the foreground for usher's group, until the command's group stops because it needs it.
func (t *Terminal) RetainForeground() {
	t.RestoreForeground(false)
	t.commandNeedsForeground = false
}

// HandleSignal updates the foreground group for a signal that usher has received, and reports whether that consumes it.
func (t *Terminal) HandleSignal(received *sys.Siginfo) (isConsumed bool) {
	switch signal := received.GetSignal(); {
	case signal == unix.SIGCONT:
		t.isStopRequested = false
		t.handleContinue()
	case sys.JobControl.Has(signal):
		t.isStopRequested = !received.IsFromKernel()
		if isConsumed = received.IsFromKernel() && signal != unix.SIGTSTP && t.commandIsForeground; isConsumed {
			// A pipeline peer in usher's own group has stopped because it needs the terminal.
			t.RetainForeground()
			_ = sys.KillGroup(sys.Getpgid(sys.Self), unix.SIGCONT)
			sys.DiscardSignal(unix.SIGCONT)
		}
	}
	return isConsumed
}

// handleContinue follows a shell that has moved usher to the foreground or the background.
func (t *Terminal) handleContinue() {
	if !t.commandNeedsForeground {
		return
	}
	if t.isForeground() {
		t.setCommandForeground()
	} else if foreground, _ := t.fd.GetForegroundGroup(); foreground != t.commandPGID && !sys.IsSessionLeader() {
		t.commandIsForeground = false
	}
}

// StopEvent describes a stop of the command.
type StopEvent struct {
	PID        sys.PID
	Signal     sys.Signal
	MaySuspend bool // usher has no deadline to keep
}

// HandleCommandStop does what the stop would have done without usher in between,
// and reports whether the command is to be continued.
func (t *Terminal) HandleCommandStop(stop StopEvent) (needsContinue bool) {
	if t.commandPGID == 0 || !t.findControllingTerminal() {
		return false
	}
	needsTerminal := stop.Signal == unix.SIGTTIN || stop.Signal == unix.SIGTTOU
	if needsTerminal && !t.isStopRequested && (t.isForeground() || sys.IsSessionLeader()) {
		t.setCommandForeground()
		return true
	}
	if stop.Signal == unix.SIGSTOP {
		// Editors catch Ctrl-Z and stop themselves with SIGSTOP. Any other SIGSTOP stays in effect.
		if stat, err := procfs.ReadStat(stop.PID); err == sys.OK && !stat.Caught.Has(unix.SIGTSTP) {
			return false
		}
		stop.Signal = unix.SIGTSTP
	}
	if stop.MaySuspend && t.suspend(stop.Signal) {
		return false // the SIGCONT that woke usher is forwarded next
	}
	return !needsTerminal && !t.isStopRequested
}

// suspend stops usher until its shell continues it. Where no shell could, as for
// PID 1 or in an orphaned group, the kernel discards the signal and suspend returns false.
func (t *Terminal) suspend(signal sys.Signal) bool {
	raiseSignal(signal, t.commandIsForeground)
	return sys.GetPendingSignals().Has(unix.SIGCONT)
}

// RaiseInterrupt terminates usher by SIGINT, which ends a calling shell's loop. It returns if usher is PID 1.
func RaiseInterrupt(includesGroup bool) { raiseSignal(unix.SIGINT, includesGroup) }

// raiseSignal applies the default action of a terminal's signal. If only the command's
// group received it, usher's group does now: it would have reached a calling script too.
func raiseSignal(signal sys.Signal, includesGroup bool) {
	self := sys.Getpid()
	if self == sys.InitPID {
		return
	}
	if !includesGroup || sys.KillGroup(sys.Getpgid(sys.Self), signal) != sys.OK {
		_ = sys.Kill(self, signal)
	}
	if sys.SetSigaction(signal, nil).Handler != sys.Ignore {
		sys.SetSigaction(signal, &sys.Sigaction{Handler: sys.Default}) // a default build has a handler
	}
	sys.SetSignalMask(sys.AllSignals &^ sys.MakeSignalSet(signal))
	sys.SetSignalMask(sys.AllSignals)
}

// DetachTerminal releases the controlling terminal, for the command's new session to take.
func DetachTerminal() {
	if sys.Stdin.DetachControllingTTY() && sys.IsSessionLeader() {
		sys.DiscardSignal(unix.SIGHUP)
		sys.DiscardSignal(unix.SIGCONT)
	}
}
