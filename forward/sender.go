package forward

import (
	"cmp"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/log"
	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

// maxPidfd limits the descriptors that are kept for exit statuses.
const maxPidfd sys.FD = 256

// Sender performs deliveries.
type Sender struct {
	Target
	User sys.UID // of --user; zero without it
	Log  log.Logger

	sent      sys.SignalSet
	fileLimit sys.FD
	hasWarned bool
}

// Send performs the deliveries, parents first.
func (s *Sender) Send(snapshot *Snapshot, history *History, deliveries *DeliveryList) {
	if snapshot.HasProcessList {
		s.holdPipes(history)
	}
	s.SendBroadcast(deliveries.Broadcast)
	for p := snapshot.First; p != nil; p = p.Next() {
		switch delivery := deliveries.Get(p); delivery.Action {
		case ActionNone:
		case ActionKillGroup:
			s.sendSignal(recipient{pid: p.PGID, scope: ScopeGroup}, delivery.Signal)
		default:
			s.sendToProcess(p, history.Get(p), delivery)
		}
	}
}

// SendBroadcast signals a whole scope. The command is part of its group even if it has left it.
func (s *Sender) SendBroadcast(broadcast Broadcast) {
	switch scope := broadcast.Scope; {
	case scope == ScopeNone || broadcast.Signal == 0:
		return
	case scope == ScopeNamespace && sys.Getpid() == sys.InitPID:
		s.sendSignal(recipient{scope: ScopeNamespace}, broadcast.Signal)
	default:
		if scope == ScopeCommand || s.Command != 0 && sys.Getpgid(s.Command) != s.Group {
			s.sendSignal(recipient{pid: s.Command}, broadcast.Signal)
		}
		if scope != ScopeCommand {
			s.sendSignal(recipient{pid: s.Group, scope: ScopeGroup}, broadcast.Signal)
		}
	}
	if broadcast.IsShutdown {
		s.SendBroadcast(Broadcast{Scope: broadcast.Scope, Signal: unix.SIGCONT})
	}
}

func (s *Sender) sendToProcess(p *Process, record *Record, delivery *Delivery) {
	to := recipient{pid: p.PID}
	if !p.IsChild { // a child keeps its PID until usher reaps it
		// The check follows the open, so it holds for the pidfd's process. Membership is the cheaper one.
		pidfd, _ := sys.OpenPidfd(p.PID)
		if to.pidfd = max(0, pidfd.MoveAboveStderr()); (s.Group == 0 || sys.Getpgid(p.PID) != s.Group) && p.IsStale() {
			to.pidfd.Release()
			return
		}
	}
	if delivery.Action == ActionSuspend {
		s.sendSignal(to, unix.SIGSTOP)
	} else if delivery.Signal != 0 {
		s.sendSignal(to, delivery.Signal)
	}
	if delivery.Action == ActionTerminate || delivery.Action == ActionResume {
		s.sendSignal(to, unix.SIGCONT)
	}
	// The pidfd shows the exit status even if the process's own parent reaps it.
	if record.Signal != 0 && record.pidfd == 0 && to.pidfd < min(maxPidfd, s.getFileLimit()/4) {
		record.pidfd = to.pidfd
	} else {
		to.pidfd.Release()
	}
}

// recipient is the target of one system call.
type recipient struct {
	pid   sys.PID
	pidfd sys.FD // zero for none
	scope Scope  // ScopeGroup, ScopeNamespace, or zero for one process
}

func (r recipient) kill(signal sys.Signal) sys.Errno {
	switch {
	case r.scope == ScopeNamespace:
		return sys.KillNamespace(signal)
	case r.scope == ScopeGroup:
		return sys.KillGroup(r.pid, signal)
	case r.pidfd != 0:
		return sys.SendPidfdSignal(r.pidfd, signal)
	}
	return sys.Kill(r.pid, signal)
}

// sendSignal works without CAP_KILL if usher can assume the recipient's real user ID.
func (s *Sender) sendSignal(to recipient, signal sys.Signal) {
	s.sent |= sys.MakeSignalSet(signal)
	err := unix.EPERM
	if to.scope != ScopeNamespace || s.User == 0 { // kill(-1) does not report EPERM
		err = to.kill(signal)
	}
	if err == unix.EPERM {
		ownUser := sys.SetRealUID(cmp.Or(procfs.ReadStatus(to.pid).UID, s.User))
		err = to.kill(signal)
		sys.SetRealUID(ownUser)
	}
	if err != sys.OK && err != unix.ESRCH && !s.hasWarned && signal != unix.SIGSTOP {
		s.hasWarned = true
		s.Log.Warn().AppendString("cannot send ").AppendSignal(signal).AppendString(" to pid ").AppendInt(int(to.pid)).AppendString(": ").AppendErrno(err).Print()
	}
}

// holdPipes opens and closes write ends as history specifies. It opens first, because a closed
// pipe lets its reader exit. Half of the descriptors stay available for scans.
func (s *Sender) holdPipes(history *History) {
	for i := range history.pipes {
		if pipe := &history.pipes[i]; pipe.isHeld && pipe.writeEnd == 0 && pipe.reader != nil {
			if pipe.writeEnd = pipe.reader.OpenPipe(sys.FD(pipe.reader.inputFD), pipe.id); pipe.writeEnd > s.getFileLimit()/2 {
				pipe.writeEnd.Close()
				pipe.writeEnd = sys.NoFD
			}
		}
	}
	for i := range history.pipes {
		if pipe := &history.pipes[i]; !pipe.isHeld {
			pipe.writeEnd.Release()
		}
	}
}

// samplePipes precedes a scan: a reader that is asleep after its pipe was empty has processed every line.
func (h *History) samplePipes() {
	for i := range h.pipes {
		pipe := &h.pipes[i]
		pipe.reader, pipe.isEmpty = nil, pipe.state == pipeTruncated && (pipe.writeEnd <= 0 || pipe.writeEnd.GetUnreadLength() == 0)
	}
}

func (s *Sender) getFileLimit() sys.FD {
	if s.fileLimit == 0 {
		s.fileLimit = sys.GetFileLimit()
	}
	return s.fileLimit
}

// HasSent reports whether usher has ever sent signal.
func (s *Sender) HasSent(signal sys.Signal) bool { return s.sent.Has(signal) }

// RefreshGroup forgets the group once it is empty, because its ID can then be reused.
func (s *Sender) RefreshGroup() {
	if s.Command == 0 && s.Group != 0 && sys.KillGroup(s.Group, 0) == unix.ESRCH {
		s.Group = 0
	}
}
