package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"example.com/usher/test/testutil"
)

// program is an init with its options. The application's command follows command.
type program struct {
	label   string
	role    role
	command []string
	env     []string
}

var noInit = program{label: "no init", role: roleBaseline}

// suite holds the installed programs.
type suite struct {
	directory                        string
	probe                            string
	usher, tini, dumbInit, catatonit program
}

// installPrograms copies every program into directory, so that all enter the page cache in the same way.
func installPrograms(directory string) suite {
	requireNoError(os.Chmod(directory, 0o755))
	install := func(source, name string) string {
		path := filepath.Join(directory, name)
		requireNoError(os.MkdirAll(filepath.Dir(path), 0o755))
		requireNoError(os.WriteFile(path, requireValue(os.ReadFile(source)), 0o755))
		return path
	}
	installReference := func(name string) program {
		return program{label: name, role: roleReference, command: []string{install(requireValue(exec.LookPath(name)), "reference/"+name), "--"}}
	}

	probe, usher := filepath.Join(directory, "build", "probe"), *prebuiltUsher
	requireNoError(testutil.BuildProbe(probe))
	if usher == "" {
		usher = filepath.Join(directory, "build", "usher")
		requireNoError(testutil.BuildRelease(usher))
	}
	defer syscall.Sync() // pages that await writeback would count as dirty
	return suite{
		directory: directory,
		probe:     install(probe, "probe"),
		usher:     program{label: "usher", command: []string{install(usher, "usher"), "--"}},
		tini:      installReference("tini-static"),
		dumbInit:  installReference("dumb-init"),
		catatonit: installReference("catatonit"),
	}
}

// withReferences returns the three reference inits, followed by programs.
func (s suite) withReferences(programs ...program) []program {
	return append([]program{s.tini, s.dumbInit, s.catatonit}, programs...)
}

func (p program) withLabel(label string) program {
	p.label = label
	return p
}

func (p program) withFlags(flags string) program {
	p.label += " " + flags
	p.command = slices.Concat(p.command[:1], strings.Fields(flags), p.command[1:])
	return p
}

func (p program) withVariable(variable string) program {
	p.label, p.env = variable+" "+p.label, []string{variable}
	return p
}

func (p program) withName(name string) program {
	p.label += " as " + name
	p.command = slices.Concat([]string{requireValue(testutil.LinkProgram(p.command[0], name))}, p.command[1:])
	return p
}

func (s suite) makeProbeCommand(args string) []string {
	return append([]string{s.probe}, strings.Fields(args)...)
}

// makeShellCommand returns a command for a script, in which "probe" is in the PATH.
func makeShellCommand(script string) []string { return []string{"/bin/sh", "-c", script} }
