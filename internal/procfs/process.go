package procfs

import (
	"strings"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// Status holds the fields of /proc/PID/status. Old versions of gVisor omit the signal sets.
type Status struct {
	Masks
	Pending        sys.SignalSet // for the process as a whole
	UID            sys.UID       // real
	SwitchCount    uint32        // voluntary context switches of the main thread
	State          State
	pid            sys.PID
	isInNestedPIDs bool // the process is in a PID namespace below that of /proc
}

// ReadStatus reads /proc/PID/status. If that fails, the result is zero.
func ReadStatus(pid sys.PID) (status Status) {
	var file lineReader
	if file.open(pid, "/status") != sys.OK {
		return status
	}
	for line, ok := file.readLine(); ok; line, ok = file.readLine() {
		status.parseLine(line)
	}
	file.fd.Close()
	return status
}

func (s *Status) parseLine(line string) {
	key, value, _ := strings.Cut(line, ":\t")
	number, _ := sys.ParseUint(value)
	switch key {
	case "State":
		s.State = State(value[0])
	case "Pid":
		s.pid = sys.PID(number)
	case "NSpid":
		s.isInNestedPIDs = getField(value, 1) != ""
	case "Uid":
		s.UID = sys.UID(number)
	case "ShdPnd":
		s.Pending = sys.SignalSet(parseHex(value))
	case "SigBlk":
		s.Blocked = sys.SignalSet(parseHex(value))
	case "SigIgn":
		s.Ignored = sys.SignalSet(parseHex(value))
	case "SigCgt":
		s.Caught = sys.SignalSet(parseHex(value))
	case "voluntary_ctxt_switches":
		s.SwitchCount = uint32(number)
	}
}

// ReadCommandLine returns the start of the arguments, each followed by a NUL.
func (s *Stat) ReadCommandLine(buffer []byte) string {
	var path pathBuffer
	arguments, _ := sys.ReadFile(path.format(s.PID, "/cmdline"), buffer)
	return arguments
}

// ReadWaitChannel returns the kernel function in which the main thread sleeps, or "" if it is on a run queue.
func (s *Stat) ReadWaitChannel(buffer []byte) (string, sys.Errno) {
	var path pathBuffer
	credentials := s.assumeOwner()
	name, err := sys.ReadFile(path.format(s.PID, "/wchan"), buffer)
	if name == "0" { // which the kernel also writes if access is denied
		name = ""
		if _, linkErr := sys.Stat(path.format(s.PID, "/exe")); linkErr == unix.EACCES {
			err = linkErr
		}
	}
	credentials.Restore()
	return name, err
}
