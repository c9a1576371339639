package forward

import (
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

// /proc does not show whether a wrapper forwards a signal. A probe stops the wrapper's
// children, so that a forwarded signal stays pending and visible, and then signals the wrapper.
// Where pending signals are not visible either, usher's signal merges with the forwarded one.

const (
	suspendTimeout   = 100 * time.Millisecond
	probeTimeout     = 250 * time.Millisecond
	interruptTimeout = 100 * time.Millisecond // Python's subprocess.run sends SIGKILL 250 ms after SIGINT
	runQueueTimeout  = time.Second            // replaces the others while a process is waiting for a CPU

	// A stopped process receives these without its parent's help.
	incidentalSignals = sys.JobControl | sys.SignalSet(1<<(unix.SIGCHLD-1)|1<<(unix.SIGSTOP-1)|1<<(unix.SIGCONT-1)|
		1<<(unix.SIGALRM-1)|1<<(unix.SIGVTALRM-1)|1<<(unix.SIGPROF-1)|1<<(unix.SIGIO-1)|1<<(unix.SIGURG-1))
)

// role is what a process does for its children once it has the shutdown signal.
type role uint8

const (
	roleUnknown       role = iota
	roleSuspending         // its children are being stopped
	roleObserved           // it has the signal
	roleObservedAgain      // its foreground child has the signal too
	roleNonHandler         // nothing
	roleSwallower          // nothing, as the probe has shown
	roleManager            // it is responsible for them
	roleServer             // likewise; for the orphans too if it is the command
)

func (r role) isProbing() bool { return r > roleUnknown && r < roleNonHandler }

// childState is a process's part in its parent's probe.
type childState uint8

const (
	childNew        childState = iota // it was started after the wrapper received the signal
	childUnobserved                   // stopping it would disturb job control
	childObserved
	childSuspended
)

type probeRecord struct {
	roleTime      sys.Instant
	pendingBefore sys.SignalSet // the signals that its parent did not send
	switchCount   uint32        // plus one, so that zero is unknown
	loopCommand   uint32        // the command line of its youngest child
	role          role
	childState    childState
	hasStopped    bool
	hasForwarded  bool
	wasOrphan     bool // when the shutdown started
}

// startDelivery signals an eligible process, or starts its probe.
func (s *selector) startDelivery(p *Process) {
	delivery := s.deliveries.Get(p)
	if delivery.role = s.classify(p); delivery.role == roleSuspending {
		delivery.Reason = ReasonProbe
		s.suspendChildren(p)
	} else if s.needsSignal(p) {
		delivery.set(ActionTerminate, s.chooseSignal(p), delivery.Reason)
	}
}

func (s *selector) classify(p *Process) role {
	signal, isIgnored := s.history.Get(p).Signal, false
	if s.needsSignal(p) {
		signal = s.chooseSignal(p)
		isIgnored = p.ignores(signal)
	}
	switch {
	case s.Mode == ModeSingleChild && (p.PID == s.Command || s.IncludesOrphans && p.Parent == nil):
		return roleServer
	case isIgnored, !p.IsHandler(signal) && (p.IsShell || p.State != procfs.Running):
		return roleNonHandler
	case !p.IsHandler(signal): // it may have just woken from sigtimedwait; if not, it exits and leaves orphans
		return roleManager
	case p.isServer:
		return roleServer
	case s.Mode == ModeProcessGroup:
		return roleManager
	case p.IsShell: // it may have started a child since /proc was listed
		return roleSuspending
	}
	for child := p.FirstChild; child != nil; child = child.NextSibling {
		if child.isObservable() && !child.IsExiting && !s.isReader(child) {
			return roleSuspending
		}
	}
	return roleManager
}

// isObservable excludes the jobs of a shell with job control, which treats a stop as
// the job's end. setsid and timeout leave the group of any shell.
func (p *Process) isObservable() bool {
	return !p.isUnsafeToStop && (p.PGID == p.Parent.PGID || p.Parent.IsShell && (p.SID != p.Parent.SID || p.HasName("timeout")))
}

// isPlainShell reports whether a probe extends to the children of p, which kill(0) or pkill reach too.
// Other parents may react to a stopped child: Apache and php-fpm wait with WUNTRACED.
func (p *Process) isPlainShell() bool {
	return p.IsShell && !p.IsExiting && !p.Caught.Has(unix.SIGTERM)
}

// findWrapper returns the process whose probe has stopped p, or nil.
func (h *History) findWrapper(p *Process) *Process {
	for p = p.Parent; p != nil && !p.IsExiting; p = p.Parent {
		if h.Get(p).role.isProbing() {
			return p
		} else if !p.isPlainShell() {
			break
		}
	}
	return nil
}

// adoptOrphans lets the probe of a script observe the members that it left as orphans and may know by a PID file.
func (s *Snapshot) adoptOrphans(history *History) {
	command := s.FindCommand()
	for link := &s.First; *link != nil && command != nil && command.IsShell && !command.IsExiting; {
		p := *link
		if record := history.Get(p); p != command && p.PGID == s.Group && !p.hasWriter && (record.wasOrphan || !history.HasStarted) {
			*link, record.wasOrphan = p.NextSibling, true
			p.Parent, p.NextSibling, command.FirstChild = command, command.FirstChild, p
		} else {
			link = &p.NextSibling
		}
	}
}

// suspendChildren reports whether all children have stopped, and whether one is waiting for a CPU to do so.
func (s *selector) suspendChildren(p *Process) (areStopped, isRunnable bool) {
	areStopped = true
	for child := p.FirstChild; child != nil; child = child.getNextBelow(p, child.isObservable() && child.isPlainShell()) {
		switch {
		case child.IsExiting || !child.isObservable():
		case s.isReader(child) && !child.IsHandler(s.Signal): // a forwarded signal terminates it either way
		case child.isStarting: // its parent may be blocked in vfork
			areStopped = false
		case s.history.Get(child).childState != childSuspended:
			s.deliveries.Get(child).Action = ActionSuspend
			areStopped, isRunnable = false, true
		case child.State != procfs.Stopped:
			areStopped, isRunnable = false, isRunnable || child.State == procfs.Running
		}
	}
	return areStopped, isRunnable
}

// isLateHandler reports whether the process installed its handler between a snapshot and the signal.
func (r *Record) isLateHandler(p *Process) bool {
	return !r.WasHandler && !r.WasIgnored && p.Caught.Has(r.Signal)
}

func (s *selector) advanceProbe(p *Process) {
	record, delivery := s.history.Get(p), s.deliveries.Get(p)
	elapsed := s.Time.Sub(record.roleTime)
	switch delivery.role = record.role; {
	case p.IsExiting:
		delivery.role = roleNonHandler
	case record.role == roleUnknown && record.Source == SourceParent, // it is still stopped, so its probe misses nothing
		record.isLateHandler(p):
		s.startDelivery(p)
	case record.role == roleSuspending:
		// An idle shell cannot start another child before the signal arrives.
		areStopped, isRunnable := s.suspendChildren(p)
		if areStopped && (p.isIdle || !p.IsShell) || elapsed >= suspendTimeout && !isRunnable || elapsed >= runQueueTimeout {
			if delivery.role = roleObserved; s.needsSignal(p) {
				reason, _ := s.checkEligibility(p)
				delivery.set(ActionTerminate, s.chooseSignal(p), min(reason, ReasonNotForwarded))
			}
		}
	case record.role.isProbing():
		s.observeWrapper(p, elapsed)
	case record.role == roleManager && record.hasForwarded && p.IsShell:
		// Its trap has signaled the application, and may now be waiting for "tail -f log &" too.
		delivery.hasOnlyIdleChildren = p.State == procfs.Sleeping
		for child := p.FirstChild; child != nil; child = child.NextSibling {
			isIdle := child.IsIdleHelper() && s.history.Get(child).childState >= childObserved || s.isReader(child)
			delivery.hasOnlyIdleChildren = delivery.hasOnlyIdleChildren && isIdle
		}
	}
}

// evidence is what the children of a signaled wrapper show.
type evidence struct {
	foreground                                       *Process // the youngest child that may be deferring a trap
	hasCommand, hasContinued, hasUnsignaled, hasMore bool
}

func (s *selector) collectEvidence(p *Process) (e evidence) {
	wrapper := s.history.Get(p)
	for child := p.FirstChild; child != nil; child = child.NextSibling {
		switch record := s.history.Get(child); {
		case record.childState == childNew:
			isLoop := p.IsShell && !child.IsForkedWithoutExec && child.commandLine == wrapper.loopCommand
			e.hasCommand = e.hasCommand || !isLoop && (p.IsShell || !child.IsExiting)
		case record.Source == SourceUsher, s.isReader(child):
			e.hasMore = wrapper.role == roleObservedAgain // the foreground pipeline has not exited yet
		case record.childState == childSuspended && record.Signal == 0 && !child.IsExiting:
			// zsh's wait continues a stopped child, which then accepts a forwarded signal unseen.
			e.hasContinued = e.hasContinued || child.State != procfs.Stopped && !child.pending.Has(unix.SIGSTOP)
			if e.hasUnsignaled = true; !child.isBackgroundJob() && !child.IsChild && child.isYoungerThan(e.foreground) {
				e.foreground = child
			}
		}
	}
	return e
}

func (s *selector) observeWrapper(p *Process, elapsed time.Duration) {
	record, delivery, e := s.history.Get(p), s.deliveries.Get(p), s.collectEvidence(p)
	timeout := probeTimeout
	if p.State == procfs.Running && (p.IsShell || p.pending.Has(record.Signal)) {
		timeout = runQueueTimeout
	} else if record.Signal == unix.SIGINT && !p.IsShell {
		timeout = interruptTimeout
	}
	isShellDone := p.IsShell && p.isIdle && p.State == procfs.Sleeping && !p.hasUnknownMasks && !e.hasCommand && !e.hasMore
	switch foreground := e.foreground; {
	case e.hasUnsignaled && !isShellDone && elapsed < timeout:
	case p.isServer:
		delivery.role = roleServer
	case record.hasForwarded || e.hasCommand || e.hasContinued:
		delivery.role = roleManager
	case p.IsShell && record.role == roleObserved && foreground != nil && foreground.FirstChild == nil &&
		!foreground.IsHandler(s.chooseSignal(foreground)) && s.needsSignal(foreground):
		delivery.role = roleObservedAgain
		s.deliveries.Get(foreground).set(ActionTerminate, s.chooseSignal(foreground), ReasonDefersTrap)
	default:
		delivery.role = roleSwallower
	}
}

func (p *Process) isYoungerThan(other *Process) bool {
	return other == nil || p.StartTime.Sub(other.StartTime) >= 0 // siblings are in order of PID
}

func (h *History) commitProbe(p *Process, delivery *Delivery, now sys.Instant) {
	record := h.Get(p)
	if delivery.Action == ActionSuspend {
		record.childState = childSuspended
	} else if delivery.Action != ActionNone && record.childState == childSuspended {
		record.childState = childObserved
	}
	if delivery.role == record.role {
		return
	}
	if record.role, record.roleTime, record.switchCount = delivery.role, now, 0; record.role != roleObserved {
		return
	}
	var youngest *Process
	for child := p.FirstChild; child != nil; child = child.NextSibling {
		state := childUnobserved
		if child.isObservable() {
			state = childObserved
		}
		h.Get(child).childState, h.Get(child).predatesShutdown = max(h.Get(child).childState, state), true
		if child.isYoungerThan(youngest) {
			youngest, record.loopCommand = child, child.commandLine
		}
	}
}
