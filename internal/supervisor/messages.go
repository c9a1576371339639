package supervisor

import (
	"strings"

	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/log"
	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/sys"
	"example.com/usher/reaper"
)

const (
	maxListLength        = 8   // processes that a one-line list names
	maxCommandLineLength = 200 // bytes
)

func (s *supervisor) logReceived(signal, outgoing sys.Signal) {
	line := s.log.Debug()
	if line == nil {
		return // this is on the path of every signal
	}
	if line.AppendString("received ").AppendSignal(signal); outgoing == 0 {
		line.AppendString(", discarded")
	} else if outgoing != signal {
		line.AppendString(", rewritten to ").AppendSignal(outgoing)
	}
	line.Print()
}

func (s *supervisor) logReaped(child reaper.ChildStatus) {
	if s.cfg.WarnOnReap {
		s.log.Warn().AppendString("Reaped zombie process with pid=").AppendInt(int(child.PID)).Print()
	} else if line := s.log.Debug(); line != nil {
		line.AppendString("reaped pid ").AppendInt(int(child.PID)).AppendString(", which").AppendStatus(child.Status).Print()
	}
}

// logCommandExit warns about a termination that neither usher nor the user requested.
func (s *supervisor) logCommandExit(child reaper.ChildStatus) {
	signal := child.Status.GetTermSignal()
	isExpected := signal == 0 || s.command.interrupt == interruptCommand || s.sender.HasSent(signal) ||
		s.shutdown.IsActive() && s.cfg.ShutdownSignals.Has(signal)
	line := s.log.Debug()
	if !isExpected && s.cfg.WaitForDescendants {
		line = s.log.Warn()
	}
	if s.appendExit(line, s.command.name, child); signal == unix.SIGKILL && !isExpected {
		line.AppendString(", which usher did not send: it may have run out of memory")
	}
	line.Print()
}

// appendExit prefers the name in the latest snapshot, which follows an exec, to defaultName.
func (s *supervisor) appendExit(line *log.Line, defaultName string, child reaper.ChildStatus) *log.Line {
	if record := s.history.Find(child.PID); record != nil {
		return line.AppendProcess(record.Name.String(), child.PID).AppendStatus(child.Status)
	}
	return line.AppendProcess(defaultName, child.PID).AppendStatus(child.Status)
}

func (s *supervisor) logPreStopExit(status reaper.Status) {
	line := s.log.Debug()
	if status.GetExitCode() != 0 {
		line = s.log.Error()
	}
	line.AppendString("the pre-stop command").AppendStatus(status).AppendString("; continuing shutdown").Print()
}

func (s *supervisor) logShutdownStart() {
	line := s.log.Debug()
	if line == nil || s.shutdown.Cause == shutdown.CauseCommandExit {
		return
	}
	if line.AppendString("shutdown started"); s.shutdown.EscalationDelay != sys.NoTimeout {
		line.AppendString(": escalation in ").AppendDuration(s.shutdown.EscalationDelay).AppendString(", SIGKILL in ").AppendDuration(s.shutdown.GracePeriod)
	}
	line.Print()
}

func (s *supervisor) logLeak() {
	code := s.command.exit.Status.GetExitCode()
	s.logProcessTable(s.log.Warn().AppendString("command exited with status ").AppendInt(int(code)).AppendString("; terminating remaining processes:"))
	if code == 0 && !s.cfg.FailOnLeak {
		s.log.Warn().AppendString("if one of them is the application, use --wait-all").Print()
	}
}

// logProcessTable prints a heading, and then a line for every live process.
func (s *supervisor) logProcessTable(heading *log.Line) {
	if s.snapshot.First == nil {
		s.appendProcessList(heading.AppendString(" "), filterNone)
	}
	heading.Print()
	writeDeadline := log.GetListDeadline()
	for p := s.snapshot.First; p != nil && heading != nil; p = p.Next() {
		if !p.IsExiting {
			line := s.log.Warn().AppendString("  pid ").AppendInt(int(p.PID)).AppendString(", parent ").AppendInt(int(p.PPID)).AppendString(":")
			appendCommandLine(line, p).PrintBefore(writeDeadline)
		}
	}
}

