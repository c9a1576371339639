// Package check judges a shutdown for --check-shutdown. It is runtime-free.
package check

import (
	"example.com/usher/forward"
	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
	"example.com/usher/reaper"
)

// MarkProcesses selects the processes of the report, and the application processes among them.
func MarkProcesses(snapshot *forward.Snapshot, history *forward.History) {
	hasApplication := false
	for p := snapshot.First; p != nil; p = p.Next() {
		if record := history.Get(p); !p.IsExiting {
			record.IsReported, record.IsApplication = true, isApplication(p, snapshot, history)
			hasApplication = hasApplication || record.IsApplication
		}
	}
	if command := history.Find(snapshot.Command); command != nil && !hasApplication {
		command.IsApplication = true
	}
}

func isApplication(p *forward.Process, snapshot *forward.Snapshot, history *forward.History) bool {
	isLeaf := p.FirstChild == nil || !p.IsShell // aside from what a script started before "exec app"
	for child := p.FirstChild; child != nil; child = child.NextSibling {
		isLeaf = isLeaf && (child.IsExiting || history.IsReader(child) || child.IsSidecar())
	}
	if isLeaf && !history.IsReader(p) && !p.HasName("sleep tail") {
		return true
	}
	return !p.IsShell && p.ReadFileKinds(&snapshot.Sockets)&procfs.TCPSocket != 0
}

// Outcome is the verdict on one process. A greater one is the likelier cause of the others.
type Outcome uint8

// The outcomes.
const (
	Passed Outcome = iota
	NeededKill
	ApplicationNeededKill
	BadStatus
	NoHandler
	NeededEscalation
)

// Events is what a shutdown recorded.
type Events struct {
	History      *forward.History
	Signal       sys.Signal // the shutdown signal
	SuccessCodes *[256]bool
}

// FindFailure returns the process with the greatest outcome, or nil if the check passes.
func (e Events) FindFailure() (failed *forward.Record, worst Outcome) {
	for i := range e.History.Records {
		record := &e.History.Records[i]
		if outcome := e.judgeProcess(record); outcome > worst {
			failed, worst = record, outcome
		}
	}
	return failed, worst
}

func (e Events) judgeProcess(record *forward.Record) Outcome {
	switch {
	case record.WasEscalated:
		return NeededEscalation
	case record.WasKilled && record.IsApplication:
		return ApplicationNeededKill
	case record.WasKilled:
		return NeededKill
	case !record.IsApplication:
		return Passed
	}
	status, owner := e.GetStatus(record)
	signal := status.DecodeExitSignal()
	isShutdownSignal := signal > 0 && (signal == e.Signal || signal == owner.Signal)
	isSuccess := e.SuccessCodes[status.GetExitCode()]
	switch {
	case owner.WasKilled:
		return Passed // the owner has the failure
	case isShutdownSignal && status.GetTermSignal() != 0 && (!isSuccess || !owner.WasHandler):
		return NoHandler
	case status.GetExitCode() == 0 || isShutdownSignal || isSuccess:
		return Passed
	}
	return BadStatus
}

// GetStatus returns a process's status and its owner: where a parent reaped it unseen, the parent.
func (e Events) GetStatus(record *forward.Record) (reaper.Status, *forward.Record) {
	for range e.History.Records { // reused PIDs can form a cycle
		parent := e.History.Find(record.PPID)
		switch {
		case !record.HasStatus && record.Signal != 0 && !record.WasHandler && !record.WasIgnored:
			return reaper.Status(record.Signal), record
		case record.HasStatus || parent == nil:
			return record.Status, record
		}
		record = parent
	}
	return record.Status, record
}
