package forward

import (
	"cmp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

const (
	shellNames = "sh dash bash ash zsh ksh mksh"
	// A running process that has not called exec this long after its fork is a worker.
	execTimeout = 100 * time.Millisecond
	// From this size on, identical siblings share the reads of their details.
	largeTreeSize = 256
	// For each snapshot, of empty wchan files.
	maxRetries    = 20
	retryInterval = 500 * time.Microsecond
)

// Loader reads snapshots from /proc.
type Loader struct {
	procfs.Scanner
	// The namespace's latest PID when the command was the only descendant. It
	// stays alone until another PID is allocated, which is cheaper to read than a scan.
	aloneUntilPID, unconfirmedPID sys.PID
}

// Load replaces snapshot with what request needs, and updates history from it.
func (l *Loader) Load(snapshot *Snapshot, history *History, target Target, request Request) {
	*snapshot = Snapshot{Target: target}
	lastPID := sys.PID(0)
	if request.Kind == KindForward && target.Command != 0 {
		if request.Mode != ModeDefault || groupSignals.Has(request.Signal) {
			return
		}
		lastPID = l.ReadLastPID()
		if snapshot.isCommandAlone = lastPID == target.Command || lastPID != 0 && lastPID == l.aloneUntilPID; snapshot.isCommandAlone {
			return
		}
	}

	snapshot.session = sys.Getsid(sys.Self)
	history.samplePipes()
	entries, ok := l.Scan(target.Group)
	// A /proc that hides the command, as hidepid can, hides the other processes too.
	if snapshot.Time = sys.Now(); !ok || target.Command != 0 && procfs.FindIndex(entries, target.Command) < 0 {
		return
	}
	if snapshot.link(entries, history); snapshot.Count == 1 {
		if lastPID == l.unconfirmedPID { // at the first scan, its fork may have been in progress
			l.aloneUntilPID = lastPID
		}
		l.unconfirmedPID = lastPID
	}
	if request.Kind != KindKill {
		l.readDetails(snapshot, history, request)
		snapshot.readPipes()
		snapshot.readServers(history, request)
		history.update(snapshot, request)
	}
}

func (l *Loader) readDetails(snapshot *Snapshot, history *History, request Request) {
	const firstRealTimeSignal = 32
	needsStatus := l.StatusHasMasks && (!l.StatHasMasks || max(request.Signal, request.TermSignal) >= firstRealTimeSignal)
	now := procfs.GetTicks()
	var buffer [64]byte
	var previous procfs.Stat
	var twin *Process
	for p := snapshot.First; p != nil; p = p.Next() {
		if p.IsExiting {
			continue
		}
		record := history.Get(p)
		if record.Signal == 0 && record.execID != p.ExecID { // a parent blocks every signal around fork
			record.execID, record.blocked = p.ExecID, 0
		}
		p.hasUnknownMasks = !l.StatHasMasks && !l.StatusHasMasks
		p.isStarting = p.IsForkedWithoutExec && (p.State == procfs.Running || p.State == procfs.DiskSleep) && now.Sub(p.StartTime) < execTimeout
		if needsStatus || record.role.isProbing() || record.childState == childSuspended {
			p.readStatus(record)
		}
		isProbed := record.role.isProbing() || p.Parent != nil && p.Parent.IsShell && history.Get(p.Parent).role.isProbing()
		isAmbiguous := record.Signal == 0 && ((p.Blocked | p.Caught).Has(request.Signal) || p.State == procfs.Running)
		isLarge, stat := snapshot.Count >= largeTreeSize, p.Stat
		p.isTwin = isLarge && stat.PPID == previous.PPID && stat.Name == previous.Name && stat.Masks == previous.Masks && !p.HasName("tail")
		if p.isTwin && !isProbed {
			p.IsShell = twin.IsShell
		} else if snapshot.isParent(p) || isProbed || isAmbiguous || p.HasName("tail") || isLarge && p.IsForkedWithoutExec {
			p.readCommandLine()
		}
		if p.IsShell && p.isIdle && p.State == procfs.Sleeping && !p.hasUnknownMasks { // the kernel can preempt it in that state
			channel, err := p.ReadWaitChannel(buffer[:])
			p.isIdle = channel != "" || err != sys.OK
		}
		if p.isLogFollower && request.Kind == KindShutdown {
			p.hasUncopiedData = p.HasUnreadFile()
			p.readStatus(record) // it may have read the file since the scan
		}
		if input := history.findPipe(record.input); input != nil && input.isEmpty || p.isLogFollower && request.Kind == KindShutdown {
			channel := snapshot.readWaitChannel(p, buffer[:])
			p.hasUncopiedData = p.hasUncopiedData || strings.Contains(channel, "write") || strings.Contains(channel, "send")
		}
		switch {
		case record.Signal != 0:
			p.Blocked |= record.blocked
		case p.IsShell || p.IsHandler(request.Signal) || p.IsIdleHelper():
		case p.isTwin:
			p.Blocked = twin.Blocked
		default:
			p.Blocked |= snapshot.readWaitSet(p, record)
		}
		previous, twin, record.blocked = stat, p, p.Blocked
	}
}

func (p *Process) readStatus(record *Record) {
	status := procfs.ReadStatus(p.PID)
	if status.Masks != (procfs.Masks{}) {
		p.Masks = status.Masks
	}
	// The count was read after the previous scan too, so an idle process did not run during this one.
	p.isIdle = status.State != procfs.Running && status.State != procfs.DiskSleep && record.switchCount == status.SwitchCount+1
	p.State, p.pending, record.switchCount = cmp.Or(status.State, p.State), status.Pending, status.SwitchCount+1
}

func (p *Process) readCommandLine() {
	var buffer [512]byte
	commandLine := p.ReadCommandLine(buffer[:])
	program, arguments, _ := strings.Cut(commandLine, "\x00")
	if program = program[strings.LastIndexByte(program, '/')+1:]; program == "busybox" {
		program, arguments, _ = strings.Cut(arguments, "\x00")
	}
	p.commandLine = procfs.HashString(commandLine)
	p.IsShell = containsWord(shellNames, strings.TrimPrefix(program, "-"))
	for argument := ""; p.HasName("tail") && arguments != ""; {
		argument, arguments, _ = strings.Cut(arguments, "\x00")
		hasFollowFlag := strings.IndexByte(argument, 'f') > 0 || strings.IndexByte(argument, 'F') > 0
		p.isLogFollower = p.isLogFollower || hasFollowFlag && argument[0] == '-'
	}
}

// readWaitSet returns the signals that sigtimedwait may have unblocked. wchan shows that call, and counts as
// it if unreadable. A process that has woken shows neither until it runs, so its previous mask stands in.
func (s *Snapshot) readWaitSet(p *Process, record *Record) sys.SignalSet {
	var buffer [64]byte
	channel := s.readWaitChannel(p, buffer[:])
	if strings.Contains(channel, "sigtimedwait") || channel == "" && p.State == procfs.Sleeping {
		return sys.AllSignals
	}
	stat, _ := procfs.ReadStat(p.PID) // it may have left the call since the scan
	if channel == "" || stat.State != procfs.Sleeping {
		return stat.Blocked | record.blocked
	}
	return stat.Blocked
}

// readWaitChannel retries while a sleeping process is still on a run queue, where its wchan is empty too.
func (s *Snapshot) readWaitChannel(p *Process, buffer []byte) (channel string) {
	for p.State == procfs.Sleeping {
		var err sys.Errno
		if channel, err = p.ReadWaitChannel(buffer); channel != "" || err != sys.OK || s.retryCount == maxRetries {
			break
		}
		if stat, _ := procfs.ReadStat(p.PID); stat.State == procfs.Sleeping {
			s.retryCount++
			sys.WaitSignal(0, sys.Now().Add(retryInterval))
		} else {
			p.State = stat.State
		}
	}
	return channel
}

// readServers finds the masters and, in a shutdown, the other servers.
func (s *Snapshot) readServers(history *History, request Request) {
	isShutdown := request.Kind == KindShutdown
	for p := s.First; p != nil && (isShutdown || request.Kind == KindForward); p = p.Next() {
		if !s.isParent(p) || p.IsShell || p.IsExiting || isShutdown && history.Get(p).role >= roleNonHandler ||
			!p.IsHandler(request.Signal) && !p.IsHandler(request.TermSignal) {
			continue
		}
		hasWorker := p.hasWorker()
		if !hasWorker && !isShutdown {
			continue
		}
		// A probe stops or wakes a parent that waits for its workers, so the first observation counts.
		var buffer [64]byte
		record, kinds := history.Get(p), p.ReadFileKinds(&s.Sockets)
		record.isJoining = record.isJoining || hasWorker && s.readWaitChannel(p, buffer[:]) == "do_wait"
		p.IsMaster = hasWorker && (kinds&procfs.Socket != 0 || kinds&procfs.Pipe != 0 && !record.isJoining)
		for below := p.FirstChild; below != nil && !p.IsMaster && kinds&(procfs.TCPSocket|procfs.TCPConnection) == procfs.TCPSocket; below = below.getNextBelow(p, true) {
			kinds |= below.ReadFileKinds(&s.Sockets)
		}
		p.isServer = p.IsMaster || kinds&procfs.TCPConnection != 0
		for child := p.FirstChild; child != nil && !p.isServer; child = child.NextSibling {
			p.isServer = child.IsSidecar() && child.ReadFileKinds(&s.Sockets)&procfs.TCPSocket != 0 // p may connect during its drain
		}
	}
}

// isParent counts the orphans as the command's children.
func (s *Snapshot) isParent(p *Process) bool {
	return p.FirstChild != nil || p.PID == s.Command && s.Count > 1
}

// hasWorker looks for a child that runs the same program. A subshell left by "exec app" does not.
func (p *Process) hasWorker() bool {
	for child := p.FirstChild; child != nil; child = child.NextSibling {
		// gVisor, where masks are unknown, has no flags in stat either.
		if !child.IsExiting && !child.isStarting && (child.IsForkedWithoutExec || child.hasUnknownMasks && child.Name == p.Name) {
			if child.readCommandLine(); !child.IsShell {
				return true
			}
		}
	}
	return false
}

// readPipes reads each stdin and, if one is a pipe other than usher's own stdin, the outputs.
func (s *Snapshot) readPipes() {
	ownStdin, hasPipe := getOwnPipe(sys.Stdin), false
	var previous *Process
	for p := s.First; p != nil; p = p.Next() {
		if p.IsExiting {
			continue
		}
		if p.isTwin && p.IsForkedWithoutExec && !p.IsShell { // a worker, and no stage of a pipeline
			p.stdin, p.isHidden = previous.stdin, previous.isHidden
		} else {
			p.readInput(ownStdin)
		}
		previous, hasPipe = p, hasPipe || p.stdin != 0
	}
	if !hasPipe {
		return
	}
	s.ownOutputs = [...]procfs.PipeID{getOwnPipe(sys.Stdout), getOwnPipe(sys.Stderr)}
	for p := s.First; p != nil; p = p.Next() {
		if !p.IsExiting && !p.isHidden {
			p.outputs[0], _ = p.ReadPipeID(sys.Stdout)
			p.outputs[1], _ = p.ReadPipeID(sys.Stderr)
		}
	}
	s.markReaders()
}

func (p *Process) readInput(ownStdin procfs.PipeID) {
	stdin, err := p.ReadPipeID(sys.Stdin)
	if p.isHidden = err == unix.EACCES; stdin != ownStdin {
		p.stdin = stdin
	}
	const firstOpenedFD = sys.Stderr + 1 // by "cat fifo" and "cat <(app)"
	if p.stdin == 0 && p.HasName("cat") && p.IsReadOnly(firstOpenedFD) {
		p.stdin, _ = p.ReadPipeID(firstOpenedFD)
		p.inputFD = uint8(firstOpenedFD)
	}
}

func getOwnPipe(fd sys.FD) procfs.PipeID {
	info, _ := fd.Stat()
	return procfs.GetPipeID(info)
}