func appendCommandLine(line *log.Line, p *forward.Process) *log.Line {
	var buffer [maxCommandLineLength + 2]byte
	text := strings.TrimSuffix(p.ReadCommandLine(buffer[:]), "\x00")
	if text == "" {
		text = p.Name.String()
	}
	for argument, rest := "", text[:min(len(text), maxCommandLineLength)]; rest != ""; {
		if argument, rest, _ = strings.Cut(rest, "\x00"); argument != "" { // a process title is padded with NULs
			line.AppendString(" ").AppendEscaped(argument)
		}
	}
	if len(text) > maxCommandLineLength && text[maxCommandLineLength] != 0 {
		line.AppendString("...")
	}
	return line
}

func (s *supervisor) logProgress() {
	line := s.log.Warn()
	if s.shutdown.IsInDelay() {
		line = s.log.Debug() // the user asked for the delay
	}
	s.appendProcessList(line.AppendString("still waiting after ").AppendDuration(shutdown.ProgressLogDelay).AppendString(" for "), filterNone)
	hasDeferred, hasMember := false, false
	for p := s.snapshot.First; p != nil; p = p.Next() {
		isDeferred := s.deliveries.Get(p).WaitsFor != nil
		hasDeferred, hasMember = hasDeferred || isDeferred, hasMember || isDeferred && p.PGID == s.sender.Group
	}
	if hasDeferred {
		s.appendProcessList(line.AppendString("; not signaled: "), filterDeferred)
	}
	if hasMember && !s.cfg.ProcessGroup {
		line.AppendString("; -g signals them at once")
	}
	line.Print()
}

type processFilter uint8

const (
	filterNone processFilter = iota
	filterSignaled
	filterDeferred
)

// appendProcessList names the first live processes that pass filter, and counts the others.
func (s *supervisor) appendProcessList(line *log.Line, filter processFilter) *log.Line {
	count := 0
	for p := s.snapshot.First; p != nil; p = p.Next() {
		if p.IsExiting || filter == filterSignaled && s.deliveries.Get(p).Signal == 0 || filter == filterDeferred && s.deliveries.Get(p).WaitsFor == nil {
			continue
		}
		if count++; count > maxListLength {
			continue
		}
		if count > 1 {
			line.AppendString(", ")
		}
		if appendProcess(line, p); filter == filterDeferred {
			appendProcess(line.AppendString(" waits for "), s.deliveries.Get(p).WaitsFor)
		}
	}
	switch {
	case count > maxListLength:
		line.AppendString(" and ").AppendInt(count - maxListLength).AppendString(" more")
	case count == 0 && s.sender.Command != 0:
		line.AppendProcess(s.command.name, s.command.pid)
	case count == 0 && s.preStopPID != 0:
		line.AppendString("the pre-stop command")
	case count == 0:
		line.AppendString("processes not listed in /proc")
	}
	return line
}

func appendProcess(line *log.Line, p *forward.Process) *log.Line {
	return line.AppendProcess(p.Name.String(), p.PID)
}

// logDeliveries explains each decision under --verbose. A shutdown logs a deferral only when its reason changes.
func (s *supervisor) logDeliveries(request forward.Request) {
	if s.log.Level != log.Verbose {
		return
	}
	if broadcast := s.deliveries.Broadcast; broadcast.Scope != forward.ScopeNone && broadcast.Signal != 0 {
		line := s.log.Debug().AppendString("sending ").AppendSignal(broadcast.Signal).AppendString(" to ")
		switch {
		case broadcast.Scope == forward.ScopeCommand:
			line.AppendProcess(s.command.name, s.command.pid).AppendString(": ").AppendString(forward.ReasonCommand.String())
		case broadcast.Scope == forward.ScopeNamespace && sys.Getpid() == sys.InitPID:
			line.AppendString("all processes in the PID namespace")
		default:
			line.AppendString("process group ").AppendInt(int(s.command.pid))
		}
		line.Print()
	}
	for p := s.snapshot.First; p != nil; p = p.Next() {
		delivery, line := s.deliveries.Get(p), s.log.Debug()
		switch {
		case delivery.Signal != 0:
			line.AppendString("sending ").AppendSignal(delivery.Signal).AppendString(" to ")
		case delivery.Reason >= forward.ReasonNotMember && (request.Kind == forward.KindForward || delivery.Reason != s.history.Get(p).Reason):
			line.AppendString("not signaling ")
		default:
			continue
		}
		appendProcess(line, p).AppendString(": ").AppendString(delivery.Reason.String()).Print()
	}
}
