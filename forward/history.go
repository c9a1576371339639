package forward

import (
	"math/bits"
	"sort"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
	"example.com/usher/reaper"
)

// Source is the sender of a shutdown signal.
type Source uint8

// The sources.
const (
	SourceNone Source = iota
	SourceUsher
	SourceParent
	SourceTerminal
)

// Record is what one process has received, and how it exited.
type Record struct {
	Name       procfs.Name
	PID, PPID  sys.PID // the parent is the first one seen
	Signal     sys.Signal
	ExitTime   sys.Instant // zero while it runs
	Status     reaper.Status
	HasStatus  bool
	Source     Source
	Reason     Reason // the latest one in a shutdown
	WasHandler bool   // of Signal, when it was sent
	WasIgnored bool

	IsReported, IsApplication bool // set by the shutdown check; a reported record outlives its process
	WasEscalated, WasKilled   bool

	blocked          sys.SignalSet // in the latest snapshot
	handled          sys.SignalSet // forwarded to it as a handler
	reasonTime       sys.Instant
	startTime        procfs.Ticks
	execID           procfs.ExecID // in the latest snapshot, or when Signal was sent
	pidfd            sys.FD        // zero for none
	input            procfs.PipeID
	outputs          [2]procfs.PipeID // the held pipes that wait for its status
	isUnconfirmed    bool             // it may not have acted on Signal, so escalation signals it
	wasBeforeExec    bool             // when Signal was sent
	isMember         bool
	wasHelper        bool
	predatesShutdown bool
	isJoining        bool // was seen in wait4
	probeRecord
}

// History holds a Record for each process, keyed by PID and start time. There is storage for one.
type History struct {
	Records      []Record // in order of PID
	Failure      Record   // the first signaled member, other than a reader, to fail
	HasStarted   bool     // signaling the processes of a snapshot for a shutdown
	HasSuspended bool     // a probe has stopped a process

	pipes      []pipeRecord
	broadcast  Broadcast // the latest one of a shutdown without /proc
	hasDrained bool      // a handler has received the shutdown signal
}

var recordStorage [procfs.MaxProcesses]Record

// Get returns the record of a process in the latest snapshot.
func (h *History) Get(p *Process) *Record { return &h.Records[p.index] }

// Find returns the record with that PID, or nil.
func (h *History) Find(pid sys.PID) *Record {
	index := sort.Search(len(h.Records), func(i int) bool { return h.Records[i].PID >= pid })
	if index == len(h.Records) || h.Records[index].PID != pid {
		return nil
	}
	return &h.Records[index]
}

// align gives each process a record, retires the other records, and returns how many processes fit.
func (h *History) align(processes []Process, now sys.Instant) (count int) {
	// The previous records wait at the end of the storage, so that the merge needs no other.
	previous := recordStorage[len(recordStorage)-len(h.Records):]
	copy(previous, h.Records)
	h.Records = recordStorage[:0]
	for len(previous) > 0 || count < len(processes) && len(h.Records) < len(recordStorage) {
		var record Record
		if len(previous) > 0 && (count == len(processes) || previous[0].PID <= processes[count].PID || len(h.Records)+len(previous) == len(recordStorage)) {
			record, previous = previous[0], previous[1:]
			if count == len(processes) || record.PID != processes[count].PID || record.startTime != processes[count].StartTime {
				h.retireRecord(&record, now)
				continue
			}
		}
		p := &processes[count]
		if record.PID == 0 {
			record = Record{PID: p.PID, PPID: p.PPID, startTime: p.StartTime}
		}
		record.Name, p.index = p.Name, int32(len(h.Records))
		h.appendRecord(&record)
		count++
	}
	return count
}

func (h *History) retireRecord(record *Record, now sys.Instant) {
	if record.pidfd != 0 {
		if status, ok := record.pidfd.GetExitStatus(); ok {
			h.recordExit(record, reaper.Status(status), now)
		}
		record.pidfd.Release()
	}
	if record.ExitTime == 0 {
		record.ExitTime = now
	}
	if record.IsReported {
		h.appendRecord(record)
	}
}

func (h *History) appendRecord(record *Record) {
	h.Records = h.Records[:len(h.Records)+1]
	h.Records[len(h.Records)-1] = *record
}

// RecordExit records the status of a child that usher has reaped.
func (h *History) RecordExit(child reaper.ChildStatus) {
	if record := h.Find(child.PID); record != nil && record.ExitTime == 0 {
		h.recordExit(record, child.Status, sys.Now())
	}
}

func (h *History) recordExit(record *Record, status reaper.Status, now sys.Instant) {
	record.Status, record.HasStatus, record.ExitTime = status, true, now
	record.pidfd.Release()
	for _, id := range record.outputs {
		if pipe := h.findPipe(id); pipe != nil && status.GetExitCode() == 0 {
			pipe.unconfirmedCount--
		}
	}
	isFailure := status.GetExitCode() != 0 && status.DecodeExitSignal() != record.Signal
	if isFailure && record.Signal != 0 && record.isMember && !record.wasHelper && h.Failure.PID == 0 {
		h.Failure = *record
	}
}

