package forward

import (
	"strings"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

// Target identifies the command and its process group.
type Target struct {
	Command sys.PID    // zero once it has been reaped
	Group   sys.PID    // zero if the command has none of its own, or once it is empty
	Hooks   [2]sys.PID // the groups of --ready and --pre-stop, which are no part of the application
}

// Snapshot is the tree of usher's descendants at one time. There is storage for one.
type Snapshot struct {
	Target
	Time           sys.Instant
	HasProcessList bool
	First          *Process // in an order that has each parent before its children
	Count          int
	Sockets        procfs.TCPTable

	retryCount     int
	session        sys.PID          // usher's
	ownOutputs     [2]procfs.PipeID // usher's stdout and stderr
	isCommandAlone bool
}

// Process is a node of a Snapshot. A detail is read only where a rule needs it.
type Process struct {
	*procfs.Entry
	Parent, FirstChild, NextSibling *Process

	pending         sys.SignalSet
	index           int32 // in History and DeliveryList
	stdin           procfs.PipeID
	outputs         [2]procfs.PipeID // stdout and stderr
	commandLine     uint32           // a hash
	inputFD         uint8            // where stdin was found
	IsShell         bool
	IsMaster        bool
	isServer        bool
	isLogFollower   bool // tail -f
	hasUncopiedData bool // a reader or log follower is blocked in a write, or before the end of its file
	isUnsafeToStop  bool // its group can become orphaned, and the kernel then sends SIGHUP if a member is stopped
	isTwin          bool // in a large tree, identical to the previous live process
	isStarting      bool // between fork and exec
	isIdle          bool // has not run since the previous snapshot
	hasWriter       bool // stdin is a live descendant's output
	hasUnknownMasks bool
	isHidden        bool // its descriptors are unreadable
}

var processStorage [procfs.MaxProcesses]Process

// link builds the tree, and gives each process its record in history.
func (s *Snapshot) link(entries []procfs.Entry, history *History) {
	processes := processStorage[:len(entries)]
	for i := range entries {
		processes[i] = Process{Entry: &entries[i], isUnsafeToStop: entries[i].SID != s.session && entries[i].SID != entries[i].PGID}
	}
	processes = processes[:history.align(processes, s.Time)]
	s.HasProcessList = true
	for i := len(processes) - 1; i >= 0; i-- {
		p, siblings := &processes[i], &s.First
		if p.PGID != 0 && (p.PGID == s.Hooks[0] || p.PGID == s.Hooks[1]) {
			continue
		}
		if index := procfs.FindIndex(entries[:len(processes)], p.PPID); index >= 0 && p.StartTime.Sub(entries[index].StartTime) >= 0 {
			p.Parent, siblings = &processes[index], &processes[index].FirstChild
		}
		p.NextSibling, *siblings = *siblings, p
	}
	s.Count = len(processes)
}

// FindCommand returns the command, or nil.
func (s *Snapshot) FindCommand() *Process {
	p := s.First
	for p != nil && p.PID != s.Command {
		p = p.NextSibling
	}
	return p
}

// Next returns the process that follows p in the snapshot, or nil.
func (p *Process) Next() *Process { return p.getNextBelow(nil, true) }

// getNextBelow is Next within the descendants of root.
func (p *Process) getNextBelow(root *Process, includesChildren bool) *Process {
	if p.FirstChild != nil && includesChildren {
		return p.FirstChild
	}
	for ; p != root; p = p.Parent {
		if p.NextSibling != nil {
			return p.NextSibling
		}
	}
	return nil
}

// IsHandler reports whether the process can act on signal. A shell blocks signals only while it forks.
func (p *Process) IsHandler(signal sys.Signal) bool {
	if p.hasUnknownMasks {
		return !p.IsIdleHelper()
	}
	return p.Caught.Has(signal) || !p.IsShell && p.Blocked.Has(signal)
}

// catchesOnlyToCleanUp recognizes gzip, xz and sort, which catch every terminating signal
// in order to delete their output, and then raise it again. Go catches the others too.
func (p *Process) catchesOnlyToCleanUp() bool {
	return p.Caught.Has(unix.SIGXCPU) && !p.Caught.Has(unix.SIGURG)
}

// ignores reports whether signal has no effect on the process.
func (p *Process) ignores(signal sys.Signal) bool {
	return p.Ignored.Has(signal) || (signal == unix.SIGWINCH || signal == unix.SIGURG) && !p.IsHandler(signal)
}

// IsIdleHelper reports whether the process does no work: it keeps a script alive, or copies a log.
func (p *Process) IsIdleHelper() bool { return p.isLogFollower || p.HasName("sleep") }

// isBackgroundJob recognizes "&", with which a script makes its child ignore SIGINT and SIGQUIT.
func (p *Process) isBackgroundJob() bool {
	return p.Ignored.Has(unix.SIGINT) && p.Ignored.Has(unix.SIGQUIT) && !p.Parent.Ignored.Has(unix.SIGINT)
}

// IsSidecar recognizes "sidecar & exec app" by the SIGQUIT that "&" ignores. Its parent does not know of it.
func (p *Process) IsSidecar() bool {
	return !p.Parent.IsShell && p.Ignored.Has(unix.SIGQUIT) && !p.Parent.Ignored.Has(unix.SIGQUIT)
}

func (p *Process) isOrphan() bool { return p.Parent == nil || p.Parent.IsExiting }

func (p *Process) isSu() bool { return p.FirstChild != nil && p.HasName("su runuser") }

// HasName reports whether the process has one of the space-separated names.
func (p *Process) HasName(names string) bool { return containsWord(names, p.Name.String()) }

func containsWord(words, word string) bool {
	for candidate := ""; words != ""; {
		if candidate, words, _ = strings.Cut(words, " "); candidate == word {
			return true
		}
	}
	return false
}

// HasMemberHandler reports whether a member of the command's group, other than a reader, handles signal.
func (s *Snapshot) HasMemberHandler(signal sys.Signal) bool {
	for p := s.First; p != nil; p = p.Next() {
		if p.PGID == s.Group && !p.IsExiting && !p.hasWriter && p.IsHandler(signal) {
			return true
		}
	}
	return !s.HasProcessList
}

// HasOnlyLogCopiers reports whether only log followers and readers remain or, in a group other than zero, those and sleep.
func (s *Snapshot) HasOnlyLogCopiers(group sys.PID) bool {
	hasCopier := false
	for p := s.First; p != nil; p = p.Next() {
		switch {
		case group != 0 && p.PGID != group:
		case p.IsExiting: // its status is still to come
			return false
		case p.isLogFollower || group != 0 && p.IsIdleHelper() || p.hasWriter || s.readsOwnOutput(p):
			hasCopier = true
		default:
			return false
		}
	}
	return hasCopier
}

func (s *Snapshot) readsOwnOutput(p *Process) bool {
	return p.stdin != 0 && (p.stdin == s.ownOutputs[0] || p.stdin == s.ownOutputs[1])
}
