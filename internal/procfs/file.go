package procfs

import (
	"strings"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

type pathBuffer [48]byte

// format returns the path of a file in the directory of pid, which may be sys.Self.
func (b *pathBuffer) format(pid sys.PID, file string) string {
	path := sys.NewBuffer(b[:])
	if pid == sys.Self {
		return path.AppendString("/proc/self").AppendString(file).String()
	}
	return path.AppendString("/proc/").AppendInt(int(pid)).AppendString(file).String()
}

func (b *pathBuffer) formatDescriptor(pid sys.PID, directory string, fd sys.FD) string {
	path := sys.NewBuffer(b[:])
	return path.AppendString(b.format(pid, directory)).AppendInt(int(fd)).String()
}

// assumeOwner passes the ptrace access check without CAP_SYS_PTRACE, which a container's
// root lacks, unless the process has changed its credentials since its exec.
func (s *Stat) assumeOwner() sys.FileCredentials {
	if !s.isRestricted {
		return sys.FileCredentials{}
	}
	var path pathBuffer
	directory, _ := sys.Stat(path.format(s.PID, ""))
	return sys.SetFileCredentials(directory.Owner, directory.Group)
}

// lineReader iterates over the lines of a file. It splits a line that is longer than its buffer.
type lineReader struct {
	fd         sys.FD
	start, end int
	buffer     [4096]byte
}

func (r *lineReader) open(pid sys.PID, file string) (err sys.Errno) {
	var path pathBuffer
	r.start, r.end = 0, 0
	r.fd, err = sys.Open(path.format(pid, file), unix.O_RDONLY)
	return err
}

// readLine returns the next line, valid until the following call.
func (r *lineReader) readLine() (line string, ok bool) {
	for {
		unread := sys.AliasString(r.buffer[r.start:r.end])
		line, _, isComplete := strings.Cut(unread, "\n")
		if isComplete || len(line) == len(r.buffer) {
			r.start = min(r.start+len(line)+1, r.end)
			return line, true
		}
		r.start, r.end = 0, copy(r.buffer[:], unread)
		added, _ := r.fd.Read(r.buffer[r.end:])
		if added == "" {
			return "", false
		}
		r.end += len(added)
	}
}

// getField returns the text from the field with that index to the end of line.
func getField(line string, index int) string {
	for i := range len(line) {
		if line[i] > ' ' && (i == 0 || line[i-1] <= ' ') {
			if index--; index < 0 {
				return line[i:]
			}
		}
	}
	return ""
}

// parseHex parses the hexadecimal digits at the start of text.
func parseHex(text string) (value uint64) {
	for i := range len(text) {
		digit := strings.IndexByte("0123456789abcdef", text[i]|0x20)
		if digit < 0 {
			break
		}
		value = value<<4 | uint64(digit)
	}
	return value
}
