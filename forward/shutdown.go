package forward

import (
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

// These limit the wait for a process to handle an application's last output.
const (
	sleepTimeout    = 100 * time.Millisecond
	followerTimeout = 1500 * time.Millisecond // BusyBox's tail polls once per second
)

// tier orders the eligible processes. Each tier waits until the signaled processes of the earlier ones have exited.
type tier uint8

const (
	tierApplication tier = iota
	tierBackground
	tierLogFollower
	tierCount
)

// blockers holds the running processes that a tier waits for.
type blockers struct {
	first *Process
	// A parent may itself be waiting for a background process, which then waits only for this one.
	independent *Process
}

// selectEligible performs one step of a shutdown.
func (s *selector) selectEligible() {
	for p := s.First; p != nil; p = p.Next() {
		s.advanceProbe(p)
		if p.PID == s.Command && !p.IsExiting {
			s.isCommandServer = s.history.Get(p).role == roleServer || !s.history.HasStarted && !p.isSu() && s.classify(p) == roleServer
		}
	}
	for tier := range tierCount {
		s.findBlockers(tier)
		for p := s.First; p != nil; p = p.Next() {
			s.selectProcess(p, tier)
		}
	}
	for p := s.First; p != nil; p = p.Next() {
		s.finishStep(p)
	}
	if !s.history.HasStarted && (s.Mode == ModeProcessGroup || s.Count >= largeTreeSize) {
		s.mergeIntoBroadcast()
	}
}

func (s *selector) selectProcess(p *Process, current tier) {
	delivery := s.deliveries.Get(p)
	if !s.needsSignal(p) || delivery.Signal != 0 || delivery.role.isProbing() {
		return
	}
	delivery.Reason, delivery.WaitsFor = s.checkEligibility(p)
	delivery.isEligible = delivery.WaitsFor == nil
	tier := s.getTier(p)
	blocker := s.deliveries.blockers[tier].first
	if delivery.isBelowDraining {
		blocker = s.deliveries.blockers[tier].independent
	}
	switch {
	case s.isReader(p):
		delivery.Reason, delivery.WaitsFor = ReasonReader, nil
	case !delivery.isEligible:
	case p.isSu() && s.Mode != ModeProcessGroup, s.history.Get(p).Reason == ReasonSu:
		delivery.Reason = ReasonSu
	case tier > current || blocker != nil:
		delivery.Reason, delivery.WaitsFor = ReasonBackground, blocker
	case s.isBusy(p, tier):
		delivery.Reason, s.deliveries.IsUrgent = ReasonRunning, true
	default:
		s.startDelivery(p)
	}
}

// isBusy reports whether a process is about to call exec or to start a command, or is handling an application's last output.
func (s *selector) isBusy(p *Process, tier tier) bool {
	var elapsed time.Duration
	if record := s.history.Get(p); record.Reason == ReasonRunning {
		elapsed = s.Time.Sub(record.reasonTime)
	}
	switch {
	case p.isStarting, p.IsShell && p.State == procfs.Running && elapsed < sleepTimeout:
		return s.Mode != ModeProcessGroup || s.IsAfterExit
	case tier == tierApplication || !s.history.hasDrained && !s.IsAfterExit:
		return false
	case tier == tierLogFollower:
		return (p.State == procfs.Running || p.hasUncopiedData) && elapsed < followerTimeout
	}
	return p.State == procfs.Running && elapsed < sleepTimeout
}

// needsSignal is true until the process has received a signal that it does not ignore.
func (s *selector) needsSignal(p *Process) bool {
	record, signal := s.history.Get(p), s.chooseSignal(p)
	return !p.IsExiting && signal != 0 && (record.Signal == 0 || record.WasIgnored && !p.ignores(signal) && signal != record.Signal)
}

func (s *selector) chooseSignal(p *Process) sys.Signal {
	switch {
	case !s.deliveries.Get(p).isMember:
		return s.replaceIgnored(p, s.TermSignal)
	case s.isGroupRecipient(p):
		return s.Signal
	}
	return s.replaceIgnored(p, s.Signal)
}

// replaceIgnored falls back on SIGTERM: a script's "&" makes a process ignore SIGINT and SIGQUIT.
func (s *selector) replaceIgnored(p *Process, signal sys.Signal) sys.Signal {
	switch {
	case p.PID == s.Command || !p.ignores(signal):
		return signal
	case !p.ignores(s.TermSignal):
		return s.TermSignal
	}
	return unix.SIGTERM
}

func (s *selector) isGroupRecipient(p *Process) bool {
	record := s.history.Get(p)
	return s.Mode == ModeProcessGroup && record.predatesShutdown && record.Signal == 0 && (p.PGID == s.Group || p.PID == s.Command)
}

// checkEligibility returns the process that is responsible for p, or nil if usher is.
func (s *selector) checkEligibility(p *Process) (Reason, *Process) {
	input := s.history.getStageInput(p)
	switch {
	case p.PID == s.Command:
		return ReasonCommand, nil
	case input != nil && input.state == pipeConsumed:
		return ReasonTruncatedInput, nil
	case s.isGroupRecipient(p):
		return ReasonMember, nil
	case p.isOrphan() && s.isCommandServer:
		return ReasonServer, s.FindCommand()
	case p.isOrphan():
		return ReasonOrphan, nil
	case s.isReleased(p):
		return ReasonNotForwarded, nil
	}
	switch role := s.deliveries.Get(p.Parent).role; {
	case role == roleServer:
		return ReasonServer, p.Parent
	case role.isProbing():
		return ReasonProbe, p.Parent
	}
	return ReasonParent, p.Parent
}

// isReleased reports whether a process's parent is known not to signal it.
func (s *selector) isReleased(p *Process) bool {
	parent, record := p.Parent, s.history.Get(p)
	switch delivery := s.deliveries.Get(parent); delivery.role {
	case roleUnknown: // the parents that are signaled after their children
		isWriter := parent.stdin != 0 && (p.outputs[0] == parent.stdin || p.outputs[1] == parent.stdin)
		return delivery.isEligible && (parent.isSu() || parent.isLogFollower || s.isReader(parent) && (isWriter || parent.PID == s.Command))
	case roleNonHandler:
		return record.predatesShutdown || !s.history.Get(parent).WasIgnored
	case roleSwallower:
		return record.childState >= childObserved && (parent.IsShell || !p.isLogFollower)
	case roleManager:
		return delivery.hasOnlyIdleChildren
	}
	return false
}

func (s *selector) getTier(p *Process) tier {
	input := s.history.getStageInput(p)
	switch {
	case s.isGroupRecipient(p), input != nil && input.state == pipeConsumed, p.PID == s.Command && s.Mode == ModeSingleChild:
		return tierApplication
	case p.isLogFollower:
		return tierLogFollower
	case p.PID == s.Command, s.deliveries.Get(p).isMember && (p.FirstChild != nil || p.isStarting || p.IsHandler(s.chooseSignal(p))):
		return tierApplication
	}
	return tierBackground
}

// isDraining reports whether a process has its signal, or is about to, and may take time to exit.
func (s *selector) isDraining(p *Process) bool {
	record, delivery := s.history.Get(p), s.deliveries.Get(p)
	return !p.IsExiting && (record.WasHandler || delivery.role.isProbing() || delivery.Reason == ReasonRunning ||
		delivery.Signal != 0 && p.IsHandler(delivery.Signal) && !p.ignores(delivery.Signal))
}

func (s *selector) findBlockers(tier tier) {
	if tier == tierApplication {
		return
	}
	for p := s.First; p != nil; p = p.Next() {
		delivery := s.deliveries.Get(p)
		delivery.isBelowDraining = p.Parent != nil && (s.isDraining(p.Parent) || s.deliveries.Get(p.Parent).isBelowDraining)
		for above := p.Parent; delivery.Reason == ReasonBackground && above != nil && !s.deliveries.Get(above).isAboveBackground; above = above.Parent {
			s.deliveries.Get(above).isAboveBackground = true
		}
	}
	for p := s.First; p != nil; p = p.Next() {
		if delivery := s.deliveries.Get(p); s.isDraining(p) && (delivery.isMember || tier == tierLogFollower) {
			if s.deliveries.blockers[tier].first = p; !delivery.isAboveBackground {
				s.deliveries.blockers[tier].independent = p
			}
		}
	}
}

// finishStep continues a process that has no reason to stay stopped, and sums up the step.
func (s *selector) finishStep(p *Process) {
	record, delivery, list := s.history.Get(p), s.deliveries.Get(p), s.deliveries
	// Besides a probe, SIGTSTP may have stopped the whole group, and sudo stops itself when its child stops.
	if (record.childState == childSuspended || p.State == procfs.Stopped) && delivery.Action == ActionNone && delivery.role != roleSuspending {
		if wrapper := s.history.findWrapper(p); record.Signal != 0 || wrapper == nil || !list.Get(wrapper).role.isProbing() {
			delivery.Action = ActionResume
		}
	}
	if record.Source == SourceParent {
		delivery.Reason = ReasonForwarded
	}
	input := s.history.findPipe(record.input)
	isPipeEnding := input != nil && input.reader != nil && input.state != pipeOpen && (input.state == pipeTruncated || s.Time.Sub(input.stateTime) <= statusTimeout)
	list.IsUrgent = list.IsUrgent || delivery.role.isProbing() || isPipeEnding
	list.HasDeferred = list.HasDeferred || delivery.Signal == 0 && s.needsSignal(p)
}

// mergeIntoBroadcast uses kill(-pgid) if no member is exempt: for -g, or to terminate many non-handlers in one call.
func (s *selector) mergeIntoBroadcast() {
	for p := s.First; p != nil; p = p.Next() {
		isIncluded := p.PGID == s.Group && s.deliveries.Get(p).Signal == s.Signal && (s.Mode == ModeProcessGroup || !p.IsHandler(s.Signal))
		if (p.PGID == s.Group || p.PID == s.Command) && !isIncluded && !p.IsExiting {
			return
		}
	}
	for p := s.First; p != nil; p = p.Next() {
		if delivery := s.deliveries.Get(p); p.PGID == s.Group && delivery.Signal != 0 {
			delivery.Action, s.deliveries.Broadcast = ActionNone, Broadcast{Scope: ScopeGroup, Signal: s.Signal, IsShutdown: true}
		}
	}
}

// selectRemaining performs the escalation. A trap's cleanup command does not predate the shutdown.
func (s *selector) selectRemaining() {
	for p := s.First; p != nil; p = p.Next() {
		record, delivery := s.history.Get(p), s.deliveries.Get(p)
		signal := s.chooseSignal(p)
		if p.hasUnknownMasks && record.Source == SourceUsher && record.Signal != unix.SIGTERM {
			signal = unix.SIGTERM // it may have ignored the first signal
		} else if !s.needsSignal(p) && !record.isUnconfirmed && (record.Signal == 0 || record.execID == p.ExecID) {
			signal = 0
		}
		if delivery.role = max(record.role, roleNonHandler); record.role.isProbing() {
			delivery.role = roleManager
		}
		if signal != 0 && !p.IsExiting && (record.predatesShutdown || record.Reason == ReasonBackground) && !s.isReader(p) {
			delivery.set(ActionTerminate, signal, ReasonEscalation)
			delivery.role = roleManager
		}
		s.finishStep(p)
	}
}
