package main

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

var denyPrctlFilter = [...]unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call number
	{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PRCTL, Jf: 1},
	{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
}

var filterProgram unix.SockFprog

// denyPrctl makes prctl fail with EPERM, as a restrictive seccomp profile does.
func denyPrctl() {
	filterProgram.Len, filterProgram.Filter = uint16(len(denyPrctlFilter)), &denyPrctlFilter[0]
	requireSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&filterProgram)))
}
