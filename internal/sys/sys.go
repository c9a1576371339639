// Package sys gives typed names to the raw system calls that usher makes.
// Nothing here enters the scheduler or allocates. It is runtime-free.
package sys

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Errno is a system call's error, or OK. The error interface would allocate.
type Errno = unix.Errno

// OK is the Errno of a call that succeeded.
const OK Errno = 0

// Instant is a point on the monotonic clock.
type Instant int64

// A wait until NoWait polls, and one until NoDeadline blocks.
const (
	NoWait     Instant = 0
	NoDeadline Instant = math.MaxInt64
)

// NoTimeout is the duration that leads from any instant to NoDeadline.
const NoTimeout time.Duration = math.MaxInt64

// Now reads the monotonic clock.
func Now() Instant { return Instant(readClock(unix.CLOCK_MONOTONIC)) }

// GetUptime reads the clock of the start times in /proc.
func GetUptime() time.Duration { return readClock(unix.CLOCK_BOOTTIME) }

func readClock(clock uintptr) time.Duration {
	var now unix.Timespec
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

// Add returns the instant d later, or NoDeadline on overflow.
func (t Instant) Add(d time.Duration) Instant {
	if d >= NoDeadline.Sub(t) {
		return NoDeadline
	}
	return t + Instant(d)
}

// Sub returns the time from earlier to t.
func (t Instant) Sub(earlier Instant) time.Duration { return time.Duration(t - earlier) }

// toTimespec converts t to the relative timeout that the kernel takes, in storage.
func (t Instant) toTimespec(storage *unix.Timespec) *unix.Timespec {
	switch t {
	case NoDeadline:
		return nil
	case NoWait:
	default:
		*storage = unix.NsecToTimespec(max(0, int64(t-Now())))
	}
	return storage
}

// callForErrno makes a call whose arguments are all numbers.
func callForErrno(trap, a1, a2, a3 uintptr) Errno {
	_, _, err := unix.RawSyscall6(trap, a1, a2, a3, 0, 0, 0)
	return err
}

// callForValue makes a call that takes at most one number and cannot fail, or
// returns -1 when it does.
func callForValue(trap, arg uintptr) int32 {
	result, _, _ := unix.RawSyscall(trap, arg, 0, 0)
	return int32(result)
}
