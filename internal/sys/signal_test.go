package sys

import (
	"testing"

	"golang.org/x/sys/unix"
)

// Signal 0 sends nothing, and would succeed for each of these if it reached the kernel.
func TestKillRejectsBroadcastPIDs(t *testing.T) {
	if Getpid() == InitPID {
		t.Skip("PID 1 may broadcast")
	}
	for name, err := range map[string]Errno{
		"pid 0": Kill(0, 0), "pid -1": Kill(-1, 0), "a group as a pid": Kill(-Getpgid(Self), 0),
		"group 0": KillGroup(0, 0), "group 1": KillGroup(1, 0), "a pid as a group": KillGroup(-Getpid(), 0),
		"everyone": KillNamespace(0),
	} {
		if err != unix.ESRCH {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
