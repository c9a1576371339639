package forward

import (
	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

// DeliveryList is the result of SelectRecipients. There is storage for one.
type DeliveryList struct {
	Broadcast        Broadcast
	IsUrgent         bool // the next step depends on a change that is expected within milliseconds
	HasSignal        bool // a live process is to receive a signal other than SIGSTOP and SIGCONT
	HasDeferred      bool // some process has yet to receive the shutdown signal
	ClosesOwnStreams bool // only usher's stdout or stderr keeps the remaining readers from EOF

	items    []Delivery
	blockers [tierCount]blockers
}

var deliveryStorage [procfs.MaxProcesses]Delivery

// Get returns the delivery for a process of the snapshot.
func (l *DeliveryList) Get(p *Process) *Delivery { return &l.items[p.index] }

// Scope is the set of processes that one kill(2) reaches.
type Scope uint8

// The scopes. Each includes the previous one.
const (
	ScopeNone Scope = iota
	ScopeCommand
	ScopeGroup
	ScopeNamespace // no more than ScopeGroup unless usher is PID 1
)

// Broadcast is a signal to a whole scope.
type Broadcast struct {
	Signal     sys.Signal
	Scope      Scope
	IsShutdown bool // SIGCONT follows
}

// Delivery is the decision about one process.
type Delivery struct {
	Signal   sys.Signal // with ActionNone, a signal that the Broadcast delivers
	WaitsFor *Process   // the process that defers this one
	Action   Action
	Reason   Reason

	role                 role
	isMember, isEligible bool
	isBelowMaster        bool
	isBelowDraining      bool
	isAboveBackground    bool
	hasOnlyIdleChildren  bool
}

func (d *Delivery) set(action Action, signal sys.Signal, reason Reason) {
	d.Action, d.Signal, d.Reason, d.WaitsFor = action, signal, reason, nil
}

// Action is what Sender does to a process.
type Action uint8

// The actions.
const (
	ActionNone      Action = iota
	ActionForward          // send Signal
	ActionTerminate        // send Signal, then SIGCONT
	ActionSuspend          // send SIGSTOP
	ActionResume           // send SIGCONT
	ActionKillGroup        // send Signal to its process group
)

// Reason is why a process does or does not receive a signal.
type Reason uint8

// The reasons. Those from ReasonNotMember on are reasons not to signal.
const (
	ReasonNone Reason = iota
	ReasonMember
	ReasonHandler
	ReasonDefersTrap
	ReasonRepeat
	ReasonCommand
	ReasonOrphan
	ReasonNotForwarded
	ReasonTruncatedInput
	ReasonEscalation
	ReasonDeadline

	ReasonNotMember
	ReasonNoHandler
	ReasonBelowMaster
	ReasonReader
	ReasonForwarded
	ReasonProbe
	ReasonParent
	ReasonServer
	ReasonBackground
	ReasonSu
	ReasonRunning
)

var reasonTexts = [...]string{
	ReasonMember:         "the whole process group receives it",
	ReasonHandler:        "it handles the signal",
	ReasonDefersTrap:     "it may be deferring its parent's trap",
	ReasonRepeat:         "it received the first shutdown signal",
	ReasonCommand:        "it is the command",
	ReasonOrphan:         "its parent has exited",
	ReasonNotForwarded:   "its parent does not forward the signal",
	ReasonTruncatedInput: "its input may be truncated",
	ReasonEscalation:     "escalation",
	ReasonDeadline:       "the grace period has expired",
	ReasonNotMember:      "it is outside the command's process group",
	ReasonNoHandler:      "it does not handle the signal",
	ReasonBelowMaster:    "its master process handles the signal",
	ReasonReader:         "it is reading a pipe",
	ReasonForwarded:      "its parent has signaled it",
	ReasonProbe:          "waiting to see whether the signal is forwarded",
	ReasonParent:         "its parent is responsible for it",
	ReasonServer:         "a server is draining",
	ReasonBackground:     "applications exit before background processes",
	ReasonSu:             "it would send SIGKILL to its child after 2s",
	ReasonRunning:        "it has not reached a sleeping state",
}

// String returns the reason as --verbose prints it.
func (r Reason) String() string { return reasonTexts[r] }
