package config

import (
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// Profile is the part of a Config that depends on the program's name.
type Profile struct {
	WaitForDescendants bool // shut down and wait for the processes that outlive the command
	// A shutdown that a signal starts has no escalation and no SIGKILL: the engine's timeout applies.
	NoDeadlineAfterSignal bool
	ProcessGroup          bool // forward as kill(-pgid) does; never set together with SingleChild
	SingleChild           bool
	Subreaper             Subreaper
	DumbInitSemantics     bool // dumb-init's sessions, signal state and job control
	StripDoubleDash       bool // the first "--" is removed even among the command's arguments
	AllowAnyRewrite       bool // --rewrite accepts any signal, and the last rewrite takes precedence
	ExitCodes             ExitCodes
}

// Subreaper selects whether usher adopts orphans when it is not PID 1.
type Subreaper uint8

// The subreaper modes.
const (
	SubreaperOn Subreaper = iota
	SubreaperOff
	SubreaperOffWithWarning
)

// ExitCodes are the exit codes for a command that did not start.
type ExitCodes struct {
	InternalError    sys.ExitCode // a usage error, or another failure of usher itself
	NotFound         sys.ExitCode
	NoInterpreter    sys.ExitCode
	PermissionDenied sys.ExitCode
	ExecFailed       sys.ExitCode
}

// ProcessGroupMode selects the command's process group and session.
type ProcessGroupMode uint8

// The process group modes.
const (
	NewGroup ProcessGroupMode = iota
	NewSession
	SameGroup
)

// GetProcessGroupMode returns the command's ProcessGroupMode.
func (p *Profile) GetProcessGroupMode() ProcessGroupMode {
	switch {
	case !p.DumbInitSemantics:
		return NewGroup
	case p.SingleChild:
		return SameGroup
	}
	return NewSession
}

// applyProfile selects the Profile for argv[0], and reads the variables of the init
// that has that name. It is a switch because a table would cost a page fault.
func (c *Config) applyProfile(args, env sys.CStringArray) {
	name := ""
	if len(args) > 0 {
		name = GetBaseName(args[0])
	}
	switch name {
	case "tini", "tini-static":
		c.Profile = Profile{SingleChild: true, Subreaper: SubreaperOffWithWarning, StripDoubleDash: true, ExitCodes: ExitCodes{1, 127, 127, 126, 1}}
	case "dumb-init":
		c.Profile = Profile{ProcessGroup: true, Subreaper: SubreaperOff, DumbInitSemantics: true, AllowAnyRewrite: true, ExitCodes: ExitCodes{1, 2, 2, 2, 2}}
	case "catatonit":
		c.Profile = Profile{SingleChild: true, StripDoubleDash: true, ExitCodes: ExitCodes{1, 1, 1, 1, 1}}
	default:
		isEngineInit := name == "docker-init" || name == "podman-init"
		c.Profile = Profile{WaitForDescendants: true, SingleChild: isEngineInit, ExitCodes: ExitCodes{125, 127, 126, 126, 126}}
	}
	c.NoDeadlineAfterSignal = c.SingleChild || c.ProcessGroup // every name but usher's own

	switch name {
	case "tini", "tini-static", "docker-init":
		c.readTiniVariables(env)
	case "dumb-init":
		c.readDumbInitVariables(env)
	case "catatonit", "podman-init":
		if _, present := env.Lookup("CATATONIT_DEBUG"); present {
			c.LogLevel = log.Verbose
		}
	}
}

func (c *Config) readTiniVariables(env sys.CStringArray) {
	if _, present := env.Lookup("TINI_SUBREAPER"); present {
		c.Subreaper = SubreaperOn
	}
	if _, present := env.Lookup("TINI_KILL_PROCESS_GROUP"); present {
		c.SingleChild, c.ProcessGroup = false, true
	}
	if value, present := env.Lookup("TINI_VERBOSITY"); present {
		verbosity, _ := sys.ParseUint(value)
		c.LogLevel = log.Quiet + log.Level(min(verbosity, 2))
	}
}

func (c *Config) readDumbInitVariables(env sys.CStringArray) {
	if value, _ := env.Lookup("DUMB_INIT_SETSID"); value == "0" {
		c.SingleChild, c.ProcessGroup = true, false
	}
	if value, _ := env.Lookup("DUMB_INIT_DEBUG"); value == "1" {
		c.LogLevel = log.Verbose
	}
}

// RemoveDoubleDash applies StripDoubleDash to args, in place.
func (c *Config) RemoveDoubleDash(args sys.CStringArray) sys.CStringArray {
	for i := 1; c.StripDoubleDash && i < len(args); i++ {
		if args[i].String() != "--" {
			continue
		}
		if i > c.CommandIndex {
			copy(args[i:], args[i+1:])
			return args.Resize(len(args) - 1)
		}
		break
	}
	return args
}
