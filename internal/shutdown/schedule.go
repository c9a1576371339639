package shutdown

import (
	"time"

	"example.com/usher/internal/sys"
)

const (
	// Neither the adoption nor the exit of a grandchild raises a signal, so a shutdown polls.
	scanInterval       = 20 * time.Millisecond
	urgentScanInterval = time.Millisecond
	maxScanInterval    = time.Second
	// A scan that changes nothing is followed by a pause of this many times its duration.
	pauseFactor = 32
)

// Scan describes a completed scan.
type Scan struct {
	EndTime      sys.Instant
	Duration     time.Duration
	ProcessCount int
	IsUrgent     bool // a change is expected within milliseconds
	HasDeferred  bool // an exit can make a process eligible
	HasSignaled  bool
}

// Schedule spaces scans by their cost, so that a large tree does not occupy a CPU.
type Schedule struct {
	latest       Scan
	exitCount    int // since the latest scan
	nextScanTime sys.Instant
}

// GetPause returns the time that should pass between a scan of that duration and the next.
func GetPause(duration, minimum time.Duration) time.Duration {
	return max(minimum, min(pauseFactor*duration, maxScanInterval))
}

// RecordScan schedules the next scan.
func (s *Schedule) RecordScan(scan Scan) {
	pause := GetPause(scan.Duration, scanInterval)
	if scan.IsUrgent {
		pause = max(urgentScanInterval, min(scan.Duration, scanInterval))
	}
	*s = Schedule{latest: scan, nextScanTime: scan.EndTime.Add(pause)}
}

// RecordExit brings the next scan forward, because the tree has become cheaper to scan.
func (s *Schedule) RecordExit() {
	s.exitCount++
	scan := &s.latest
	duration := scan.Duration * time.Duration(max(0, scan.ProcessCount-s.exitCount)) / time.Duration(max(1, scan.ProcessCount))
	pause := GetPause(duration, 0)
	if !scan.HasDeferred {
		pause = max(pause, scanInterval)
	} else if scan.HasSignaled {
		pause = 0
	}
	s.nextScanTime = min(s.nextScanTime, scan.EndTime.Add(pause))
}

// ScanNow makes the next scan due.
func (s *Schedule) ScanNow() { s.nextScanTime = sys.NoWait }
