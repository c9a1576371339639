// Package log prints usher's one-line messages. It is runtime-free.
package log

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
	"example.com/usher/reaper"
)

// Level selects which lines are printed.
type Level int8

// The levels. The zero value is the default.
const (
	Quiet Level = iota - 1
	Normal
	Verbose
)

// Logger starts lines. One is built at a time.
type Logger struct {
	Level     Level
	StartTime sys.Instant // verbose lines count from here
}

// Line is a message being built. A nil Line is one that the level hides: its
// methods do nothing, so that a quiet run touches none of this memory.
type Line struct {
	text    sys.Buffer
	storage [unix.PathMax - 1]byte // a pipe accepts this much atomically
}

var current Line

// Error starts a line that is printed even under --quiet.
func (l Logger) Error() *Line { return l.beginLine(Quiet) }

// Warn starts a line that is printed by default.
func (l Logger) Warn() *Line { return l.beginLine(Normal) }

// Debug starts a line that is printed under --verbose.
func (l Logger) Debug() *Line { return l.beginLine(Verbose) }

func (l Logger) beginLine(level Level) *Line {
	if l.Level < level {
		return nil
	}
	return l.writePrefix()
}

func (l Logger) writePrefix() *Line {
	current.text = sys.NewBuffer(current.storage[:])
	current.AppendString("usher: ")
	if l.Level == Verbose && l.StartTime != 0 {
		current.AppendString("[").AppendSeconds(sys.Now().Sub(l.StartTime)).AppendString("] ")
	}
	return &current
}

// AppendString adds text that needs no escaping.
func (l *Line) AppendString(text string) *Line {
	if l != nil {
		l.text.AppendString(text)
	}
	return l
}

// AppendInt adds a number.
func (l *Line) AppendInt(n int) *Line {
	if l != nil {
		l.text.AppendInt(n)
	}
	return l
}

// AppendEscaped adds untrusted text, truncated to maxLength bytes and with every
// unprintable character escaped.
func (l *Line) AppendEscaped(text string) *Line {
	const maxLength = 512
	for done := 0; l != nil && done < len(text); {
		if done >= maxLength {
			return l.AppendString("...")
		}
		char, size := utf8.DecodeRuneInString(text[done:])
		if strconv.IsPrint(char) && char != utf8.RuneError {
			l.AppendString(text[done : done+size])
		} else {
			size = 1
			l.appendEscape(text[done])
		}
		done += size
	}
	return l
}

func (l *Line) appendEscape(b byte) {
	const controls, letters, hex = "\t\n\r", "tnr", "0123456789abcdef"
	if i := strings.IndexByte(controls, b); i >= 0 {
		l.AppendString(`\`).AppendString(letters[i:][:1])
	} else {
		l.AppendString(`\x`).AppendString(hex[b>>4:][:1]).AppendString(hex[b&15:][:1])
	}
}

// AppendQuoted adds escaped text between quotes.
func (l *Line) AppendQuoted(text string) *Line {
	return l.AppendString(`"`).AppendEscaped(text).AppendString(`"`)
}

// AppendProcess adds a name and a PID.
func (l *Line) AppendProcess(name string, pid sys.PID) *Line {
	return l.AppendEscaped(name).AppendString(" (pid ").AppendInt(int(pid)).AppendString(")")
}

// AppendSignal adds a signal's name.
func (l *Line) AppendSignal(signal sys.Signal) *Line {
	switch {
	case l == nil:
		return nil
	case signal >= sys.RTMin:
		return l.AppendString("SIGRTMIN+").AppendInt(int(signal - sys.RTMin))
	case unix.SignalName(signal) == "":
		return l.AppendString("signal ").AppendInt(int(signal))
	}
	return l.AppendString(unix.SignalName(signal))
}

// AppendErrno adds the kernel's reason for a failure.
func (l *Line) AppendErrno(err sys.Errno) *Line {
	// Error allocates for a number that is not in its table.
	if err > unix.ENOTRECOVERABLE || unix.ErrnoName(err) == "" {
		return l.AppendString("error ").AppendInt(int(err))
	}
	return l.AppendString(err.Error())
}

// AppendDuration adds a time in seconds, to the millisecond.
func (l *Line) AppendDuration(d time.Duration) *Line { return l.appendSeconds(d, 0) }

// AppendSeconds is AppendDuration with three decimals.
func (l *Line) AppendSeconds(d time.Duration) *Line { return l.appendSeconds(d, 3) }

// AppendStatus adds how a process exited, as the predicate of a sentence.
func (l *Line) AppendStatus(status reaper.Status) *Line {
	if signal := status.GetTermSignal(); signal != 0 {
		return l.AppendString(" was terminated by ").AppendSignal(signal)
	}
	return l.AppendString(" exited with status ").AppendInt(int(status.GetExitCode()))
}

func (l *Line) appendSeconds(d time.Duration, minDecimals int) *Line {
	l.AppendInt(int(d / time.Second))
	rest := int(d % time.Second / time.Millisecond)
	if rest > 0 || minDecimals > 0 {
		l.AppendString(".")
	}
	for unit := 100; rest > 0 || minDecimals > 0; unit, minDecimals = unit/10, minDecimals-1 {
		l.AppendInt(rest / unit)
		rest %= unit
	}
	return l.AppendString("s")
}

// Print ends the line and writes it, or discards it if stderr is full.
func (l *Line) Print() { l.PrintBefore(sys.NoWait) }

// PrintBefore is Print, but waits until the deadline for stderr to accept the line.
func (l *Line) PrintBefore(deadline sys.Instant) {
	if l != nil {
		end := len(l.text.String())
		l.storage[end] = '\n'
		writeStderr(sys.AliasString(l.storage[:end+1]), deadline)
	}
}

// GetListDeadline returns the deadline for the lines of a list, which can exceed a pipe's capacity.
func GetListDeadline() sys.Instant { return sys.Now().Add(250 * time.Millisecond) }
