package forward

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
	"example.com/usher/reaper"
)

const (
	usherPID     sys.PID = 1
	commandPID   sys.PID = 2
	stepInterval         = 10 * time.Millisecond
)

// model is a process as the kernel sees it. It handles every signal or none.
type model struct {
	Process
	stat      procfs.Stat
	name      string
	parent    *model
	isHandler bool
	forwards  bool          // a handler sends each signal to its children
	waits     bool          // a handler exits only after its children
	drainTime time.Duration // from a handler's first signal to its exit; NoTimeout for never
	exitCode  sys.ExitCode

	activeState procfs.State
	drainEnd    sys.Instant
	hasExited   bool
	received    []sys.Signal // from usher, without SIGSTOP and SIGCONT
}

// simulator runs SelectRecipients against models, with no system call.
type simulator struct {
	models     []*model
	now        sys.Instant
	snapshot   Snapshot
	history    History
	deliveries DeliveryList
	events     []string
}

// newSimulator parses one process per line: its indentation is its depth, and the first is the command.
func newSimulator(tree string) *simulator {
	s := &simulator{now: 1}
	var ancestors []*model
	for line := range strings.SplitSeq(tree, "\n") {
		fields := strings.Fields(line)
		m := &model{name: fields[0], drainTime: time.Second}
		m.stat = procfs.Stat{PID: commandPID + sys.PID(len(s.models)), PGID: commandPID, SID: usherPID, State: procfs.Sleeping}
		copy(m.stat.Name[:], m.name)
		depth := len(line) - len(strings.TrimLeft(line, " "))
		if ancestors = append(ancestors[:depth], m); depth > 0 {
			m.parent = ancestors[depth-1]
			m.stat.PGID, m.stat.SID = m.parent.stat.PGID, m.parent.stat.SID
		}
		m.IsShell, m.isLogFollower = m.name == "sh", m.name == "tail"
		for _, setting := range fields[1:] {
			m.applySetting(setting)
		}
		m.activeState = m.stat.State
		s.models = append(s.models, m)
	}
	return s
}

func (m *model) applySetting(setting string) {
	switch setting {
	case "handler":
		m.isHandler, m.stat.Caught = true, sys.Forwardable
	case "master":
		m.IsMaster, m.isServer = true, true
	case "server":
		m.isServer = true
	case "forwards":
		m.forwards = true
	case "waits":
		m.waits = true
	case "exits":
		m.drainTime = 0
	case "hangs":
		m.drainTime = sys.NoTimeout
	case "fails":
		m.exitCode = 7
	case "busy":
		m.stat.State = procfs.Running
	case "&":
		m.stat.Ignored = sys.MakeSignalSet(unix.SIGINT) | sys.MakeSignalSet(unix.SIGQUIT)
	case "setsid":
		m.stat.PGID, m.stat.SID = m.stat.PID, m.stat.PID
	case "<a", "<b":
		m.stdin = procfs.PipeID(setting[1])
	case ">a", ">b":
		m.outputs[0] = procfs.PipeID(setting[1])
	default:
		panic("unknown setting " + setting)
	}
}

func (s *simulator) listLive() []*model {
	return slices.DeleteFunc(slices.Clone(s.models), func(m *model) bool { return m.hasExited })
}

// load stands in for Loader.Load.
func (s *simulator) load(request Request) {
	s.snapshot = Snapshot{Time: s.now, session: usherPID}
	live := s.listLive()
	entries := make([]procfs.Entry, len(live))
	for i, m := range live {
		entries[i] = procfs.Entry{Stat: m.stat, IsChild: m.parent == nil || m.parent.hasExited}
		if entries[i].PPID = usherPID; !entries[i].IsChild {
			entries[i].PPID = m.parent.stat.PID
		}
		if m.stat.PID == commandPID {
			s.snapshot.Command = commandPID
		}
		if m.stat.PGID == commandPID {
			s.snapshot.Group = commandPID
		}
	}
	s.history.samplePipes()
	s.snapshot.link(entries, &s.history)
	for i, m := range live {
		p := &processStorage[i]
		p.pending, p.stdin, p.outputs, p.isIdle = m.pending, m.stdin, m.outputs, true
		p.IsShell, p.IsMaster, p.isServer, p.isLogFollower = m.IsShell, m.IsMaster, m.isServer, m.isLogFollower
	}
	s.snapshot.markReaders()
	s.history.update(&s.snapshot, request)
}

// deliver performs one request, and then lets the processes run for stepInterval.
func (s *simulator) deliver(request Request) {
	s.load(request)
	SelectRecipients(&s.snapshot, &s.history, request, &s.deliveries)
	s.history.Commit(&s.snapshot, request, &s.deliveries)
	for p := s.snapshot.First; p != nil; p = p.Next() {
		m, delivery := s.models[p.PID-commandPID], s.deliveries.Get(p)
		if delivery.Signal != 0 {
			s.events = append(s.events, m.name+":"+strings.TrimPrefix(unix.SignalName(delivery.Signal), "SIG"))
			m.received = append(m.received, delivery.Signal)
			m.pending |= sys.MakeSignalSet(delivery.Signal) &^ m.stat.Ignored
		}
		switch delivery.Action {
		case ActionSuspend:
			m.stat.State = procfs.Stopped
		case ActionResume, ActionTerminate:
			m.stat.State = m.activeState
		}
	}
	s.now = s.now.Add(stepInterval)
	for _, m := range s.listLive() {
		s.runModel(m)
	}
}

func (s *simulator) runModel(m *model) {
	if m.pending.Has(unix.SIGKILL) {
		s.exitModel(m, reaper.Status(unix.SIGKILL))
		return
	}
	if m.stat.State == procfs.Stopped {
		return
	}
	children := slices.DeleteFunc(s.listLive(), func(child *model) bool { return child.parent != m })
	for signal := sys.Signal(1); m.pending != 0; signal++ {
		if !m.pending.Has(signal) {
			continue
		}
		if m.pending &^= sys.MakeSignalSet(signal); !m.isHandler {
			s.exitModel(m, reaper.Status(signal))
			return
		}
		if m.drainEnd == 0 {
			m.drainEnd = s.now.Add(m.drainTime)
		}
		for _, child := range children {
			if m.forwards {
				child.pending |= sys.MakeSignalSet(signal) &^ child.stat.Ignored
			}
		}
	}
	if m.drainEnd != 0 && s.now >= m.drainEnd && (!m.waits || len(children) == 0) {
		s.exitModel(m, reaper.Status(m.exitCode)<<8)
	} else if pipe := s.history.findPipe(m.stdin); pipe != nil && !pipe.isHeld && pipe.state > pipeOpen {
		s.events = append(s.events, m.name+":EOF")
		s.exitModel(m, 0)
	}
}

func (s *simulator) exitModel(m *model, status reaper.Status) {
	if m.hasExited = true; m.isHandler {
		s.events = append(s.events, m.name+":exit")
	}
	if record := s.history.Find(m.stat.PID); m.parent == nil || m.parent.hasExited {
		s.history.recordExit(record, status, s.now)
	}
}

// runShutdown repeats request until every process has exited or duration has elapsed.
func (s *simulator) runShutdown(request Request, duration time.Duration) {
	for end := s.now.Add(duration); s.now < end && len(s.listLive()) > 0; {
		s.deliver(request)
	}
}

func (s *simulator) String() string {
	text := strings.Join(s.events, " ")
	for _, m := range s.listLive() {
		if m.stat.State == procfs.Stopped {
			text += fmt.Sprintf(" (%s is stopped)", m.name)
		}
	}
	return text
}
