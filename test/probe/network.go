package main

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// loopbackAddress is a sockaddr_in or a sockaddr_in6.
var (
	loopbackAddress unix.RawSockaddrInet6
	addressLength   uint32
)

// listenOnLoopback listens on port=N, or on any port, of 127.0.0.1 or, with ipv6, of ::1.
func listenOnLoopback() {
	if hasSetting("ipv6") {
		loopbackAddress.Family, loopbackAddress.Addr[15], addressLength = unix.AF_INET6, 1, unix.SizeofSockaddrInet6
	} else {
		ipv4 := (*unix.RawSockaddrInet4)(unsafe.Pointer(&loopbackAddress))
		ipv4.Family, ipv4.Addr, addressLength = unix.AF_INET, [4]byte{127, 0, 0, 1}, unix.SizeofSockaddrInet4
	}
	port := getSetting("port", 0)
	*(*[2]byte)(unsafe.Pointer(&loopbackAddress.Port)) = [2]byte{byte(port >> 8), byte(port)}

	address, listener := uintptr(unsafe.Pointer(&loopbackAddress)), openSocket()
	requireSyscall(unix.SYS_BIND, listener, address, uintptr(addressLength))
	requireSyscall(unix.SYS_LISTEN, listener, 8, 0)
	requireSyscall(unix.SYS_GETSOCKNAME, listener, address, uintptr(unsafe.Pointer(&addressLength)))
}

// connectToListener opens a connection to the socket of listenOnLoopback. It needs no accept.
func connectToListener() {
	requireSyscall(unix.SYS_CONNECT, openSocket(), uintptr(unsafe.Pointer(&loopbackAddress)), uintptr(addressLength))
}

func openSocket() uintptr {
	return requireSyscall(unix.SYS_SOCKET, uintptr(loopbackAddress.Family), unix.SOCK_STREAM, 0)
}

// requireSyscall exits with status 98 if the system call fails.
func requireSyscall(trap, a1, a2, a3 uintptr) uintptr {
	result, _, errno := unix.RawSyscall(trap, a1, a2, a3)
	if errno != 0 {
		emitEvent("system call failed", int(trap), int(errno))
		sys.Exit(98)
	}
	return result
}
