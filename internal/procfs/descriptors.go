package procfs

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// PipeID identifies a pipe or a FIFO. Zero stands for any other type of file.
type PipeID uint32

// GetPipeID returns the ID of a file.
func GetPipeID(info sys.FileInfo) PipeID {
	if !info.HasType(unix.S_IFIFO) {
		return 0
	}
	return PipeID(info.Inode ^ info.Inode>>32 ^ info.Device*0x9e3779b1)
}

// ReadPipeID returns the pipe on a descriptor of the process, or EACCES if that is hidden.
func (s *Stat) ReadPipeID(fd sys.FD) (PipeID, sys.Errno) {
	var path pathBuffer
	credentials := s.assumeOwner()
	info, err := sys.Stat(path.formatDescriptor(s.PID, "/fd/", fd))
	credentials.Restore()
	return GetPipeID(info), err
}

// IsReadOnly reports whether a descriptor was opened without write access, as the mode of its link shows.
func (s *Stat) IsReadOnly(fd sys.FD) bool {
	var path pathBuffer
	credentials := s.assumeOwner()
	link := sys.Lstat(path.formatDescriptor(s.PID, "/fd/", fd))
	credentials.Restore()
	return link.Mode&unix.S_IWUSR == 0
}

// HasUnreadFile reports whether the offset of one of the first regular files that the process opened is before its end.
func (s *Stat) HasUnreadFile() (hasUnread bool) {
	const fileLimit = 16
	var path pathBuffer
	var buffer [32]byte
	credentials := s.assumeOwner()
	for fd := sys.Stderr + 1; fd < fileLimit && !hasUnread; fd++ {
		if info, _ := sys.Stat(path.formatDescriptor(s.PID, "/fd/", fd)); info.HasType(unix.S_IFREG) {
			fdinfo, _ := sys.ReadFile(path.formatDescriptor(s.PID, "/fdinfo/", fd), buffer[:])
			offset, ok := sys.ParseUint(getField(fdinfo, 1))
			hasUnread = ok && offset < info.Size && s.IsReadOnly(fd)
		}
	}
	credentials.Restore()
	return hasUnread
}

// OpenPipe opens a write end of the pipe on a descriptor of the process. It returns
// NoFD on failure, or if the descriptor no longer refers to that pipe.
func (s *Stat) OpenPipe(fd sys.FD, id PipeID) sys.FD {
	// The process and the pipe can have different owners, so each takes its own step.
	var path pathBuffer
	credentials := s.assumeOwner()
	reference, _ := sys.Open(path.formatDescriptor(s.PID, "/fd/", fd), unix.O_PATH)
	credentials.Restore()

	writeEnd := sys.NoFD
	if info, _ := reference.Stat(); GetPipeID(info) == id {
		credentials = sys.SetFileCredentials(info.Owner, info.Group)
		writeEnd, _ = sys.Open(path.formatDescriptor(sys.Self, "/fd/", reference), unix.O_WRONLY)
		credentials.Restore()
	}
	reference.Close()
	return writeEnd.MoveAboveStderr()
}

// FileKinds is a set of the kinds of file that a process has open.
type FileKinds uint8

// The kinds. A TCPConnection is also a TCPSocket, which is also a Socket.
const (
	Pipe FileKinds = 1 << iota
	Socket
	TCPSocket
	TCPConnection
	allKinds = Pipe | Socket | TCPSocket | TCPConnection
)

// ReadFileKinds returns the kinds above descriptor 2. Hidden descriptors count as every kind.
func (s *Stat) ReadFileKinds(sockets *TCPTable) (kinds FileKinds) {
	var path pathBuffer
	var directory sys.Directory
	var err sys.Errno
	credentials := s.assumeOwner()
	directory.FD, err = sys.Open(path.format(s.PID, "/fd"), unix.O_RDONLY|unix.O_DIRECTORY)
	for name := directory.ReadName(); name != "" && kinds&TCPConnection == 0 && err != unix.EACCES; name = directory.ReadName() {
		if fd, _ := sys.ParseUint(name); sys.FD(fd) > sys.Stderr {
			var info sys.FileInfo
			if info, err = sys.Stat(path.formatDescriptor(s.PID, "/fd/", sys.FD(fd))); info.HasType(unix.S_IFSOCK) {
				kinds |= sockets.getKinds(info.Inode)
			} else if info.HasType(unix.S_IFIFO) {
				kinds |= Pipe
			}
		}
	}
	directory.FD.Close()
	credentials.Restore()
	if err == unix.EACCES {
		return allKinds
	}
	return kinds
}
