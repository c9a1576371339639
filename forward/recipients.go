// Package forward decides which process receives which signal, and sends it. It is runtime-free.
//
// Every signal takes one path: Loader.Load, SelectRecipients, History.Commit, Sender.Send.
// Only the first and the last make system calls. docs/shutdown.md states the rules.
package forward

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// Kind is the purpose of a Request.
type Kind uint8

// The kinds. Those from KindWait on are the steps of a shutdown.
const (
	KindObserve  Kind = iota // take a snapshot only
	KindForward              // a signal that starts no shutdown
	KindRepeat               // a shutdown signal during a shutdown
	KindWait                 // let readers finish, and signal nothing
	KindShutdown             // signal the processes that have become eligible
	KindEscalate             // signal every remaining process
	KindKill
)

// Mode is the option that changes the rules.
type Mode uint8

// The modes.
const (
	ModeDefault Mode = iota
	ModeSingleChild
	ModeProcessGroup
)

// Request describes one delivery.
type Request struct {
	Kind             Kind
	Mode             Mode
	Signal           sys.Signal // for the command's group; zero for none
	TermSignal       sys.Signal // SIGTERM as rewritten, for other descendants
	IncludesOrphans  bool       // orphans count as members of the group: --wait-all
	IsAfterExit      bool       // the command's exit started the shutdown
	IsAfterInterrupt bool       // by a SIGINT from the terminal, which the whole group received
}

// groupSignals go to the whole group, whichever members handle them.
const groupSignals = sys.JobControl | sys.Uncatchable | 1<<(unix.SIGCONT-1)

type selector struct {
	Request
	*Snapshot
	history         *History
	deliveries      *DeliveryList
	isCommandServer bool
}

// SelectRecipients decides what each process receives. It writes only deliveries.
func SelectRecipients(snapshot *Snapshot, history *History, request Request, deliveries *DeliveryList) {
	s := selector{Request: request, Snapshot: snapshot, history: history, deliveries: deliveries}
	if *deliveries = (DeliveryList{}); !snapshot.HasProcessList {
		s.selectBroadcast()
		deliveries.HasSignal = deliveries.Broadcast.IsShutdown
		return
	}
	deliveries.items = deliveryStorage[:len(history.Records)]
	clear(deliveries.items)
	s.markMembers()
	switch request.Kind {
	case KindForward:
		s.selectHandlers()
	case KindRepeat:
		s.selectSignaled()
	case KindWait:
		s.selectOwnStreams()
	case KindShutdown:
		s.selectEligible()
		s.selectOwnStreams()
	case KindEscalate:
		s.selectRemaining()
	case KindKill:
		s.selectAll()
	}
	for p := s.First; p != nil; p = p.Next() {
		deliveries.HasSignal = deliveries.HasSignal || deliveries.Get(p).Signal != 0 && !p.IsExiting
	}
}

// markMembers finds the processes that count as the command's group.
func (s *selector) markMembers() {
	for p := s.First; p != nil; p = p.Next() {
		isMember := p.PID == s.Command || p.PGID == s.Group && s.Group != 0 || s.history.Get(p).isMember
		if parent := p.Parent; parent == nil {
			isMember = isMember || s.IncludesOrphans
		} else if !isMember && s.deliveries.Get(parent).isMember {
			isMember = parent.PGID == p.PGID || s.Mode != ModeProcessGroup && s.isForegroundSession(p)
		}
		s.deliveries.Get(p).isMember = isMember
	}
}

// isForegroundSession recognizes an application that only setsid has removed from the
// group: the child of su, or a script's last command or master, such as php-fpm.
func (s *selector) isForegroundSession(p *Process) bool {
	younger := p.NextSibling
	for younger != nil && s.history.IsReader(younger) {
		younger = younger.NextSibling
	}
	return p.Parent.isSu() || p.isObservable() && (p.IsMaster || !p.isBackgroundJob() && younger == nil)
}

// selectHandlers selects the recipients of a signal that starts no shutdown.
func (s *selector) selectHandlers() {
	if s.Mode != ModeProcessGroup && !groupSignals.Has(s.Signal) {
		if s.selectHandlersPass(false) || s.selectHandlersPass(true) {
			return
		}
	}
	s.deliveries.Broadcast = Broadcast{Scope: ScopeGroup, Signal: s.Signal}
	for p := s.First; p != nil; p = p.Next() {
		if delivery := s.deliveries.Get(p); p.PID == s.Command || p.PGID == s.Group {
			delivery.set(ActionNone, s.Signal, ReasonMember)
		} else if delivery.isMember {
			delivery.set(ActionForward, s.Signal, ReasonMember)
		}
	}
}

