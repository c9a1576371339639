package sys

import (
	"encoding/binary"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// FD is a file descriptor.
type FD int32

// The descriptors with a fixed number. NoFD is what a failed open returns.
const (
	NoFD FD = iota - 1
	Stdin
	Stdout
	Stderr
	workingDirectory FD = unix.AT_FDCWD
)

// FileInfo is what usher needs to know about a file.
type FileInfo struct {
	Mode                uint16
	Owner               UID
	Group               GID
	Device, Inode, Size uint64
}

// HasType reports whether the file is of the given S_IF kind.
func (f FileInfo) HasType(kind uint16) bool { return f.Mode&unix.S_IFMT == kind }

// pathBuffer takes a page of stack, which calls that have no path are to leave untouched.
type pathBuffer [unix.PathMax + 1]byte

// terminate leaves a path that is too long without its NUL, so that the kernel rejects it.
func (b *pathBuffer) terminate(path string) CString {
	copy(b[:unix.PathMax], path)
	return CString{&b[0]}
}

// Open opens a file in a way that never blocks and gains no controlling terminal.
func Open(path string, flags int) (FD, Errno) {
	var buffer pathBuffer
	return OpenCString(buffer.terminate(path), flags)
}

// OpenCString is Open without a copy of the path.
func OpenCString(path CString, flags int) (FD, Errno) {
	flags |= unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_LARGEFILE
	dir := workingDirectory
	fd, _, err := unix.RawSyscall(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(path.first)), uintptr(flags))
	return FD(fd), err
}

// ReadFile returns what one read yields from the start of a file.
func ReadFile(path string, into []byte) (string, Errno) {
	fd, err := Open(path, unix.O_RDONLY)
	if err != OK {
		return "", err
	}
	text, err := fd.Read(into)
	fd.Close()
	return text, err
}

// Stat describes a file, without asking a network file system that may hang.
func Stat(path string) (FileInfo, Errno) { return statPath(path, 0) }

// Stat describes an open file.
func (fd FD) Stat() (FileInfo, Errno) { return stat(fd, MakeCString("\x00"), unix.AT_EMPTY_PATH) }

// Lstat describes path itself, even if it is a symbolic link. If it fails, the result is zero.
func Lstat(path string) FileInfo {
	info, _ := statPath(path, unix.AT_SYMLINK_NOFOLLOW)
	return info
}

func statPath(path string, flags uintptr) (FileInfo, Errno) {
	var buffer pathBuffer
	return stat(workingDirectory, buffer.terminate(path), flags)
}

func stat(dir FD, path CString, flags uintptr) (FileInfo, Errno) {
	const mask = unix.STATX_TYPE | unix.STATX_MODE | unix.STATX_UID | unix.STATX_GID | unix.STATX_INO | unix.STATX_SIZE
	var raw unix.Statx_t
	_, _, err := unix.RawSyscall6(unix.SYS_STATX, uintptr(dir), uintptr(unsafe.Pointer(path.first)),
		flags|unix.AT_STATX_DONT_SYNC, mask, uintptr(unsafe.Pointer(&raw)), 0)
	return FileInfo{raw.Mode, UID(raw.Uid), GID(raw.Gid), unix.Mkdev(raw.Dev_major, raw.Dev_minor), raw.Ino, raw.Size}, err
}

// Chdir changes the working directory.
func Chdir(path CString) Errno {
	_, _, err := unix.RawSyscall(unix.SYS_CHDIR, uintptr(unsafe.Pointer(path.first)), 0, 0)
	return err
}

// transfer reads into or writes from data, and returns the part that was moved.
func (fd FD) transfer(trap uintptr, data string) (string, Errno) {
	n, _, err := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.StringData(data))), uintptr(len(data)), 0, 0, 0)
	return data[:max(0, int(n))], err
}

// Read makes one read, and returns what it yields.
func (fd FD) Read(into []byte) (string, Errno) { return fd.transfer(unix.SYS_READ, AliasString(into)) }

// ReadFromStart is Read at offset zero, which makes a file in /proc produce its current contents.
func (fd FD) ReadFromStart(into []byte) (string, Errno) {
	return fd.transfer(unix.SYS_PREAD64, AliasString(into))
}

