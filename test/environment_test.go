package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
)

// withoutProc is a launcher that hides /proc.
var withoutProc = []string{"sh", "-c", `mount -t tmpfs none /proc && exec "$0" "$@"`}

// defaultCapabilities is a launcher that keeps only the capabilities that Docker grants by default.
var defaultCapabilities = []string{"setpriv", "--bounding-set",
	"-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,+net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap"}

// createCgroup returns a launcher that moves the init into a new cgroup with one limit.
func createCgroup(t *testing.T, controller, limit string) (launcher []string) {
	t.Helper()
	requireRoot(t)
	parent, file := "/sys/fs/cgroup", controller+".max"
	if _, err := os.Stat(filepath.Join(parent, controller)); err == nil { // version 1
		if parent = filepath.Join(parent, controller); controller == "memory" {
			file = "memory.limit_in_bytes"
		}
	}
	dir, err := os.MkdirTemp(parent, "usher-test-")
	if err == nil {
		t.Cleanup(func() { _ = os.Remove(dir) })
		err = os.WriteFile(filepath.Join(dir, file), []byte(limit), 0)
	}
	if err != nil {
		skipOrFail(t, "cannot create a cgroup: "+err.Error())
	}
	return []string{"sh", "-c", `echo 0 >"$0/cgroup.procs" && exec "$@"`, dir}
}

// makeFIFODirectory returns a temporary directory with a FIFO named "pipe".
func makeFIFODirectory(t *testing.T) string {
	t.Helper()
	dir := makeSharedTempDir(t)
	requireNoError(t, syscall.Mkfifo(dir+"/pipe", 0o666))
	return dir
}

var portCounter atomic.Int32

// findFreePort returns a loopback port that nothing listens on and that no other test uses. It is
// below the ephemeral range, from which the kernel could assign it to another socket meanwhile.
func findFreePort(t *testing.T) string {
	t.Helper()
	const firstPort, portCount = 10000, 20000
	for range portCount {
		// The PID separates concurrent test binaries.
		port := fmt.Sprint(firstPort + (os.Getpid()%20*1000+int(portCounter.Add(1)))%portCount)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			requireNoError(t, listener.Close())
			return port
		}
	}
	t.Fatal("no free loopback port")
	return ""
}

func requireIPv6(t *testing.T) {
	t.Helper()
	listener, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6 loopback address: ", err)
	}
	requireNoError(t, listener.Close())
}
