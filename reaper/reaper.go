// Package reaper collects the statuses of usher's children. It is the one caller of wait4. It is runtime-free.
package reaper

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// pidLookahead is how many PIDs after the previous child are tried by number during a burst.
const pidLookahead = 4

// ChildStatus is a child that has been reaped, or that has stopped.
type ChildStatus struct {
	PID    sys.PID
	Status Status
}

// Reaper collects children one pass at a time. The zero value is ready to use.
type Reaper struct {
	IsPassDue     bool // or in progress
	HasNoChildren bool // at the end of the latest pass

	previous sys.PID
	batch
}

// ReapChild returns another child, or false at the end of the pass.
func (r *Reaper) ReapChild() (child ChildStatus, found bool) {
	// Waiting for any child visits every live one; waiting for a PID does not.
	// Children that exit together were mostly started together.
	for offset := sys.PID(1); r.isBurst() && r.passCount > 0 && offset <= pidLookahead && !found; offset++ {
		child, found, _ = pollChild(r.previous + offset)
	}
	if !found {
		r.searchTime = sys.Now()
		child, found, r.HasNoChildren = pollChild(sys.AnyChild)
	}
	if r.IsPassDue = found; found {
		r.previous = child.PID
		r.passCount++
	}
	return child, found
}

func pollChild(pid sys.PID) (child ChildStatus, found, hasNoChildren bool) {
	pid, status, err := sys.Wait(pid, unix.WNOHANG|unix.WUNTRACED|unix.WALL)
	return ChildStatus{pid, Status(status)}, pid > 0, err == unix.ECHILD
}
