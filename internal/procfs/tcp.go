package procfs

import (
	"slices"
	"strings"

	"example.com/usher/internal/sys"
)

// tcpEntry holds a socket's inode in its upper half and, if it is listening, its port in the lower.
type tcpEntry uint64

var tcpEntries [1 << 16]tcpEntry

// TCPTable lists the TCP sockets of usher's network namespace. It reads them on first use,
// because the kernel takes milliseconds to list them. There is storage for one table.
type TCPTable struct {
	entries  []tcpEntry
	isLoaded bool
}

func (t *TCPTable) load() {
	if t.isLoaded {
		return
	}
	t.isLoaded = true
	var file lineReader
	for _, name := range [...]string{"/net/tcp", "/net/tcp6"} {
		_ = file.open(sys.Self, name)
		for line, ok := file.readLine(); ok && len(t.entries) < len(tcpEntries); line, ok = file.readLine() {
			if entry := parseTCPEntry(line); entry != 0 {
				tcpEntries[len(t.entries)] = entry
				t.entries = tcpEntries[:len(t.entries)+1]
			}
		}
		file.fd.Close()
	}
	slices.Sort(t.entries)
}

// parseTCPEntry returns zero for the header, and for a socket that no process holds.
func parseTCPEntry(line string) tcpEntry {
	const fieldLocalAddress, fieldState, fieldInode, stateListen = 1, 3, 9, 0x0a
	inode, _ := sys.ParseUint(getField(line, fieldInode))
	entry := tcpEntry(inode << 32)
	if parseHex(getField(line, fieldState)) == stateListen {
		_, port, _ := strings.Cut(getField(line, fieldLocalAddress), ":")
		entry |= tcpEntry(parseHex(port))
	}
	return entry
}

func (t *TCPTable) getKinds(inode uint64) FileKinds {
	t.load()
	index, isConnection := slices.BinarySearch(t.entries, tcpEntry(inode<<32))
	switch {
	case isConnection || len(t.entries) == len(tcpEntries):
		return Socket | TCPSocket | TCPConnection
	case index < len(t.entries) && uint32(t.entries[index]>>32) == uint32(inode):
		return Socket | TCPSocket
	}
	return Socket
}

// IsListening reports whether an IPv4 or IPv6 socket listens on a port other than 0.
func (t *TCPTable) IsListening(port uint16) bool {
	t.load()
	for _, entry := range t.entries {
		if uint16(entry) == port {
			return true
		}
	}
	return false
}