// GetUnreadLength returns the number of bytes that a pipe holds.
func (fd FD) GetUnreadLength() (length int32) {
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCINQ, uintptr(unsafe.Pointer(&length)))
	return length
}

// GetExitStatus returns the status of a pidfd's process once any parent has reaped it. It needs Linux 6.15.
func (fd FD) GetExitStatus() (status unix.WaitStatus, ok bool) {
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	_, _, err := unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.PIDFD_GET_INFO, uintptr(unsafe.Pointer(&info)))
	return unix.WaitStatus(info.Exit_code), err == OK && info.Mask&unix.PIDFD_INFO_EXIT != 0
}

// Write makes one write.
func (fd FD) Write(text string) Errno {
	_, err := fd.transfer(unix.SYS_WRITE, text)
	return err
}

// Send writes to a socket without waiting and without raising SIGPIPE.
func (fd FD) Send(text string) {
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.StringData(text))),
		uintptr(len(text)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
}

// Directory iterates over the names in an open directory.
type Directory struct {
	FD         FD
	Err        Errno // why the iteration ended early
	start, end int
	buffer     [4096]byte
}

// ReadName returns the next name, valid until the following call, or "" after the last.
func (d *Directory) ReadName() string {
	if d.start == d.end {
		entries, err := d.FD.transfer(unix.SYS_GETDENTS64, AliasString(d.buffer[:]))
		if d.start, d.end, d.Err = 0, len(entries), err; d.end == 0 {
			return ""
		}
	}
	var layout unix.Dirent
	entry := d.buffer[d.start:]
	d.start += int(binary.NativeEndian.Uint16(entry[unsafe.Offsetof(layout.Reclen):]))
	return CString{&entry[unsafe.Offsetof(layout.Name)]}.String()
}

// Chown changes the owner of an open file, if usher may.
func (fd FD) Chown(user UID) {
	const sameGroup = ^uintptr(0)
	var emptyPath byte
	_, _, _ = unix.RawSyscall6(unix.SYS_FCHOWNAT, uintptr(fd), uintptr(unsafe.Pointer(&emptyPath)), uintptr(user), sameGroup, unix.AT_EMPTY_PATH, 0)
}

// Close closes the descriptor. NoFD may be closed too.
func (fd FD) Close() { _ = callForErrno(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

// Release closes a descriptor above stderr, and sets it to zero, which stands for none in a zeroed struct.
func (fd *FD) Release() {
	if *fd > Stderr {
		fd.Close()
	}
	*fd = 0
}

// GetFileLimit returns the soft limit on descriptors.
func GetFileLimit() FD {
	var limit unix.Rlimit
	_, _, _ = unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, 0, uintptr(unsafe.Pointer(&limit)), 0, 0)
	return FD(min(limit.Cur, math.MaxInt32))
}

// MoveAboveStderr renumbers fd, so that it is not mistaken for a closed standard stream.
func (fd FD) MoveAboveStderr() FD {
	if fd > Stderr || fd == NoFD {
		return fd
	}
	moved, _, _ := unix.RawSyscall(unix.SYS_FCNTL, uintptr(fd), unix.F_DUPFD_CLOEXEC, uintptr(Stderr+1))
	fd.Close()
	return FD(moved)
}

// CloseAboveStderr closes every other descriptor. A default build's runtime
// threads keep their own copies until they exit.
func CloseAboveStderr() {
	if callForErrno(unix.SYS_CLOSE_RANGE, uintptr(Stderr+1), uintptr(^uint32(0)), unix.CLOSE_RANGE_UNSHARE) == OK {
		return
	}
	const defaultLimit = 1024 // close_range needs Linux 5.9
	for fd := Stderr + 1; fd < defaultLimit; fd++ {
		fd.Close()
	}
}

// PollFD is a descriptor and the POLL events to wait for. Poll skips NoFD.
type PollFD struct {
	FD              FD
	Events, Revents int16
}

// Poll waits until the given instant for one of the descriptors to be ready.
func Poll(descriptors []PollFD, until Instant) {
	var timeout unix.Timespec
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&descriptors[0])), uintptr(len(descriptors)),
		uintptr(unsafe.Pointer(until.toTimespec(&timeout))), 0, 0, 0)
}
