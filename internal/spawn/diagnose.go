package spawn

import (
	"strings"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// execError is the first failed exec of a file that exists.
type execError struct {
	path string
	err  sys.Errno
}

var failedPathStorage [unix.PathMax + 1]byte

// recordAttempt stores a failed exec, unless path is only absent from one directory of PATH.
func (e *execError) recordAttempt(path string, err sys.Errno, isExplicitPath bool) {
	_, statErr := sys.Stat(path)
	if statErr == sys.OK || sys.Lstat(path).HasType(unix.S_IFLNK) || isExplicitPath && !isMissing(err) {
		pathCopy := sys.NewBuffer(failedPathStorage[:])
		e.path, e.err = pathCopy.AppendString(path).String(), err
	}
}

func isMissing(err sys.Errno) bool { return err == unix.ENOENT || err == unix.ENOTDIR }

// diagnose appends the cause to line and returns the exit code for it.
func (e *execError) diagnose(line *log.Line, name string, codes *config.ExitCodes) sys.ExitCode {
	if e.err == sys.OK {
		diagnoseNotFound(line.AppendQuoted(name).AppendString(": "), name)
		return codes.NotFound
	}
	line.AppendQuoted(e.path).AppendString(": ")
	if _, err := sys.Stat(e.path); isMissing(err) {
		line.AppendString("it is a symbolic link to a file that does not exist")
		return codes.NotFound
	}
	const maxScriptDepth = 4 // the kernel's limit
	diagnoseFile(line, e.path, e.err, maxScriptDepth)
	switch {
	case isMissing(e.err):
		return codes.NoInterpreter
	case e.err == unix.EACCES:
		return codes.PermissionDenied
	}
	return codes.ExecFailed
}

func diagnoseNotFound(line *log.Line, name string) {
	if isPath(name) {
		line.AppendString("no such file")
	} else {
		line.AppendString("not found in PATH")
	}
	localFile, _ := sys.Stat(name)
	switch {
	case strings.IndexByte(name, ' ') >= 0:
		line.AppendString(`; if that is a whole command line, pass each argument separately: ["app", "--flag"]`)
	case strings.HasSuffix(name, "\r"):
		line.AppendString("; the name ends in a carriage return, from a file with CRLF line endings")
	case localFile.HasType(unix.S_IFREG):
		line.AppendString("; for the file in this directory, write ./").AppendEscaped(name)
	}
}

// diagnoseFile inspects a file for the cause of err, which may be its interpreter.
func diagnoseFile(line *log.Line, path string, err sys.Errno, depth int) {
	info, statErr := sys.Stat(path)
	switch {
	case statErr != sys.OK:
		line.AppendErrno(statErr)
		return
	case info.HasType(unix.S_IFDIR):
		line.AppendString("it is a directory")
		return
	case err == unix.EACCES && info.Mode&0o111 == 0:
		line.AppendString("it has no execute permission; chmod +x it")
		return
	}

	header := readHeader(path)
	interpreter, elf := ParseShebang(header), ParseELF(header)
	_, interpreterErr := sys.Stat(interpreter)
	switch {
	case isMissing(err) && strings.Contains(interpreter, "\r"):
		line.AppendString("it has CRLF or CR line endings, so its #! line names ").AppendQuoted(interpreter).AppendString("; convert it to LF, as dos2unix does")
	case isMissing(err) && interpreter != "" && isMissing(interpreterErr):
		line.AppendString("its #! interpreter ").AppendQuoted(interpreter).AppendString(" does not exist; install it or change that line")
	case interpreter != "" && depth > 0 && (isMissing(err) || err == unix.EACCES && !isExecutable(interpreter)):
		var storage [256]byte // readHeader overwrites interpreter
		interpreterCopy := sys.NewBuffer(storage[:])
		diagnoseFile(line.AppendString("its #! interpreter ").AppendQuoted(interpreter).AppendString(" fails: "), interpreterCopy.AppendString(interpreter).String(), err, depth-1)
	case (isMissing(err) || err == unix.ENOEXEC) && elf.IsForeignArchitecture():
		line.AppendString("it is built for ").AppendString(elf.GetArchitecture()).AppendString(" and this machine is " + ownArchitecture + "; use a build for this platform")
	case isMissing(err) && elf.Interpreter != "":
		line.AppendString("its ELF loader ").AppendQuoted(elf.Interpreter).AppendString(" does not exist; link it statically, or use a base image with the libc that it was built for")
	case err == unix.ENOEXEC && isUTF16(header):
		line.AppendString("it is saved as UTF-16; save it as UTF-8")
	case err == unix.ENOEXEC && isBinary(header):
		line.AppendString("it is not a Linux executable, or it is corrupt")
	case err == unix.ENOEXEC:
		line.AppendString("it has no usable #! line, and there is no /bin/sh to run it")
	case err == unix.EACCES:
		line.AppendErrno(err).AppendString("; check its mode and owner, and that its mount is not noexec")
	default:
		line.AppendErrno(err)
	}
}

func isExecutable(path string) bool {
	info, _ := sys.Stat(path)
	return info.HasType(unix.S_IFREG) && info.Mode&0o111 != 0
}

// warnAboutCRLF reports a CR that the kernel passes to the interpreter, as in
// "#!/usr/bin/env bash\r". That exec succeeds, so usher checks after the command has started.
func warnAboutCRLF(cfg *config.Config, name sys.CString, env sys.CStringArray) {
	for paths := newPathIterator(name, env); !paths.done; {
		path := paths.getNextPath(pathStorage[:]).String()
		if !isExecutable(path) {
			continue
		}
		var storage [256]byte // the kernel's limit for a #! line
		if header, _ := sys.ReadFile(path, storage[:]); hasCRInShebangArgument(header) {
			log.Logger{Level: cfg.LogLevel}.Warn().AppendQuoted(path).
				AppendString(" has CRLF or CR line endings, so its #! line passes a carriage return to the interpreter; convert it to LF, as dos2unix does").Print()
		}
		return
	}
}
