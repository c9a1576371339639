// Package cli parses the flags and the environment into a Config. It may
// allocate, but in the release build it runs without the scheduler and without
// package initializers: see package entry.
package cli

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"example.com/usher/internal/config"
	"example.com/usher/internal/sys"
)

// Parse completes cfg, which holds the defaults. It stores a usage error in cfg,
// and prints the help, the version or the license on stdout.
func Parse(cfg *config.Config, argv, env sys.CStringArray) {
	args := make([]string, len(argv))
	for i, arg := range argv {
		args[i] = arg.String()
	}
	if err := parseOptions(cfg, args, env); err != nil {
		cfg.SetUsageError(err.Error())
	}
}

func parseOptions(cfg *config.Config, args []string, env sys.CStringArray) error {
	inputs, command, err := parseFlags(args[min(1, len(args)):])
	if err != nil {
		return err
	}
	for _, input := range inputs {
		if input.formatInfo != nil && input.isEnabled() {
			_ = sys.Stdout.Write(input.formatInfo(inputs, path.Base(args[0])))
			cfg.Mode = config.ModeExit
			return nil
		}
	}
	inputs.readEnvironment(env)
	if err := inputs.resolveConflicts(); err != nil {
		return err
	}

	builder := configBuilder{Config: cfg}
	for _, fromVariable := range [...]bool{true, false} { // a flag overrides a variable
		for _, input := range inputs {
			if input.fromVariable != fromVariable {
				continue
			}
			if err := input.applyTo(&builder); err != nil {
				return err
			}
		}
	}
	cfg.CommandIndex = len(args) - len(command)
	builder.deriveShutdownConfig()
	return builder.validateConfig(command)
}

// optionInput is the user's text for one option. It implements pflag.Value.
type optionInput struct {
	*option
	values       []string
	fromVariable bool
}

// optionInputs has an element for each element of options, in the same order.
type optionInputs []optionInput

func (o *optionInput) String() string { return "" }
func (o *optionInput) Type() string   { return o.valueName }

func (o *optionInput) Set(value string) error {
	if !o.isList {
		o.values = nil // the last value takes precedence
	}
	o.values = append(o.values, value)
	return nil
}

// getSourceName returns the flag or variable that supplied the values.
func (o *optionInput) getSourceName() string {
	if o.fromVariable {
		return o.getEnvName()
	}
	return "--" + o.name
}

// isEnabled reports whether the option has a value, which for a boolean is true.
func (o *optionInput) isEnabled() bool {
	if len(o.values) == 0 || o.valueName != "" {
		return len(o.values) > 0
	}
	enabled, _ := parseBool(trimValue(o.values[0])) // applyTo reports an invalid value
	return enabled
}

func (o *optionInput) applyTo(builder *configBuilder) error {
	for _, text := range o.values {
		items := []string{trimValue(text)}
		if o.isShellCode {
			items[0] = strings.TrimSpace(text)
		} else if o.isList {
			items = splitList(items[0])
		}
		for _, item := range items {
			if err := o.applyValue(builder, item); err != nil {
				return fmt.Errorf("invalid value %s for %s: %w", quoteValue(item), o.getSourceName(), err)
			}
		}
	}
	return nil
}

func parseFlags(args []string) (inputs optionInputs, command []string, err error) {
	flags := pflag.NewFlagSet("usher", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.SetOutput(io.Discard)
	inputs = make(optionInputs, len(options))
	for i := range options {
		input := &inputs[i]
		input.option = &options[i]
		if flag := flags.VarPF(input, input.name, input.shorthand, ""); input.valueName == "" {
			flag.NoOptDefVal = "true"
		}
	}
	if err := flags.Parse(args); err != nil {
		text := quoteValue(err.Error()) // it contains the user's text
		return nil, nil, errors.New(strings.ReplaceAll(text[1:len(text)-1], `\"`, `"`) + "; see usher --help")
	}
	return inputs, flags.Args(), rejectSingleDashOptions(args[:len(args)-flags.NArg()])
}

// rejectSingleDashOptions rejects "-grace", which pflag parses as "-g -r ace".
func rejectSingleDashOptions(flags []string) error {
	for _, flag := range flags {
		name, _, _ := strings.Cut(flag, "=")
		if slices.ContainsFunc(options, func(o option) bool { return name == "-"+o.name }) {
			return fmt.Errorf("a long option requires two dashes: write -%s", name)
		}
	}
	return nil
}

func (inputs optionInputs) readEnvironment(env sys.CStringArray) {
	for i := range inputs {
		if input := &inputs[i]; !input.isFlagOnly && len(input.values) == 0 {
			if value, _ := env.Lookup(input.getEnvName()); trimValue(value) != "" {
				input.values, input.fromVariable = []string{value}, true
			}
		}
	}
}

// resolveConflicts discards a variable that a flag excludes, and rejects two
// mutually exclusive flags or variables.
func (inputs optionInputs) resolveConflicts() error {
	for i := range inputs {
		for j := range inputs {
			first, second := &inputs[i], &inputs[j]
			switch {
			case !first.isEnabled() || !second.isEnabled() || !slices.Contains(first.excludes, second.name):
			case first.fromVariable == second.fromVariable:
				return fmt.Errorf("%s and %s are mutually exclusive", first.getSourceName(), second.getSourceName())
			case first.fromVariable:
				first.values = nil
			default:
				second.values = nil
			}
		}
	}
	return nil
}

// quoteValue escapes and truncates the user's text for a one-line message.
func quoteValue(text string) string {
	const maxLength = 200
	if len(text) > maxLength {
		text = text[:maxLength] + "..."
	}
	return strconv.Quote(text)
}
