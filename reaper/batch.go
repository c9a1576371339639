package reaper

import (
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

const (
	// A wake-up costs more than a reap, so once batchThreshold children exit
	// within batchInterval, they are reaped once per interval.
	batchThreshold = 4
	batchInterval  = 5 * time.Millisecond
	// Once the command has exited, the next child may be the last.
	shutdownBatchInterval = time.Millisecond
	// A pass ends with a search of every live child. If that is slow, even single exits are batched,
	// at an interval that is a multiple of its duration.
	slowSearchDuration = 50 * time.Microsecond
	searchPauseFactor  = 64
	maxBatchInterval   = 20 * time.Millisecond
)

type batch struct {
	passCount    int         // children in this pass
	windowCount  int         // children since the window opened
	searchTime   sys.Instant // when the latest search began
	windowEnd    sys.Instant
	nextPassTime sys.Instant // zero if the next SIGCHLD starts a pass

	// These end an interval early. They stay open during a burst, because opening them costs several reaps.
	signalfd, pidfd sys.FD
	pidfdPID        sys.PID
}

// IsBatching reports whether children are exiting in a burst.
func (b *batch) IsBatching() bool { return b.isBurst() || b.passCount > batchThreshold }

func (b *batch) isBurst() bool { return b.nextPassTime != 0 }

// FinishPass schedules the next pass from the size of this one.
func (b *batch) FinishPass(now sys.Instant, isShutdown bool) {
	if now > b.windowEnd {
		b.windowEnd, b.windowCount = now.Add(batchInterval), 0
	}
	searchDuration := now.Sub(b.searchTime)
	isSlow := b.passCount > 0 && searchDuration >= slowSearchDuration
	b.windowCount, b.passCount = b.windowCount+b.passCount, 0
	switch {
	case b.windowCount < batchThreshold && !isSlow:
		b.nextPassTime = 0
		b.closeDescriptors()
	case isSlow:
		b.windowEnd, b.nextPassTime = 0, now.Add(min(searchPauseFactor*searchDuration, maxBatchInterval))
	case isShutdown:
		b.windowEnd, b.nextPassTime = 0, now.Add(shutdownBatchInterval)
	default:
		b.windowEnd, b.nextPassTime = 0, now.Add(batchInterval)
	}
}

// WaitForBatch sleeps through the current interval, if there is one, but at most until the deadline, a signal
// to forward or the command's exit. It reports whether the caller must now only poll for signals, SIGCHLD aside.
func (r *Reaper) WaitForBatch(command sys.PID, deadline sys.Instant) (isBusy bool) {
	if !r.isBurst() || r.IsPassDue {
		return r.IsPassDue
	}
	if r.IsPassDue = !r.openDescriptors(command); !r.IsPassDue {
		descriptors := [...]sys.PollFD{{FD: r.signalfd, Events: unix.POLLIN}, {FD: r.pidfd, Events: unix.POLLIN}}
		sys.Poll(descriptors[:], min(deadline, r.nextPassTime))
		r.IsPassDue = descriptors[0].Revents == 0 || descriptors[1].Revents != 0 || sys.Now() >= r.nextPassTime
	}
	return true
}

func (b *batch) openDescriptors(command sys.PID) (ok bool) {
	if b.signalfd == 0 || b.pidfdPID != command {
		b.closeDescriptors()
		signalfd, _ := sys.OpenSignalfd(sys.Forwardable)
		pidfd, _ := sys.OpenPidfd(command) // NoFD for zero
		b.signalfd, b.pidfd, b.pidfdPID = signalfd.MoveAboveStderr(), pidfd.MoveAboveStderr(), command
	}
	return b.signalfd != sys.NoFD && (b.pidfd != sys.NoFD || command == 0)
}

func (b *batch) closeDescriptors() {
	b.signalfd.Release()
	b.pidfd.Release()
}
