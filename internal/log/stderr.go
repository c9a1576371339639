package log

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// writeStderr writes text, or discards it if that would block beyond the deadline.
// O_NONBLOCK cannot be set on the descriptor itself, because the command shares it.
func writeStderr(text string, deadline sys.Instant) {
	descriptors := [...]sys.PollFD{{FD: sys.Stderr, Events: unix.POLLOUT}}
	sys.Poll(descriptors[:], deadline)
	switch info, _ := sys.Stderr.Stat(); {
	case info.HasType(unix.S_IFSOCK):
		sys.Stderr.Send(text)
	case info.HasType(unix.S_IFIFO) || info.HasType(unix.S_IFCHR):
		if private, err := sys.Open("/proc/self/fd/2", unix.O_WRONLY); err == sys.OK {
			writeWithoutSignal(private, text)
			private.Close()
			return
		}
		fallthrough
	default:
		// The command can fill a pipe between the poll and the write, so this is the last choice.
		if descriptors[0].Revents == unix.POLLOUT {
			writeWithoutSignal(sys.Stderr, text)
		}
	}
}

// writeWithoutSignal discards the signal that a failed write raises, or it would be forwarded.
func writeWithoutSignal(fd sys.FD, text string) {
	switch fd.Write(text) {
	case unix.EPIPE:
		sys.DiscardSignal(unix.SIGPIPE)
	case unix.EFBIG:
		sys.DiscardSignal(unix.SIGXFSZ)
	}
}
