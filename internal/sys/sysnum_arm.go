package sys

import "golang.org/x/sys/unix"

// On 32-bit Arm the calls with the plain names take 16-bit IDs.
const (
	sysGetuid    = unix.SYS_GETUID32
	sysSetgroups = unix.SYS_SETGROUPS32
	sysSetresgid = unix.SYS_SETRESGID32
	sysSetresuid = unix.SYS_SETRESUID32
	sysSetfsgid  = unix.SYS_SETFSGID32
	sysSetfsuid  = unix.SYS_SETFSUID32
)
