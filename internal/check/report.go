package check

import (
	"example.com/usher/forward"
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// PrintReport prints a line for each process and then the verdict. Times count from startTime.
func (e Events) PrintReport(logger log.Logger, startTime sys.Instant) (hasPassed bool) {
	endTime, writeDeadline := startTime, log.GetListDeadline()
	for i := range e.History.Records {
		if record := &e.History.Records[i]; record.IsReported {
			endTime = max(endTime, record.ExitTime)
			e.appendEvents(appendName(logger.Error(), record), record, startTime).PrintBefore(writeDeadline)
		}
	}
	failed, outcome := e.FindFailure()
	line := logger.Error()
	if failed == nil {
		line.AppendString("shutdown check passed in ").AppendSeconds(endTime.Sub(startTime))
	} else {
		e.appendFailure(appendName(line.AppendString("shutdown check failed: "), failed), failed, outcome)
	}
	line.PrintBefore(log.GetListDeadline())
	return failed == nil
}

func appendName(line *log.Line, record *forward.Record) *log.Line {
	return line.AppendProcess(record.Name.String(), record.PID)
}

var sourceTexts = [...]string{
	forward.SourceUsher:    " from usher,",
	forward.SourceParent:   " from its parent,",
	forward.SourceTerminal: " from the terminal,",
}

func (e Events) appendEvents(line *log.Line, record *forward.Record, startTime sys.Instant) *log.Line {
	if record.Signal == 0 {
		line.AppendString(": not signaled by usher,")
	} else {
		line.AppendString(": ").AppendSignal(record.Signal).AppendString(sourceTexts[record.Source])
	}
	switch status, owner := e.GetStatus(record); {
	case record.ExitTime == 0:
		return line.AppendString(" still running")
	case owner == record:
		line.AppendStatus(status)
	default:
		line.AppendString(" reaped by its parent")
	}
	return line.AppendString(" after ").AppendSeconds(max(0, record.ExitTime.Sub(startTime)))
}

func (e Events) appendFailure(line *log.Line, record *forward.Record, outcome Outcome) {
	status, owner := e.GetStatus(record)
	switch outcome {
	case NoHandler:
		if line.AppendString(" has no handler for ").AppendSignal(status.GetTermSignal()); owner.WasHandler {
			line.AppendString(", or raises it again; -e ").AppendInt(int(status.GetExitCode())).AppendString(" accepts a server that does so after its drain")
		}
		return
	case BadStatus:
		if owner != record {
			appendName(line.AppendString(" was reaped by "), owner).AppendString(", which")
		}
		line.AppendStatus(status)
		return
	case NeededEscalation:
		line.AppendString(" needed escalation")
	default:
		line.AppendString(" needed SIGKILL")
	}
	if parent := e.History.Find(record.PPID); parent != nil && (record.WasEscalated || record.Signal == 0) {
		appendName(line.AppendString("; its parent "), parent).AppendString(" had not forwarded the signal")
	}
}
