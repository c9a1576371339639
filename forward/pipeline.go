package forward

import (
	"slices"
	"sort"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

const (
	// These write their buffered output only at EOF.
	textFilterNames = "grep egrep fgrep sed awk gawk mawk nawk cut tr uniq jq"

	statusTimeout  = 100 * time.Millisecond // from a writer's close of the pipe to its exit status
	consumeTimeout = time.Second            // for a reader to empty a truncated pipe, and then to exit on its signal
	eofTimeout     = 5 * time.Second        // for a reader to exit on EOF

	maxPipes       = 4096
	maxCycleLength = 16
)

// pipeState is the progress of a pipe during a shutdown. Its readers are deferred until pipeConsumed.
type pipeState uint8

const (
	pipeOpen      pipeState = iota // a writer is running
	pipeClosed                     // the writers' statuses are not known yet
	pipeComplete                   // the readers receive EOF
	pipeTruncated                  // the readers do not
	pipeConsumed                   // the readers of a truncated pipe are signaled
	pipeExpired                    // the readers have outlasted eofTimeout
)

type pipeRecord struct {
	id               procfs.PipeID
	writeEnd         sys.FD // zero until it is opened
	unconfirmedCount int32  // writers that have not exited with status 0
	stateTime        sys.Instant
	state            pipeState
	isHeld           bool // usher keeps the readers from EOF
	isTruncated      bool
	isEmpty          bool
	pipeObservation
}

// pipeObservation is what the latest snapshot shows about a pipe.
type pipeObservation struct {
	reader                                    *Process
	listedCount                               int32 // of the unconfirmed writers
	hasWriter, hasExitingWriter, isReaderBusy bool
}

// writerEntry holds a pipe's ID in its upper half, and the index of a process that writes to it in the lower.
type writerEntry uint64

var (
	pipeStorage   [maxPipes]pipeRecord
	writerStorage [2 * procfs.MaxProcesses]writerEntry
)

// markReaders finds the processes whose stdin is the output of another.
func (s *Snapshot) markReaders() {
	writers := writerStorage[:0]
	var hidden *Process
	for i := range s.Count {
		p := &processStorage[i]
		for _, id := range p.outputs {
			if id != 0 && id != p.stdin {
				writers = writers[:len(writers)+1]
				writers[len(writers)-1] = writerEntry(id)<<32 | writerEntry(i)
			}
		}
		if p.isHidden && hidden == nil && !p.hasPipeAbove() {
			hidden = p
		}
	}
	slices.Sort(writers)
	for p := s.First; p != nil; p = p.Next() {
		switch p.hasWriter = findWriter(writers, p.stdin) != nil; {
		case p.hasWriter || p.stdin == 0:
		case p.Parent != nil && p.Parent.HasName("tee") && !p.Parent.IsExiting: // "tee >(gzip)" writes to it above descriptor 2
			p.hasWriter, p.Parent.outputs[1] = true, p.stdin
		case hidden != nil:
			p.hasWriter, hidden.outputs[0] = true, p.stdin
		}
	}
	// In a cycle, such as "nc -l <fifo | handler >fifo", one process has to be signaled first.
	for p := s.First; p != nil; p = p.Next() {
		upstream := p
		for i := 0; i < maxCycleLength && upstream != nil && upstream.hasWriter; i++ {
			upstream = findWriter(writers, upstream.stdin)
			p.hasWriter = upstream != p
		}
	}
}

// hasPipeAbove rules out a hidden process as the writer of a pipe that it may have inherited as stdin.
func (p *Process) hasPipeAbove() bool {
	for p != nil && p.isHidden {
		p = p.Parent
	}
	return p != nil && p.stdin != 0
}

func findWriter(writers []writerEntry, id procfs.PipeID) *Process {
	index, _ := slices.BinarySearch(writers, writerEntry(id)<<32)
	if index == len(writers) || procfs.PipeID(writers[index]>>32) != id {
		return nil
	}
	return &processStorage[uint32(writers[index])]
}

// IsReader reports whether a process is left to read its input to the end.
func (h *History) IsReader(p *Process) bool {
	if pipe := h.findPipe(h.Get(p).input); pipe != nil {
		return pipe.state < pipeConsumed
	}
	return p.hasWriter
}

func (s *selector) isReader(p *Process) bool {
	return s.history.IsReader(p) && (p.PID != s.Command || s.Mode != ModeSingleChild && !p.IsHandler(s.Signal))
}

// getStageInput returns the pipe of a pipeline stage: a reader that has not inherited the pipe from a live one.
func (h *History) getStageInput(p *Process) *pipeRecord {
	input := h.Get(p).input
	if !p.isOrphan() && h.Get(p.Parent).input == input {
		return nil
	}
	return h.findPipe(input)
}

func (h *History) searchPipes(id procfs.PipeID) (index int, found bool) {
	index = sort.Search(len(h.pipes), func(i int) bool { return h.pipes[i].id >= id })
	return index, index < len(h.pipes) && h.pipes[index].id == id
}

func (h *History) findPipe(id procfs.PipeID) *pipeRecord {
	if index, found := h.searchPipes(id); found {
		return &h.pipes[index]
	}
	return nil
}

func (h *History) addPipe(id procfs.PipeID) {
	if index, found := h.searchPipes(id); !found && len(h.pipes) < maxPipes {
		h.pipes = pipeStorage[:len(h.pipes)+1]
		copy(h.pipes[index+1:], h.pipes[index:])
		h.pipes[index] = pipeRecord{id: id}
	}
}

func (h *History) updatePipes(snapshot *Snapshot, request Request) {
	for i := range h.pipes {
		h.pipes[i].pipeObservation = pipeObservation{}
	}
	for p := snapshot.First; p != nil; p = p.Next() {
		// If the command has exited by itself, it may have been the writer.
		if p.hasWriter || request.IsAfterExit && p.IsChild && p.stdin != 0 {
			h.addPipe(p.stdin)
		}
	}
	for p := snapshot.First; p != nil && len(h.pipes) > 0; p = p.Next() {
		h.observePipes(p)
	}
	for i := range h.pipes {
		h.pipes[i].advanceState(snapshot.Time)
	}
}

func (h *History) observePipes(p *Process) {
	record := h.Get(p)
	if h.findPipe(p.stdin) != nil { // a reader that closes its stdin remains one
		record.input = p.stdin
	}
	if pipe := h.findPipe(record.input); pipe != nil && !p.IsExiting {
		if pipe.reader == nil {
			pipe.reader = p
		}
		pipe.hasWriter = pipe.hasWriter || p.hasWriter
		pipe.isReaderBusy = pipe.isReaderBusy || p.State != procfs.Sleeping || p.hasUncopiedData || p.IsShell && p.FirstChild != nil
	}
	for _, id := range record.outputs {
		if pipe := h.findPipe(id); pipe != nil {
			pipe.listedCount++
			pipe.hasExitingWriter = pipe.hasExitingWriter || p.IsExiting
			// Freeing a large address space can outlast statusTimeout.
			pipe.hasWriter = pipe.hasWriter || p.IsExiting && (p.IsChild || p.State != procfs.Zombie)
		}
	}
}

// advanceState applies pipefail: a stream is complete if every writer exited with status 0, or closed it and is still running.
func (r *pipeRecord) advanceState(now sys.Instant) {
	switch elapsed := now.Sub(r.stateTime); {
	case r.reader == nil:
		r.isHeld = false
	case r.hasWriter && r.state < pipeConsumed:
		r.state = pipeOpen
	case r.state == pipeOpen:
		r.state, r.stateTime = pipeClosed, now
		r.advanceState(now)
	case r.state == pipeClosed && (r.unconfirmedCount != r.listedCount || r.listedCount == 0 || elapsed >= statusTimeout):
		r.isTruncated = r.isTruncated || r.unconfirmedCount > r.listedCount || r.hasExitingWriter
		if r.state = pipeTruncated; !r.isTruncated || r.reader.HasName(textFilterNames) {
			r.state, r.isHeld = pipeComplete, false
		}
	case r.state == pipeTruncated && (r.isEmpty && !r.isReaderBusy || elapsed >= consumeTimeout):
		r.state, r.stateTime = pipeConsumed, now
	case r.state == pipeConsumed && (elapsed >= consumeTimeout || r.reader.ignores(unix.SIGTERM)):
		r.isHeld = false
	case r.state == pipeComplete && elapsed >= eofTimeout:
		r.state = pipeExpired
	}
}

// holdOutputs keeps EOF from the readers of a process that is being signaled, or that is downstream of one.
func (h *History) holdOutputs(p *Process, isSignaled bool) {
	input, record := h.getStageInput(p), h.Get(p)
	if !isSignaled && (input == nil || !input.isHeld && !input.isTruncated) {
		return
	}
	for i, id := range p.outputs {
		if pipe := h.findPipe(id); pipe != nil && pipe.state == pipeOpen {
			if pipe.isHeld = true; record.outputs[i] == 0 {
				record.outputs[i] = id
				pipe.unconfirmedCount++
			}
			pipe.isTruncated = pipe.isTruncated || input != nil && input.isTruncated
		}
	}
}

// selectOwnStreams detects "exec > >(tee log); exec usher app" once app has exited.
func (s *selector) selectOwnStreams() {
	for p := s.First; p != nil; p = p.NextSibling {
		if p.IsExiting || !s.isReader(p) || p.hasWriter && s.readsOwnOutput(p) {
			s.deliveries.ClosesOwnStreams = false
			return
		}
		s.deliveries.ClosesOwnStreams = s.deliveries.ClosesOwnStreams || s.readsOwnOutput(p)
	}
}
