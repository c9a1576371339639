// Package procfs reads process data from /proc, under the names of proc(5). It is runtime-free.
package procfs

import (
	"sort"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// MaxProcesses is the capacity of a scan. Further processes are listed as these exit.
const MaxProcesses = 1 << 15

// Entry is a process that a scan has listed.
type Entry struct {
	Stat
	IsChild      bool // of usher
	isDescendant bool
	isVerified   bool // its PID was still its own after every process had been read
}

// table uses no memory until the first scan.
var table [MaxProcesses]Entry

// Scanner lists usher's descendants. There is storage for one.
type Scanner struct {
	// Where the signal masks are. gVisor writes zeros in stat, and its old versions omit them from status.
	StatHasMasks, StatusHasMasks bool

	count     int
	isChecked bool
	lastPID   sys.FD // zero until it is opened
}

// Scan returns the descendants in order of PID, valid until the next scan. It fails
// if /proc is missing, unreadable or of another PID namespace. Members of group
// count as descendants even while their parents are exiting.
func (s *Scanner) Scan(group sys.PID) (entries []Entry, ok bool) {
	self := sys.Getpid()
	if !s.CheckMount() || !s.mergePIDs(self) || !readStats(table[:s.count], self) {
		return nil, false
	}
	for markDescendants(table[:s.count], group) {
		continue // once PIDs have wrapped, a child can precede its parent
	}
	entries, s.count = table[:s.count], 0
	for i := range entries {
		if entries[i].isDescendant {
			table[s.count] = entries[i]
			s.count++
		}
	}
	return table[:s.count], true
}

// CheckMount reports whether /proc numbers processes as usher's system calls do.
func (s *Scanner) CheckMount() bool {
	if !s.isChecked {
		status := ReadStatus(sys.Self)
		stat, _ := ReadStat(sys.Self)
		s.isChecked = status.pid == sys.Getpid() && !status.isInNestedPIDs
		s.StatHasMasks, s.StatusHasMasks = stat.Blocked != 0, status.Blocked != 0 // usher blocks every signal
	}
	return s.isChecked
}

// ReadLastPID returns the PID that usher's namespace allocated last, or zero if that is unknown.
func (s *Scanner) ReadLastPID() sys.PID {
	if s.lastPID == 0 {
		fd, _ := sys.OpenCString(sys.MakeCString("/proc/sys/kernel/ns_last_pid\x00"), unix.O_RDONLY)
		s.lastPID = fd.MoveAboveStderr()
	}
	var buffer [16]byte
	text, _ := s.lastPID.ReadFromStart(buffer[:])
	pid, _ := sys.ParseUint(text)
	return sys.PID(pid)
}

// FindIndex returns the index of pid in the result of a scan, or -1.
func FindIndex(entries []Entry, pid sys.PID) int {
	index := sort.Search(len(entries), func(i int) bool { return entries[i].PID >= pid })
	if index == len(entries) || entries[index].PID != pid {
		return -1
	}
	return index
}

// mergePIDs replaces the table with the PIDs in /proc, which lists them in order, and keeps the entries of known ones.
func (s *Scanner) mergePIDs(self sys.PID) (ok bool) {
	var directory sys.Directory
	directory.FD, _ = sys.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY)
	// The previous entries wait at the end of the table, so that the merge needs no other storage.
	previous := table[MaxProcesses-s.count:]
	copy(previous, table[:s.count])
	s.count = 0
	isSelfListed := false
	for name := directory.ReadName(); name != ""; name = directory.ReadName() {
		number, isPID := sys.ParseUint(name)
		pid := sys.PID(number)
		for len(previous) > 0 && previous[0].PID < pid { // it has been reaped
			previous = previous[1:]
		}
		switch {
		case pid == self:
			isSelfListed = true
		case len(previous) > 0 && previous[0].PID == pid:
			table[s.count], previous = previous[0], previous[1:]
			s.count++
		case isPID && s.count+len(previous) < MaxProcesses:
			table[s.count] = Entry{PID: pid}
			s.count++
		}
	}
	directory.FD.Close()
	if ok = isSelfListed && directory.Err == sys.OK; !ok {
		s.count += copy(table[s.count:], previous)
	}
	return ok
}

// readStats updates every entry. A descendant remains one for as long as it holds its PID.
func readStats(entries []Entry, self sys.PID) (ok bool) {
	for i := range entries {
		entry := &entries[i]
		switch stat, err := ReadStat(entry.PID); {
		case isNoSuchProcess(err) || err == unix.EPERM || err == unix.EACCES:
			*entry = Entry{PID: entry.PID}
		case err != sys.OK:
			return false
		default:
			*entry = Entry{Stat: stat, IsChild: stat.PPID == self, isDescendant: entry.isDescendant && stat.StartTime == entry.StartTime}
		}
	}
	return true
}

// markDescendants marks the children of known descendants, and reports whether there were any.
func markDescendants(entries []Entry, group sys.PID) (hasMarked bool) {
	for i := range entries {
		entry := &entries[i]
		if !entry.isDescendant && (entry.IsChild || group != 0 && entry.PGID == group || hasDescendantParent(entries, entry)) {
			entry.isDescendant, hasMarked = true, true
		}
	}
	return hasMarked
}

// hasDescendantParent also rules out that the parent's PID was reused during the scan.
func hasDescendantParent(entries []Entry, child *Entry) bool {
	index := FindIndex(entries, child.PPID)
	if index < 0 || !entries[index].isDescendant || child.StartTime.Sub(entries[index].StartTime) < 0 {
		return false
	}
	parent := &entries[index]
	parent.isVerified = parent.isVerified || !parent.IsStale()
	return parent.isVerified
}
