package config

import (
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// The shutdown defaults.
const (
	// Less than the 30 s of Kubernetes and ECS, and more than the 25 s at which Sidekiq requeues its jobs.
	DefaultGracePeriod     = 29 * time.Second
	DefaultShutdownSignals = sys.SignalSet(1<<(unix.SIGTERM-1) | 1<<(unix.SIGINT-1))
)

// SetDefaults initializes a zeroed Config from the program name. It leaves Mode
// at ModeUnparsed if args or env contains an option, or args has no command.
func (c *Config) SetDefaults(args, env sys.CStringArray) {
	c.applyProfile(args, env)
	c.Timeout = sys.NoTimeout
	c.SetGracePeriod(DefaultGracePeriod)
	if c.WaitForDescendants {
		c.ShutdownSignals = DefaultShutdownSignals
	}
	if c.CommandIndex = findCommandIndex(args); c.CommandIndex != 0 && !hasOptionVariable(env) {
		c.Mode = ModeRun
	}
}

// SetGracePeriod sets GracePeriod and the EscalationDelay that follows from it.
func (c *Config) SetGracePeriod(gracePeriod time.Duration) {
	c.GracePeriod, c.EscalationDelay = gracePeriod, max(gracePeriod/5*4, gracePeriod-2*time.Second)
	if gracePeriod == sys.NoTimeout {
		c.EscalationDelay = sys.NoTimeout
	}
}

// findCommandIndex returns the command's index if no flag precedes it, and otherwise zero.
func findCommandIndex(args sys.CStringArray) int {
	switch {
	case len(args) > 1 && !args[1].HasPrefix("-"):
		return 1
	case len(args) > 2 && args[1].String() == "--":
		return 2
	}
	return 0
}

// GetBaseName returns the last element of a program's path.
func GetBaseName(program sys.CString) string {
	path := program.String()
	start := len(path)
	for start > 0 && path[start-1] != '/' {
		start--
	}
	return path[start:]
}
