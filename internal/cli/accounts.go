package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// accountFile is the path of passwd(5) or group(5). Package os/user requires the
// scheduler, and skips some lines that container engines accept.
type accountFile string

// Tests replace these.
var passwdFile, groupFile accountFile = "/etc/passwd", "/etc/group"

const maxLineLength = 16 << 20

var errNotFound = errors.New("not found")

// accountEntry is a line of an accountFile.
type accountEntry struct {
	name    string
	id      uint32
	gid     uint32 // in passwd
	home    string // in passwd
	members string // in group
}

// parseEntry does not allocate: in the release build, a large file's garbage would never be freed.
func (f accountFile) parseEntry(line string) (entry accountEntry, isValid bool) {
	var fields [6]string
	for i := range fields {
		fields[i], line, _ = strings.Cut(line, ":")
		fields[i] = strings.TrimSpace(fields[i])
	}
	id, isValidID := parseID(fields[2])
	gid, isValidGID := parseID(fields[3])
	return accountEntry{fields[0], id, gid, fields[5], fields[3]}, isValidID && (isValidGID || f != passwdFile)
}

// findEntry returns the first valid entry for key, which is a name or an ID. If there
// is none but a malformed line may be meant for key, the error is not errNotFound.
func (f accountFile) findEntry(key string) (accountEntry, error) {
	id, isID := parseID(key)
	var found accountEntry
	var result, malformedErr error = errNotFound, nil
	err := f.scanLines(func(line string) (done bool) {
		entry, isValid := f.parseEntry(line)
		switch {
		case isValid && (isID && entry.id == id || !isID && entry.name == key):
			found, _ = f.parseEntry(strings.Clone(line))
			result = nil
		case malformedErr != nil:
		case strings.Contains(line, "\x00"):
			malformedErr = fmt.Errorf("%s contains NUL bytes; save it as UTF-8", f)
		case (!isValid || strings.Count(line, ":") > 6) && strings.Contains(line, key):
			malformedErr = fmt.Errorf("%s has the malformed line %s", f, quoteValue(line))
		}
		return result == nil
	})
	if result != nil {
		result = cmp.Or(err, malformedErr, result)
	}
	return found, result
}

// scanLines calls visit for each line but the comments, until it returns true. The
// line is valid only during the call. A file that does not exist has no lines.
func (f accountFile) scanLines(visit func(line string) (done bool)) error {
	fd, errno := sys.Open(string(f), unix.O_RDONLY)
	if errno == unix.ENOENT {
		return nil
	} else if errno != sys.OK {
		return fmt.Errorf("cannot open %s: %w", f, errno)
	}
	defer fd.Close()
	scanner := bufio.NewScanner(descriptorReader{fd})
	scanner.Buffer(nil, maxLineLength)
	scanner.Split(splitAtCROrLF)
	for scanner.Scan() {
		line := strings.TrimSpace(strings.TrimPrefix(sys.AliasString(scanner.Bytes()), "\ufeff"))
		if !strings.HasPrefix(line, "#") && visit(line) {
			return nil
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s has a line of more than %d MiB", f, maxLineLength>>20)
	}
	return scanner.Err()
}

func splitAtCROrLF(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if index := bytes.IndexAny(data, "\r\n"); index >= 0 {
		return index + 1, data[:index], nil
	}
	return bufio.ScanLines(data, atEOF)
}

type descriptorReader struct{ fd sys.FD }

func (r descriptorReader) Read(buffer []byte) (int, error) {
	text, errno := r.fd.Read(buffer)
	if errno != sys.OK {
		return 0, fmt.Errorf("cannot read the user database: %w", errno)
	} else if text == "" {
		return 0, io.EOF
	}
	return len(text), nil
}

func isDecimal(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// parseID rejects the highest number, which the kernel interprets as "unchanged".
func parseID(text string) (id uint32, ok bool) {
	if !isDecimal(text) {
		return 0, false
	}
	number, err := strconv.ParseUint(text, 10, 32)
	return uint32(number), err == nil && number != math.MaxUint32
}
