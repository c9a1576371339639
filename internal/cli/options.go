package cli

import (
	"cmp"
	"strings"

	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// option declares a flag, its variable and its help. It has one of the three functions.
type option struct {
	name, shorthand string
	valueName       string // empty for a boolean
	section, help   string // empty for an option that the help omits
	isList          bool   // repeatable, and split at commas and spaces
	isShellCode     bool   // quotes are part of the value
	isFlagOnly      bool
	excludes        []string

	setValue   func(b *configBuilder, value string) error
	setBool    func(b *configBuilder, enabled bool)
	formatInfo func(inputs optionInputs, programName string) string // printed instead of running a command
}

func (o *option) getEnvName() string {
	return config.EnvPrefix + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
}

func (o *option) applyValue(builder *configBuilder, value string) error {
	if o.setValue != nil {
		return o.setValue(builder, value)
	}
	enabled, err := parseBool(value)
	if o.setBool != nil {
		o.setBool(builder, enabled)
	}
	return err
}

const (
	sectionShutdown = "Shutdown"
	sectionSignals  = "Signals"
	sectionRunning  = "Running"
	sectionCI       = "CI and exit status"
	sectionOutput   = "Output"
)

// options are applied and listed in this order.
var options = []option{
	// For compatibility with tini and catatonit.
	{name: "subreaper", shorthand: "s", isFlagOnly: true, setBool: (*configBuilder).setSubreaper},
	{name: "warn-reaped", shorthand: "w", isFlagOnly: true, setBool: func(b *configBuilder, enabled bool) { b.WarnOnReap = enabled }},
	{name: "license", shorthand: "l", isFlagOnly: true, formatInfo: formatLicense},
	{name: "licence", shorthand: "L", isFlagOnly: true, formatInfo: formatLicense},

	{
		name: "grace", valueName: "DURATION", section: sectionShutdown,
		help: "send SIGKILL this long after a shutdown starts (default 29s; 0 at once; never disables it)",
		setValue: func(b *configBuilder, value string) error {
			gracePeriod, err := parseDurationOrNever(value)
			b.SetGracePeriod(gracePeriod)
			b.GracePeriodIsSet = true
			return err
		},
	},
	{
		name: "stop-on", valueName: "SIGNALS", section: sectionShutdown, isList: true,
		help:     "signals that start a shutdown (default TERM,INT)",
		setValue: (*configBuilder).addShutdownSignal,
	},
	{
		name: "stop-delay", valueName: "DURATION", section: sectionShutdown,
		help: "wait this long before sending any signal",
		setValue: func(b *configBuilder, value string) (err error) {
			b.StopDelay, err = parseDuration(value)
			return err
		},
	},
	{
		name: "pre-stop", valueName: "COMMAND", section: sectionShutdown, isShellCode: true,
		help:     "run this with /bin/sh -c after the delay, before sending any signal",
		setValue: func(b *configBuilder, value string) error { return b.setHook(&b.PreStop, value) },
	},
	{
		name: "process-group", shorthand: "g", section: sectionSignals,
		help:    "signal the command's whole process group at once, including a server's children",
		setBool: func(b *configBuilder, enabled bool) { b.setRecipients(&b.ProcessGroup, &b.SingleChild, enabled) },
	},
	{
		name: "single-child", shorthand: "c", section: sectionSignals,
		help:    "signal only the command until it exits; overrides --process-group",
		setBool: func(b *configBuilder, enabled bool) { b.setRecipients(&b.SingleChild, &b.ProcessGroup, enabled) },
	},
	{
		name: "rewrite", shorthand: "r", valueName: "FROM:TO", section: sectionSignals, isList: true,
		help:     "send TO instead of FROM; a TO of 0 discards the signal (repeatable)",
		setValue: (*configBuilder).addRewrite,
	},
	{
		name: "parent-death-signal", shorthand: "p", valueName: "SIGNAL", section: sectionSignals,
		help:     "receive this signal when usher's parent exits",
		setValue: (*configBuilder).setParentDeathSignal,
	},
	{
		name: "wait-all", section: sectionRunning, excludes: []string{"fail-on-leak"},
		help:    "after the command exits 0, wait for all descendants to exit",
		setBool: func(b *configBuilder, enabled bool) { b.WaitAll = enabled },
	},
	{
		name: "user", shorthand: "u", valueName: "USER[:GROUP]", section: sectionRunning,
		help:     "run the command as this user, by name or number",
		setValue: (*configBuilder).setUser,
	},
	{
		name: "pause", shorthand: "P", section: sectionRunning, isFlagOnly: true,
		excludes: []string{"user", "wait-all", "stop-delay", "pre-stop", "timeout", "fail-on-leak", "check-shutdown", "ready"},
		help:     "run no command: reap zombies, and exit 0 on SIGTERM or SIGINT",
		setBool:  func(b *configBuilder, enabled bool) { b.pause = enabled },
	},
	{
		name: "check-shutdown", section: sectionCI,
		help:    "report whether the shutdown is graceful; exit 0 if it is and 122 if not",
		setBool: func(b *configBuilder, enabled bool) { b.CheckShutdown = enabled },
	},
	{
		name: "ready", valueName: "CONDITION", section: sectionCI, isShellCode: true,
		help:     "with --check-shutdown: start the shutdown once this TCP port listens or this command exits 0",
		setValue: (*configBuilder).setReadyCondition,
	},
	{
		name: "timeout", valueName: "DURATION", section: sectionCI,
		help: "after this long, list the remaining processes, shut down and exit 124",
		setValue: func(b *configBuilder, value string) error {
			timeout, err := parseDurationOrNever(value)
			b.Timeout = cmp.Or(timeout, sys.NoTimeout) // 0 disables it, as in timeout(1)
			return err
		},
	},
	{
		name: "fail-on-leak", section: sectionCI,
		help:    "exit 123 if the command exits 0 but leaves a process running",
		setBool: func(b *configBuilder, enabled bool) { b.FailOnLeak = enabled },
	},
	{
		name: "success-code", shorthand: "e", valueName: "CODE", section: sectionCI, isList: true,
		help: "exit 0 instead of this status (repeatable)",
		setValue: func(b *configBuilder, value string) error {
			code, err := parseExitCode(value)
			b.SuccessCodes[code] = true
			return err
		},
	},
	{
		name: "verbose", shorthand: "v", section: sectionOutput, excludes: []string{"quiet"},
		help:    "log each signal, reaped process and shutdown step",
		setBool: func(b *configBuilder, enabled bool) { b.setLogLevel(log.Verbose, enabled) },
	},
	{
		name: "quiet", shorthand: "q", section: sectionOutput,
		help:    "log errors only",
		setBool: func(b *configBuilder, enabled bool) { b.setLogLevel(log.Quiet, enabled) },
	},
	{name: "version", shorthand: "V", section: sectionOutput, isFlagOnly: true, help: "print the version", formatInfo: formatVersion},
	{name: "help", shorthand: "h", section: sectionOutput, isFlagOnly: true, help: "print this help", formatInfo: formatHelp},
}
