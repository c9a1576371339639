package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// configBuilder applies options to a Config, and holds the values that depend on other options.
type configBuilder struct {
	*config.Config
	stopOn           sys.SignalSet
	rewrittenSignals sys.SignalSet
	pause            bool
	noSubreaper      bool // --subreaper=false
}

func (b *configBuilder) setLogLevel(level log.Level, enabled bool) {
	if enabled {
		b.LogLevel = level
	} else if b.LogLevel == level {
		b.LogLevel = log.Normal
	}
}

func (b *configBuilder) setSubreaper(enabled bool) {
	b.Subreaper, b.noSubreaper = config.SubreaperOn, !enabled
}

// setRecipients sets SingleChild or ProcessGroup. As tini, dumb-init or
// catatonit, which have no third mode, disabling one enables the other.
func (b *configBuilder) setRecipients(mode, oppositeMode *bool, enabled bool) {
	*mode = enabled
	if enabled || !b.WaitForDescendants {
		*oppositeMode = !enabled
	}
}

func (b *configBuilder) addShutdownSignal(value string) error {
	signal, err := parseForwardableSignal(value)
	if b.stopOn == 0 {
		b.ReadySignal = signal
	}
	b.stopOn |= sys.MakeSignalSet(signal)
	return err
}

func (b *configBuilder) setParentDeathSignal(value string) (err error) {
	if b.ParentDeathSignal, err = parseSignal(value); b.ParentDeathSignal != unix.SIGKILL {
		_, err = parseForwardableSignal(value)
	}
	return err
}

func (b *configBuilder) addRewrite(value string) error {
	fromText, toText, found := strings.Cut(value, ":")
	if !found {
		return errors.New("expected FROM:TO, such as TERM:QUIT, or TERM:0 to discard the signal")
	}
	parseFrom := parseForwardableSignal
	if b.AllowAnyRewrite {
		parseFrom = parseSignal
	}
	from, err := parseFrom(fromText)
	var to sys.Signal
	if err == nil && toText != "0" {
		to, err = parseSignal(toText)
	}
	switch {
	case err != nil:
		return err
	case b.rewrittenSignals.Has(from) && b.RewriteSignal(from) != to && !b.AllowAnyRewrite:
		return errors.New("FROM is already rewritten to another signal")
	}
	b.rewrittenSignals |= sys.MakeSignalSet(from)
	b.Rewrites.Set(from, to)
	return nil
}

func (b *configBuilder) setHook(hook *config.StringRef, script string) error {
	switch script {
	case "":
		return nil
	case "--":
		return errors.New("expected a shell command before the --")
	}
	*hook = b.StoreString(strings.ReplaceAll(script, "\r\n", "\n"))
	b.HookDirectory = b.StoreString(sys.Getwd(make([]byte, unix.PathMax)))
	return nil
}

// setReadyCondition rejects an address or a URL, which as a command would be retried forever.
func (b *configBuilder) setReadyCondition(value string) error {
	address := trimValue(value)
	portText := strings.TrimSuffix(address[strings.LastIndexByte(address, ':')+1:], "/tcp")
	isAddress := strings.Trim(portText, "+-.0123456789") == "" || strings.Contains(address, "://")
	if !isAddress || strings.ContainsAny(address, " \t\n") {
		return b.setHook(&b.ReadyCommand, value)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || strings.LastIndexByte(address, ':') > 0 {
		return errors.New("expected a TCP port from 1 to 65535, such as 8080 or :8080, or a shell command")
	}
	b.ReadyPort = uint16(port)
	return nil
}

// deriveShutdownConfig also enables, under another init's name, what the options require.
func (b *configBuilder) deriveShutdownConfig() {
	if b.GracePeriodIsSet || b.CheckShutdown || !b.WaitForDescendants && (b.WaitAll || b.FailOnLeak) {
		b.WaitForDescendants, b.Subreaper, b.NoDeadlineAfterSignal = true, config.SubreaperOn, false
	}
	if b.noSubreaper {
		b.Subreaper = config.SubreaperOff
	}
	if !b.WaitForDescendants && b.StopDelay == 0 && !b.PreStop.IsSet() && !b.pause && b.stopOn == 0 {
		return
	}
	shutdownSignals := cmp.Or(b.stopOn, config.DefaultShutdownSignals)
	b.ShutdownSignals, b.ReadySignal = shutdownSignals, cmp.Or(b.ReadySignal, unix.SIGTERM)
	for signal := sys.Signal(1); signal <= sys.RTMax; signal++ {
		if shutdownSignals.Has(b.RewriteSignal(signal)) {
			b.ShutdownSignals |= sys.MakeSignalSet(signal) & sys.Forwardable
		}
	}
}

// validateConfig checks the options against each other, and sets Mode.
func (b *configBuilder) validateConfig(command []string) error {
	hasReadyCondition := b.ReadyPort != 0 || b.ReadyCommand.IsSet()
	switch {
	case b.StopDelay > 0 && b.StopDelay >= b.EscalationDelay && !b.NoDeadlineAfterSignal:
		return fmt.Errorf("--stop-delay %v must be less than %v, when a shutdown with --grace %v escalates", b.StopDelay, b.EscalationDelay, b.GracePeriod)
	case b.PreStop.IsSet() && b.GracePeriod == 0:
		return errors.New("--pre-stop requires --grace greater than 0")
	case hasReadyCondition && !b.CheckShutdown:
		return errors.New("--ready requires --check-shutdown")
	case hasReadyCondition && b.RewriteSignal(b.ReadySignal) == 0:
		return errors.New("--ready cannot start a shutdown, because --rewrite discards the first --stop-on signal")
	case b.noSubreaper && (b.WaitAll || b.FailOnLeak || b.CheckShutdown):
		return errors.New("--wait-all, --fail-on-leak and --check-shutdown do not accept --subreaper=false")
	case b.pause && len(command) > 0:
		return fmt.Errorf("--pause does not accept a command (got %s)", quoteValue(command[0]))
	case b.pause:
		b.Mode = config.ModePause
	case len(command) == 0:
		return errors.New("no command given; usage: " + synopsis + "; see usher --help")
	default:
		b.Mode = config.ModeRun
	}
	return nil
}
