// Package config holds the settings, and their defaults by program name. It is runtime-free.
package config

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// Mode is what usher does after start-up.
type Mode uint8

// The modes.
const (
	ModeUnparsed   Mode = iota // the options have not been parsed yet
	ModeRun                    // run the command
	ModePause                  // only reap
	ModeUsageError             // print UsageError and fail
	ModeExit                   // the help, version or license has been printed
)

// Config is the result of the program name, the flags and the environment.
type Config struct {
	Mode         Mode
	CommandIndex int // in argv
	Profile

	ShutdownSignals   sys.SignalSet
	Rewrites          Rewrites
	GracePeriod       time.Duration
	GracePeriodIsSet  bool // by --grace, not by default
	EscalationDelay   time.Duration
	StopDelay         time.Duration
	Timeout           time.Duration
	WaitAll           bool
	FailOnLeak        bool
	ParentDeathSignal sys.Signal
	SuccessCodes      [256]bool // indexed by exit code
	LogLevel          log.Level
	WarnOnReap        bool

	CheckShutdown bool
	ReadyPort     uint16
	ReadyCommand  StringRef
	ReadySignal   sys.Signal // the first --stop-on signal, before any rewrite

	User          User
	PreStop       StringRef
	HookDirectory StringRef // the working directory of PreStop and ReadyCommand
	UsageError    StringRef

	groups  StringRef // an array of sys.GID
	storage []byte
}

// minStorageSize makes the release build's allocator map storage separately from the parser's heap, which is freed.
const minStorageSize = 64 << 10

// User holds the command's credentials.
type User struct {
	IsSet      bool
	UID        sys.UID
	GID        sys.GID
	HomeEntry  StringRef // "HOME=..."
	KeepGroups bool      // usher has no other groups, and may lack CAP_SETGID
}

// StringRef refers to a string in a Config. The zero value is unset.
type StringRef struct{ start, end int }

// IsSet reports whether r refers to a string.
func (r StringRef) IsSet() bool { return r.end > 0 }

// StoreString copies s into c, followed by a NUL. It allocates, so only package cli may call it.
func (c *Config) StoreString(s string) StringRef {
	if c.storage == nil {
		c.storage = make([]byte, 0, minStorageSize)
	}
	start := len(c.storage)
	c.storage = append(append(c.storage, s...), make([]byte, gidSize-len(s)%gidSize)...) // keeps groups aligned
	return StringRef{start, start + len(s) + 1}
}

// LoadString returns a string that StoreString copied.
func (c *Config) LoadString(ref StringRef) sys.CString {
	return sys.MakeCString(sys.AliasString(c.storage[ref.start:ref.end]))
}

// SetUsageError makes usher print message and fail.
func (c *Config) SetUsageError(message string) {
	c.Mode, c.UsageError = ModeUsageError, c.StoreString(message)
}

const gidSize = int(unsafe.Sizeof(sys.GID(0)))

// SetGroups stores the user's supplementary groups with the strings, so that they share a page.
func (c *Config) SetGroups(groups []sys.GID) {
	c.groups = c.StoreString(unsafe.String((*byte)(unsafe.Pointer(&groups[0])), len(groups)*gidSize))
}

// GetGroups returns the groups that SetGroups stored.
func (c *Config) GetGroups() []sys.GID {
	return unsafe.Slice((*sys.GID)(unsafe.Pointer(&c.storage[c.groups.start])), (c.groups.end-c.groups.start)/gidSize)
}

// Rewrites maps received signals to sent ones. The zero value is the identity.
type Rewrites struct {
	changed sys.SignalSet
	to      [sys.RTMax + 1]uint8
}

// Set maps from to to. A zero to discards the signal.
func (r *Rewrites) Set(from, to sys.Signal) {
	r.changed |= sys.MakeSignalSet(from)
	r.to[from] = uint8(to)
}

// RewriteSignal returns the signal to send for one that was received, or zero for none.
func (c *Config) RewriteSignal(received sys.Signal) sys.Signal {
	switch {
	case c.Rewrites.changed.Has(received):
		return sys.Signal(c.Rewrites.to[received])
	case c.GetProcessGroupMode() == NewSession && sys.JobControl.Has(received):
		return unix.SIGSTOP // the kernel discards job-control signals in an orphaned process group
	}
	return received
}
