package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"example.com/usher/internal/config"
	"example.com/usher/internal/sys"
)

func parseVariable(name, value string) *config.Config {
	return loadConfig([]string{name + "=" + value, "USHER_CHECK_SHUTDOWN=1"}, "usher", "app")
}

func assertParsedValues[T comparable](t *testing.T, variable string, getField func(*config.Config) T, valid map[T][]string, invalid ...string) {
	t.Helper()
	for expected, values := range valid {
		for _, value := range values {
			for _, format := range []string{"%s", " %s\t", "%s\r", `"%s"`, "'%s'\r\n"} {
				text := fmt.Sprintf(format, value)
				if cfg := parseVariable(variable, text); cfg.Mode != config.ModeRun || getField(cfg) != expected {
					t.Errorf("%s=%q: got %v in mode %d, expected %v", variable, text, getField(cfg), cfg.Mode, expected)
				}
			}
		}
	}
	for _, value := range invalid {
		assertUsageError(t, parseVariable(variable, value), " for "+variable)
	}
}

func TestDurations(t *testing.T) {
	assertParsedValues(t, "USHER_GRACE", func(cfg *config.Config) time.Duration { return cfg.GracePeriod }, map[time.Duration][]string{
		0: {"0", "0s", "0.0"}, time.Second / 2: {"0.5", ".5", "500ms"}, 29 * time.Second: {""},
		90 * time.Second: {"90", "090", "90S", "90 s", "1m30s", "1m 30s", "1.5m", "90sec", "1 min 30 Seconds"},
		sys.NoTimeout:    {"never", "Never", "infinity"},
	}, "soon", "-1", "1 30s", "1,5", "1m30", "1e3", ".", "99999999999999999999", "100000h", strings.Repeat("1", 100_000))
}

func TestSignals(t *testing.T) {
	assertParsedValues(t, "USHER_PARENT_DEATH_SIGNAL", func(cfg *config.Config) sys.Signal { return cfg.ParentDeathSignal }, map[sys.Signal][]string{
		15: {"TERM", "sigterm", "SigTerm", "15"}, 34: {"RTMIN", "34"}, 37: {"RTMIN+3", "sigrtmin+3"}, 62: {"RTMAX-2"}, 64: {"RTMAX"}, 9: {"KILL"},
	}, "0", "65", "-15", "SIG", "SIG15", "RTMIN3", "RTMIN-1", "RTMAX+1", "RTMIN+31", "CHLD", "33", "TERM,INT")
}

func TestBooleans(t *testing.T) {
	assertParsedValues(t, "USHER_WAIT_ALL", func(cfg *config.Config) bool { return cfg.WaitAll }, map[bool][]string{
		true: {"1", "true", "TRUE", "Yes", "on"}, false: {"0", "False", "NO", "off", ""},
	}, "2", "maybe")
}

func TestLists(t *testing.T) {
	assertParsedValues(t, "USHER_STOP_ON", func(cfg *config.Config) sys.SignalSet { return cfg.ShutdownSignals }, map[sys.SignalSet][]string{
		sys.MakeSignalSet(1) | sys.MakeSignalSet(3): {"HUP,QUIT", "quit, hup", "1,3,", "HUP QUIT", "HUP,HUP,3"},
	}, ",", "HUP;QUIT", "HUP,nothing")
}

func TestRewriteLists(t *testing.T) {
	getRewrites := func(cfg *config.Config) [2]sys.Signal {
		return [...]sys.Signal{cfg.RewriteSignal(15), cfg.RewriteSignal(2)}
	}
	assertParsedValues(t, "USHER_REWRITE", getRewrites, map[[2]sys.Signal][]string{
		{3, 0}: {"TERM:QUIT,INT:0", "TERM:QUIT INT:0", "TERM : QUIT\tINT:  0", "TERM :QUIT , INT:0", "TERM:QUIT\r\nINT:0"},
	}, "TERM:QUIT INT", "TERM:QUIT:INT", "TERM: INT:QUIT", "TERM:,QUIT", ":")
}

func TestReadyPorts(t *testing.T) {
	assertParsedValues(t, "USHER_READY", func(cfg *config.Config) uint16 { return cfg.ReadyPort }, map[uint16][]string{
		8080: {"8080", ":8080", "8080/tcp"}, 1: {"1"}, 65535: {"65535"},
	}, "0", "65536", "70000", "-1", ":", "80.5", "localhost:8080", "[::1]:8080", "http://localhost/health")
}

func TestReadyCommandIsVerbatim(t *testing.T) {
	for _, script := range []string{"true", `"./ready"`, "curl -f http://localhost:8080", "test -e /run/1"} {
		cfg := parseVariable("USHER_READY", script+"\r")
		if !cfg.ReadyCommand.IsSet() || cfg.LoadString(cfg.ReadyCommand).String() != script || !cfg.HookDirectory.IsSet() {
			t.Errorf("%q is not stored with its working directory", script)
		}
	}
}

func FuzzValueIsAcceptedOrReportedInOneLine(f *testing.F) {
	for i := range options {
		for _, value := range []string{"1", "TERM:QUIT", "1m 30s", "RTMIN+", "root:root", "\"\n\x1b"} {
			f.Add(uint8(i), value)
		}
	}
	f.Fuzz(func(t *testing.T, index uint8, value string) {
		switch cfg := parseVariable(options[int(index)%len(options)].getEnvName(), value); cfg.Mode {
		case config.ModeUsageError:
			if line := cfg.LoadString(cfg.UsageError).String(); line == "" || len(line) > 2000 || strings.ContainsFunc(line, unicode.IsControl) {
				t.Errorf("rejected with %q", line)
			}
		case config.ModeRun:
			if cfg.StopDelay < 0 || cfg.StopDelay > cfg.EscalationDelay || cfg.EscalationDelay > cfg.GracePeriod ||
				cfg.Timeout <= 0 || cfg.ShutdownSignals&^sys.Forwardable != 0 || cfg.ParentDeathSignal > sys.RTMax {
				t.Error("accepted an invalid Config")
			}
		default:
			t.Errorf("unexpected mode %d", cfg.Mode)
		}
	})
}
