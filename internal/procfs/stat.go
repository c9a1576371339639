package procfs

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// Fields of /proc/PID/stat, numbered as in proc(5).
const (
	fieldState      = 3
	fieldPPID       = 4
	fieldPGID       = 5
	fieldSID        = 6
	fieldFlags      = 9
	fieldThreads    = 20
	fieldStartTime  = 22
	fieldEndCode    = 27
	fieldStartStack = 28
	fieldPending    = 31
	fieldBlocked    = 32
	fieldIgnored    = 33
	fieldCaught     = 34
)

// Bits of the flags field, from the kernel's linux/sched.h.
const (
	flagExiting    = 0x4
	flagForkNoExec = 0x40
	flagSignaled   = 0x400
)

// Stat holds the fields of /proc/PID/stat.
type Stat struct {
	Masks                // signals 1 to 31 only
	PID, PPID, PGID, SID sys.PID
	StartTime            Ticks
	ExecID               ExecID
	Name                 Name
	State                State
	IsForkedWithoutExec  bool
	IsExiting            bool // a zombie, or certain to become one without running again
	isRestricted         bool // usher fails the ptrace access check, which hides the addresses
}

// Masks holds the signal dispositions of a process and the signal mask of its main thread.
type Masks struct{ Blocked, Ignored, Caught sys.SignalSet }

// State is the state of the main thread.
type State byte

// The states that usher distinguishes.
const (
	Running   State = 'R'
	Sleeping  State = 'S'
	DiskSleep State = 'D'
	Stopped   State = 'T'
	Zombie    State = 'Z'
)

// Ticks is the time since boot, in hundredths of a second. It wraps after 497 days.
type Ticks uint32

const tickDuration = 10 * time.Millisecond

// GetTicks returns the current time.
func GetTicks() Ticks { return Ticks(sys.GetUptime() / tickDuration) }

// Sub returns the time from earlier to t.
func (t Ticks) Sub(earlier Ticks) time.Duration {
	return time.Duration(int32(t-earlier)) * tickDuration
}

// ExecID is a hash that changes at every exec: of the address space layout, or of
// the name where the layout is hidden. A process can rename itself.
type ExecID uint32

// Name is the comm field, padded with NULs.
type Name [16]byte

// String returns the name without copying it.
func (n *Name) String() string { return sys.MakeCString(sys.AliasString(n[:])).String() }

// ReadStat reads /proc/PID/stat.
func ReadStat(pid sys.PID) (Stat, sys.Errno) {
	var path pathBuffer
	var buffer [1024]byte
	line, err := sys.ReadFile(path.format(pid, "/stat"), buffer[:])
	if err != sys.OK {
		return Stat{}, err
	}
	stat, ok := parseStat(line)
	if !ok {
		return Stat{}, unix.ESRCH
	}
	return stat, sys.OK
}

// IsStale reports whether the PID is now unused or belongs to another process.
func (s *Stat) IsStale() bool {
	current, err := ReadStat(s.PID)
	return isNoSuchProcess(err) || err == sys.OK && current.StartTime != s.StartTime
}

func isNoSuchProcess(err sys.Errno) bool { return err == unix.ENOENT || err == unix.ESRCH }

func parseStat(line string) (stat Stat, ok bool) {
	// The name may hold any byte, but no later field has a parenthesis.
	open, end := strings.IndexByte(line, '('), strings.LastIndexByte(line, ')')
	if open < 0 || end < open || len(line) < end+len(") S") {
		return Stat{}, false
	}
	rest := line[end+len(") "):]
	stat.State = State(rest[0])
	var fields [fieldCaught + 1]uint64
	for i := fieldState; i < len(fields); i++ {
		space := strings.IndexByte(rest, ' ')
		if space < 0 {
			return Stat{}, false
		}
		fields[i], _ = sys.ParseUint(rest)
		rest = rest[space+1:]
	}

	pid, _ := sys.ParseUint(line)
	stat.PID, stat.PPID = sys.PID(pid), sys.PID(fields[fieldPPID])
	stat.PGID, stat.SID = sys.PID(fields[fieldPGID]), sys.PID(fields[fieldSID])
	stat.StartTime = Ticks(fields[fieldStartTime])
	stat.Masks = Masks{sys.SignalSet(fields[fieldBlocked]), sys.SignalSet(fields[fieldIgnored]), sys.SignalSet(fields[fieldCaught])}
	copy(stat.Name[:len(stat.Name)-1], line[open+1:end])

	flags := fields[fieldFlags]
	stat.IsForkedWithoutExec = flags&flagForkNoExec != 0
	// The line describes the main thread, which the others can outlive.
	hasExited := fields[fieldThreads] <= 1 && (stat.State == Zombie || flags&flagExiting != 0)
	stat.IsExiting = hasExited || flags&flagSignaled != 0 || sys.SignalSet(fields[fieldPending]).Has(unix.SIGKILL)

	stat.ExecID = ExecID(fields[fieldStartStack] ^ fields[fieldEndCode])
	if stat.isRestricted = fields[fieldStartStack] == 0; stat.isRestricted {
		stat.ExecID = ExecID(HashString(stat.Name.String()))
	}
	return stat, stat.PID > 0
}

// HashString returns the FNV-1a hash of text.
func HashString(text string) uint32 {
	hash := uint32(2166136261)
	for i := range len(text) {
		hash = (hash ^ uint32(text[i])) * 16777619
	}
	return hash
}