func (s *selector) selectHandlersPass(includesReaders bool) (hasRecipient bool) {
	for p := s.First; p != nil; p = p.Next() {
		delivery, parent := s.deliveries.Get(p), p.Parent
		delivery.isBelowMaster = parent != nil && (parent.IsMaster || s.deliveries.Get(parent).isBelowMaster)
		switch {
		case p.IsExiting:
		case !delivery.isMember:
			delivery.Reason = ReasonNotMember
		case s.Mode == ModeSingleChild && parent != nil:
			delivery.Reason = ReasonParent
		case delivery.isBelowMaster:
			delivery.Reason = ReasonBelowMaster
		case parent != nil && parent.IsShell && s.deliveries.Get(parent).Action == ActionForward && p.HasName("sleep") && !p.isBackgroundJob():
			delivery.set(ActionForward, s.Signal, ReasonDefersTrap)
		case !p.IsHandler(s.Signal):
			delivery.Reason = ReasonNoHandler
		case s.isReader(p) && (!includesReaders || p.catchesOnlyToCleanUp()):
			delivery.Reason = ReasonReader
		default:
			delivery.set(ActionForward, s.Signal, ReasonHandler)
			hasRecipient = true
		}
	}
	return hasRecipient
}

// selectSignaled repeats a shutdown signal for the processes that have no parent to repeat it.
func (s *selector) selectSignaled() {
	for p := s.First; p != nil; p = p.Next() {
		source := s.history.Get(p).Source
		if !p.IsExiting && (source == SourceUsher || source != SourceNone && p.isOrphan()) {
			s.deliveries.Get(p).set(ActionForward, s.replaceIgnored(p, s.Signal), ReasonRepeat)
		}
	}
}

// selectAll selects every descendant for SIGKILL.
func (s *selector) selectAll() {
	s.deliveries.Broadcast = Broadcast{Scope: ScopeGroup, Signal: unix.SIGKILL}
	if s.First == nil { // the remaining children are hidden
		s.deliveries.Broadcast.Scope = ScopeNamespace
	}
	previousGroup := s.Group
	for p := s.First; p != nil; p = p.Next() {
		// A process that keeps forking and exiting evades any list, but not a signal
		// to its group. Another session holds only descendants, unless usher has left it.
		if p.IsChild && p.SID != s.session && p.PGID != previousGroup && (p.PPID == sys.InitPID || p.PPID != s.session) {
			s.deliveries.Get(p).set(ActionKillGroup, unix.SIGKILL, ReasonDeadline)
			previousGroup = p.PGID
		} else if !p.IsExiting {
			s.deliveries.Get(p).set(ActionForward, unix.SIGKILL, ReasonDeadline)
		}
	}
}

// selectBroadcast serves a request that needs no process list, or for which /proc provides none.
func (s *selector) selectBroadcast() {
	broadcast := Broadcast{Scope: ScopeGroup, Signal: s.Signal}
	if s.Command != 0 && (s.Mode == ModeSingleChild || s.isCommandAlone) {
		broadcast.Scope = ScopeCommand
	} else if s.IncludesOrphans {
		broadcast.Scope = ScopeNamespace
	}
	switch s.Kind {
	case KindObserve, KindWait:
		broadcast = Broadcast{}
	case KindShutdown, KindEscalate:
		broadcast = s.widenBroadcast(broadcast)
	case KindKill:
		broadcast = Broadcast{Scope: ScopeNamespace, Signal: unix.SIGKILL}
	}
	s.deliveries.Broadcast = broadcast
}

// widenBroadcast returns the next step of a shutdown without /proc: each scope
// receives the signal once the narrower one is empty.
func (s *selector) widenBroadcast(first Broadcast) Broadcast {
	previous := s.history.broadcast
	next := Broadcast{Scope: ScopeGroup, Signal: s.TermSignal, IsShutdown: true}
	switch isGroupEmpty := s.Command == 0 && s.Group == 0; {
	case s.history.HasStarted && s.Kind != KindEscalate:
		// The next scan may succeed. Until then, no process stays stopped for a probe.
		return Broadcast{Scope: ScopeGroup, Signal: unix.SIGCONT}
	case isGroupEmpty && previous.Scope != ScopeNamespace:
		next.Scope = ScopeNamespace
	case previous.Scope == ScopeNone && !s.IsAfterInterrupt:
		next.Scope, next.Signal = first.Scope, first.Signal
	case previous.Scope == ScopeCommand && s.Command == 0:
	case s.Kind == KindEscalate && previous.Signal != s.TermSignal: // the members may have ignored SIGINT
	default:
		return Broadcast{}
	}
	return next
}
