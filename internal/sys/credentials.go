package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// UID is a user ID.
type UID uint32

// GID is a group ID.
type GID uint32

// SetGroups replaces the supplementary groups.
func SetGroups(groups []GID) Errno {
	_, _, err := unix.RawSyscall(sysSetgroups, uintptr(len(groups)), uintptr(unsafe.Pointer(unsafe.SliceData(groups))), 0)
	return err
}

// SetCredentials changes the real, effective and saved IDs. Any user but root also
// loses all capabilities, which a container's settings can otherwise preserve.
func SetCredentials(user UID, group GID) Errno {
	if err := callForErrno(sysSetresgid, uintptr(group), uintptr(group), uintptr(group)); err != OK {
		return err
	}
	if err := callForErrno(sysSetresuid, uintptr(user), uintptr(user), uintptr(user)); err != OK || user == 0 {
		return err
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var none [2]unix.CapUserData
	_, _, err := unix.RawSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0)
	return err
}

// SetRealUID replaces the real user ID, which kill(2) compares with the target's, and
// returns the previous one. The effective ID, and so every capability, is unchanged.
func SetRealUID(user UID) (previous UID) {
	const unchanged = ^uintptr(0)
	previous = UID(callForValue(sysGetuid, 0))
	_ = callForErrno(sysSetresuid, uintptr(user), unchanged, unchanged)
	return previous
}

// FileCredentials is the state that SetFileCredentials replaces. The zero value restores nothing.
type FileCredentials struct {
	isSaved          bool
	user, group      int32
	dumpable, signal int32
	parent           PID
}

// SetFileCredentials makes file accesses use another user's IDs, if usher has CAP_SETUID and CAP_SETGID.
func SetFileCredentials(user UID, group GID) FileCredentials {
	saved := FileCredentials{isSaved: true, parent: Getppid(), signal: getPrctlValue(unix.PR_GET_PDEATHSIG)}
	saved.dumpable = callForValue(unix.SYS_PRCTL, unix.PR_GET_DUMPABLE)
	saved.group, saved.user = callForValue(sysSetfsgid, uintptr(group)), callForValue(sysSetfsuid, uintptr(user))
	return saved
}

// Restore undoes SetFileCredentials.
func (c FileCredentials) Restore() {
	if !c.isSaved {
		return
	}
	callForValue(sysSetfsuid, uintptr(c.user))
	callForValue(sysSetfsgid, uintptr(c.group))
	// The kernel clears both settings when an ID changes. Without the first,
	// other processes could no longer log through /proc/1/fd/1.
	_ = callForErrno(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, uintptr(c.dumpable), 0)
	SetParentDeathSignal(c.parent, Signal(c.signal))
}