// update records what a snapshot shows about the signals that usher did not send one by one.
func (h *History) update(snapshot *Snapshot, request Request) {
	if request.Kind < KindWait {
		return
	}
	if h.updatePipes(snapshot, request); request.Kind == KindShutdown && request.Mode == ModeDefault {
		snapshot.adoptOrphans(h)
	}
	for p := snapshot.First; p != nil && request.Kind != KindWait; p = p.Next() {
		record := h.Get(p)
		if record.wasBeforeExec && !p.IsForkedWithoutExec { // the handler that it inherited has consumed the signal
			record.Signal, record.Source, record.role = 0, SourceNone, roleUnknown
			record.WasHandler, record.wasBeforeExec = false, false
		}
		if p.Parent != nil && h.Get(p.Parent).predatesShutdown && h.Get(p.Parent).Signal == 0 { // no trap has started it
			record.predatesShutdown = true
		}
		switch forwarded := p.pending &^ record.pendingBefore &^ incidentalSignals; {
		case !h.HasStarted:
			record.predatesShutdown = true
			if p.PGID == snapshot.Group && request.IsAfterInterrupt {
				record.recordSignal(p, unix.SIGINT, SourceTerminal)
				record.role, record.isUnconfirmed = roleManager, true
			} else if p.PGID == snapshot.Group && h.broadcast.Scope >= ScopeGroup || p.PID == snapshot.Command && h.broadcast.Scope != ScopeNone {
				record.recordSignal(p, h.broadcast.Signal, SourceUsher)
				record.role = roleManager
			}
		case record.childState != childSuspended || record.Signal != 0:
		case forwarded != 0:
			h.recordForwarded(p, forwarded, true)
		case p.State == procfs.Stopped:
			record.hasStopped = true
		case record.hasStopped && p.IsHandler(request.Signal): // timeout(1) sends SIGCONT after the signal
			h.recordForwarded(p, sys.MakeSignalSet(request.Signal), false)
		}
	}
}

func (h *History) recordForwarded(p *Process, signals sys.SignalSet, isPending bool) {
	record, wrapper := h.Get(p), h.findWrapper(p)
	if wrapper != nil && h.Get(wrapper).role == roleSuspending { // it has not been signaled yet
		record.pendingBefore, record.hasStopped = record.pendingBefore|p.pending, false
		return
	}
	if record.recordSignal(p, sys.Signal(bits.TrailingZeros64(uint64(signals))+1), SourceParent); !isPending {
		record.role, record.isUnconfirmed = roleManager, true
	} else if record.Signal == unix.SIGHUP { // the kernel sends it to a stopped process whose group becomes orphaned
		record.isUnconfirmed = true
	}
	if wrapper != nil && !h.IsReader(p) {
		h.Get(wrapper).hasForwarded = true
	}
}

// Commit records the deliveries. It precedes Sender.Send, which holds the pipes that it marks.
func (h *History) Commit(snapshot *Snapshot, request Request, deliveries *DeliveryList) {
	if request.Kind >= KindShutdown {
		h.HasSuspended = false
	}
	if !snapshot.HasProcessList {
		if deliveries.Broadcast.IsShutdown {
			h.broadcast = deliveries.Broadcast
		}
		return
	}
	isSignaling := request.Kind == KindShutdown || request.Kind == KindEscalate
	for p := snapshot.First; p != nil; p = p.Next() {
		record, delivery := h.Get(p), deliveries.Get(p)
		switch {
		case isSignaling:
			h.commitShutdown(p, delivery, snapshot.Time)
		case request.Kind == KindKill && !p.IsExiting:
			record.WasKilled, record.IsReported = true, true
		case delivery.Signal != 0:
			record.pendingBefore |= sys.MakeSignalSet(delivery.Signal)
			if delivery.Reason == ReasonHandler {
				record.handled |= sys.MakeSignalSet(delivery.Signal)
			}
		}
	}
	h.HasStarted = h.HasStarted || isSignaling
}

func (h *History) commitShutdown(p *Process, delivery *Delivery, now sys.Instant) {
	record := h.Get(p)
	if record.isMember = delivery.isMember; record.Reason != delivery.Reason {
		record.Reason, record.reasonTime = delivery.Reason, now
	}
	record.wasHelper = record.wasHelper || record.input != 0 || p.IsIdleHelper()
	if delivery.Signal != 0 {
		record.recordSignal(p, delivery.Signal, SourceUsher)
		record.WasEscalated = delivery.Reason == ReasonEscalation
		record.IsReported = record.IsReported || record.WasEscalated
	}
	record.WasHandler = record.WasHandler || record.isLateHandler(p)
	h.hasDrained = h.hasDrained || record.WasHandler
	h.holdOutputs(p, delivery.Signal != 0 || record.Source == SourceParent && !record.WasHandler)
	h.commitProbe(p, delivery, now)
	h.HasSuspended = h.HasSuspended || record.childState == childSuspended
}

func (r *Record) recordSignal(p *Process, signal sys.Signal, source Source) {
	r.Signal, r.Source, r.execID = signal, source, p.ExecID
	r.WasIgnored = p.ignores(signal) && source != SourceParent // that one was seen pending
	r.WasHandler = p.IsHandler(signal) && !r.WasIgnored
	r.wasBeforeExec = r.WasHandler && p.IsShell && p.IsForkedWithoutExec && p.State == procfs.Running
}

// FindHandler returns a process that handled a forwarded signal, or nil. It prefers a live one.
func (h *History) FindHandler(snapshot *Snapshot, signal sys.Signal) (handler *Process) {
	for p := snapshot.First; p != nil && (handler == nil || handler.IsExiting); p = p.Next() {
		if h.Get(p).handled.Has(signal) {
			handler = p
		}
	}
	return handler
}

// WasHelper reports whether a process was a reader or an idle helper, whose status says nothing about the application.
func (h *History) WasHelper(pid sys.PID) bool {
	record := h.Find(pid)
	return record != nil && record.wasHelper
}

// HasPidfd reports whether another snapshot can reveal an exit status.
func (h *History) HasPidfd() bool {
	for i := range h.Records {
		if h.Records[i].pidfd != 0 {
			return true
		}
	}
	return false
}
