package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Termios are a terminal's settings, such as echo.
type Termios unix.Termios

func (fd FD) ioctl(request uintptr, arg unsafe.Pointer) Errno {
	_, _, err := unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(arg))
	return err
}

// GetForegroundGroup returns the foreground group, if fd is usher's controlling terminal.
func (fd FD) GetForegroundGroup() (group PID, controlling bool) {
	err := fd.ioctl(unix.TIOCGPGRP, unsafe.Pointer(&group))
	return group, err == OK
}

// SetForegroundGroup sets the foreground process group.
func (fd FD) SetForegroundGroup(group PID) { _ = fd.ioctl(unix.TIOCSPGRP, unsafe.Pointer(&group)) }

// CanRead reports whether job control lets usher read. It takes no input.
func (fd FD) CanRead() bool {
	_, err := fd.Read(nil)
	return err != unix.EIO
}

// GetTermios returns the terminal's settings.
func (fd FD) GetTermios() (modes Termios) {
	_ = fd.ioctl(unix.TCGETS, unsafe.Pointer(&modes))
	return modes
}

// SetTermios changes the terminal's settings without waiting for output to drain.
func (fd FD) SetTermios(modes *Termios) { _ = fd.ioctl(unix.TCSETS, unsafe.Pointer(modes)) }

// DetachControllingTTY detaches usher from its controlling terminal, and reports whether fd was that.
func (fd FD) DetachControllingTTY() bool { return fd.ioctl(unix.TIOCNOTTY, nil) == OK }

// SetControllingTTY makes fd the controlling terminal of the caller's new session, if it is free.
func (fd FD) SetControllingTTY() { _ = fd.ioctl(unix.TIOCSCTTY, nil) }
