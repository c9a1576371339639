package spawn

import (
	"strings"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// defaultPath is what container engines set when an image does not.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// pathIterator yields the paths that execvp tries for a name.
type pathIterator struct {
	name        sys.CString
	directories string
	done        bool
}

func newPathIterator(name sys.CString, env sys.CStringArray) pathIterator {
	if isPath(name.String()) {
		return pathIterator{name: name}
	}
	directories, present := env.Lookup("PATH")
	if !present {
		directories = defaultPath
	}
	return pathIterator{name: name, directories: directories}
}

func isPath(name string) bool { return name == "" || strings.IndexByte(name, '/') >= 0 }

// getNextPath may build the path in storage.
func (p *pathIterator) getNextPath(storage []byte) sys.CString {
	directory, remainder, found := strings.Cut(p.directories, ":")
	p.directories, p.done = remainder, !found
	if directory == "" { // the working directory
		return p.name
	}
	path := sys.NewBuffer(storage)
	return path.AppendString(directory).AppendString("/").AppendString(p.name.String()).CString()
}

var pathStorage [unix.PathMax + 1]byte

// execCommand executes argv[1:], or logs the cause and exits. argv[0] is a spare element for a shell.
func execCommand(cfg *config.Config, argv, env sys.CStringArray) {
	var firstError execError
	name := argv[1].String()
	for paths := newPathIterator(argv[1], env); !paths.done; {
		path := paths.getNextPath(pathStorage[:])
		err := sys.Exec(path, argv[1:], env)
		if err == unix.ENOEXEC {
			execWithShell(cfg, path, argv, env)
		}
		if firstError.err == sys.OK {
			firstError.recordAttempt(path.String(), err, isPath(name))
		}
		if !isMissing(err) && err != unix.EACCES && err != unix.ESTALE && err != unix.ENAMETOOLONG {
			break
		}
	}
	sys.SetSignalMask(sys.AllSignals) // a closed stderr must not change the exit status
	line := log.Logger{}.Error().AppendString("cannot run ")
	code := firstError.diagnose(line, name, &cfg.ExitCodes)
	line.Print()
	sys.Exit(code)
}

// execWithShell runs a text file that has no #! line. It returns if it cannot.
func execWithShell(cfg *config.Config, path sys.CString, argv, env sys.CStringArray) {
	header := readHeader(path.String())
	if isBinary(header) {
		return
	}
	if strings.HasPrefix(header, byteOrderMark+"#!") {
		log.Logger{Level: cfg.LogLevel}.Warn().AppendQuoted(path.String()).
			AppendString(" has a byte order mark before its #! line, so /bin/sh runs it; save it as UTF-8 without one").Print()
	}
	name := argv[1]
	argv[0], argv[1] = sys.MakeCString(shellPath), path
	_ = sys.Exec(argv[0], argv, env)
	argv[1] = name
}
