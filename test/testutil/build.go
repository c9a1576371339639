// Package testutil builds usher and the probe, and starts programs in PID namespaces
// of their own. The tests and the benchmark share it.
package testutil

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// FindRepositoryRoot returns the directory that contains go.mod.
func FindRepositoryRoot() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// RunBuild runs a build command in the repository root, with env added to the environment.
func RunBuild(env []string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = FindRepositoryRoot(), append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", command, err, output)
	}
	return nil
}

// BuildRelease writes the release build to path.
func BuildRelease(path string, env ...string) error {
	return RunBuild(env, "make", "build", "OUT="+path)
}

// BuildProbe writes the program in test/probe to path.
func BuildProbe(path string) error {
	return RunBuild([]string{"CGO_ENABLED=0"}, "go", "build", "-buildvcs=false", "-ldflags=-E main.entry -s", "-o", path, "./test/probe")
}

// LinkProgram creates a hard link to program in the same directory, and returns its path.
func LinkProgram(program, name string) (string, error) {
	alias := filepath.Join(filepath.Dir(program), name)
	return alias, os.Link(program, alias)
}
