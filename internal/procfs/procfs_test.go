package procfs

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// statSuffix is the rest of a real line, for a process that ignores SIGINT and SIGQUIT.
const statSuffix = " S 7 8 9 0 -1 4194304 98 0 0 0 0 0 0 0 20 0 1 0 123456 2990080 221 18446744073709551615 94000 94100 140730 0 0 0 0 6 0 1 0 0 17 1 0 0 0 0 0\n"

func FuzzNameCannotForgeField(f *testing.F) {
	for _, name := range []string{"app", "", "a b", ") Z 1 1 1", "((", "a\nb) R", "\xff"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		name = strings.ReplaceAll(name, "\x00", "")
		stat, ok := parseStat("42 (" + name + ")" + statSuffix)
		got := fmt.Sprint(ok, stat.PID, stat.PPID, stat.PGID, stat.SID, stat.StartTime, stat.IsExiting, stat.Ignored)
		if got != "true 42 7 8 9 123456 false 6" || stat.Name.String() != name[:min(len(name), 15)] {
			t.Errorf("got %s for %q", got, stat.Name.String())
		}
	})
}

func FuzzAnyLineIsParsedOrRejected(f *testing.F) {
	for _, line := range []string{"", ")(", "1 (a)", "1 (a) ", "-1 (a)" + statSuffix, "4294967295 (a)" + statSuffix, "1 (a)" + statSuffix[:40]} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if stat, ok := parseStat(line); ok && (stat.PID <= 0 || !strings.Contains(line, "("+stat.Name.String())) {
			t.Errorf("accepted %+v", stat)
		}
	})
}

func TestOwnEntryMatchesSystemCalls(t *testing.T) {
	stat, err := ReadStat(sys.Getpid())
	if err != sys.OK || int(stat.PPID) != os.Getppid() || int(stat.PGID) != unix.Getpgrp() || stat.Name.String() != "procfs.test" || stat.IsExiting {
		t.Errorf("got %+v, %v", stat, err)
	}
	if status := ReadStatus(sys.Self); int(status.UID) != os.Getuid() || !status.Caught.Has(sys.RTMax) {
		t.Errorf("got %+v, expected the Go runtime's handlers", status)
	}
}

func TestReusedPIDIsStale(t *testing.T) {
	stat, _ := ReadStat(sys.Getpid())
	if stat.IsStale() {
		t.Error("the current process is stale")
	}
	if stat.StartTime--; !stat.IsStale() {
		t.Error("an earlier process with that PID is not stale")
	}
}

func TestFileKindsFollowSocketState(t *testing.T) {
	stat, _ := ReadStat(sys.Getpid())
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var sockets TCPTable
	if kinds := stat.ReadFileKinds(&sockets); kinds&^Pipe != Socket|TCPSocket {
		t.Errorf("got %04b for a listener", kinds)
	}
	if port := listener.Addr().(*net.TCPAddr).AddrPort().Port(); !sockets.IsListening(port) {
		t.Errorf("port %d is not listening", port)
	}

	connection, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	sockets = TCPTable{}
	if kinds := stat.ReadFileKinds(&sockets); kinds&TCPConnection == 0 {
		t.Errorf("got %04b for a connection", kinds)
	}
	if port := connection.LocalAddr().(*net.TCPAddr).AddrPort().Port(); sockets.IsListening(port) {
		t.Errorf("the client's port %d is listening", port)
	}
}
