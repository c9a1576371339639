package testutil

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// NewNamespaceAttr makes a process PID 1 of a new namespace, with a session and mounts of
// its own, and kills it when its parent exits. An unprivileged user is mapped to root.
func NewNamespaceAttr() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		Setsid:     true,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Getuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	return attr
}

// WrapWithProcMount prefixes command with a program that mounts the PID namespace's /proc.
func WrapWithProcMount(command ...string) []string {
	return append([]string{"unshare", "--mount-proc", "--"}, command...)
}

// ListChildren lists a process's children, including zombies.
func ListChildren(pid int) (children []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	return children
}

// ReadProcField returns the value after "name:" in /proc/pid/file.
func ReadProcField(pid int, file, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, value, _ := strings.Cut("\n"+string(text), "\n"+name+":")
	value, _, _ = strings.Cut(value, "\n")
	return strings.TrimSpace(value)
}

// ReadProcInt returns a numeric field, in kB if it is a size.
func ReadProcInt(pid int, file, name string) int {
	count, _ := strconv.Atoi(strings.TrimSuffix(ReadProcField(pid, file, name), " kB"))
	return count
}
