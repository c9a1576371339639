package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// listDocumentedOptions returns each option in the help, in the format of the docs.
func listDocumentedOptions(withVariables bool) (entries []string) {
	for _, o := range options {
		if o.section == "" {
			continue
		}
		entry := "--" + o.name + " " + o.valueName
		if o.shorthand != "" {
			entry = "-" + o.shorthand + ", " + entry
		}
		if withVariables && !o.isFlagOnly {
			entry += " " + o.getEnvName()
		}
		entries = append(entries, strings.Join(strings.Fields(entry), " "))
	}
	return entries
}

func TestDocsListDeclaredOptions(t *testing.T) {
	markup := strings.NewReplacer("`", "", "|", " ", `\`, "", `"`, "")
	for page, testCase := range map[string]struct {
		pattern  string
		expected []string
	}{
		"reference.md": {"(?m)^\\| (`-[^|]*\\|[^|]*)\\|.*\\|$", listDocumentedOptions(true)},
		"usher.1":      {`(?m)^\.TP\n\.BI? (.*)`, listDocumentedOptions(false)},
	} {
		text, err := os.ReadFile("../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		var actual []string
		for _, match := range regexp.MustCompile(testCase.pattern).FindAllStringSubmatch(string(text), -1) {
			actual = append(actual, strings.Join(strings.Fields(markup.Replace(match[1])), " "))
		}
		if !slices.Equal(actual, testCase.expected) {
			t.Errorf("%s lists\n%q\nexpected\n%q", page, actual, testCase.expected)
		}
	}
}

func makeCStringArray(texts ...string) sys.CStringArray {
	array := make(sys.CStringArray, len(texts)+1)
	for i, text := range texts {
		array[i] = sys.MakeCString(text + "\x00")
	}
	return array[:len(texts)]
}

// loadConfig parses args and env as start-up does.
func loadConfig(env []string, args ...string) *config.Config {
	cfg, envArray := new(config.Config), makeCStringArray(env...)
	if cfg.SetDefaults(makeCStringArray(args...), envArray); cfg.Mode == config.ModeUnparsed {
		Parse(cfg, makeCStringArray(args...), envArray)
	}
	return cfg
}

// parseCommandLine parses "VARIABLE=value... program flag...", followed by a command.
func parseCommandLine(commandLine string) *config.Config {
	fields := strings.Fields(commandLine + " app")
	programIndex := slices.IndexFunc(fields, func(field string) bool { return !strings.Contains(field, "=") })
	return loadConfig(fields[:programIndex], fields[programIndex:]...)
}

func assertCommandLines[T comparable](t *testing.T, getField func(*config.Config) T, table map[T][]string) {
	t.Helper()
	for expected, commandLines := range table {
		for _, commandLine := range commandLines {
			if cfg := parseCommandLine(commandLine); cfg.Mode != config.ModeRun || getField(cfg) != expected {
				t.Errorf("%s: got %v in mode %d, expected %v", commandLine, getField(cfg), cfg.Mode, expected)
			}
		}
	}
}

func TestOnlyDeclaredVariablesStartParser(t *testing.T) {
	startsParser := map[string]bool{"USHER_SERVICE_HOST": false, "USHER_GRACE_PERIOD": false, "USHER_": false}
	for _, o := range options {
		startsParser[o.getEnvName()] = !o.isFlagOnly
	}
	for name, expected := range startsParser {
		cfg := new(config.Config)
		cfg.SetDefaults(makeCStringArray("usher", "app"), makeCStringArray(name+"=1"))
		if actual := cfg.Mode == config.ModeUnparsed; actual != expected {
			t.Errorf("%s starts the parser: %v, expected %v", name, actual, expected)
		}
	}
}

func TestRecipientMode(t *testing.T) {
	type mode struct{ singleChild, processGroup bool }
	assertCommandLines(t, func(cfg *config.Config) mode { return mode{cfg.SingleChild, cfg.ProcessGroup} }, map[mode][]string{
		{}: {"usher", "usher -g=false", "TINI_KILL_PROCESS_GROUP=1 usher", "USHER_SINGLE_CHILD=0 docker-init", "USHER_PROCESS_GROUP=1 usher -g=0"},
		{singleChild: true}: {
			"usher -c", "usher -g -c", "usher -c -g", "USHER_PROCESS_GROUP=1 usher -c", "USHER_PROCESS_GROUP=1 USHER_SINGLE_CHILD=1 usher",
			"tini", "tini -g=false", "catatonit", "docker-init", "podman-init", "dumb-init -c", "DUMB_INIT_SETSID=0 dumb-init",
		},
		{processGroup: true}: {
			"usher -g", "USHER_PROCESS_GROUP=yes usher", "USHER_SINGLE_CHILD=1 usher -g", "tini -g", "USHER_SINGLE_CHILD=0 tini", "catatonit -g",
			"dumb-init", "TINI_KILL_PROCESS_GROUP=1 tini", "TINI_KILL_PROCESS_GROUP= /sbin/docker-init",
		},
	})
}

func TestDeadlineAfterSignal(t *testing.T) {
	assertCommandLines(t, func(cfg *config.Config) bool { return cfg.NoDeadlineAfterSignal }, map[bool][]string{
		true: {"tini", "tini -g", "dumb-init", "catatonit", "tini --timeout 5", "tini --stop-delay 1h", "docker-init", "podman-init --wait-all", "docker-init --fail-on-leak"},
		false: {
			"usher", "usher -c", "usher -g", "tini --grace 5", "dumb-init --wait-all", "catatonit --fail-on-leak", "tini --check-shutdown",
			"USHER_GRACE=5 docker-init", "podman-init --check-shutdown",
		},
	})
}

func TestEscalationDelay(t *testing.T) {
	assertCommandLines(t, func(cfg *config.Config) string { return cfg.EscalationDelay.String() }, map[string][]string{
		"27s": {"usher", "tini", "KUBERNETES_SERVICE_HOST=x usher"}, "58s": {"usher --grace 1m"}, "4s": {"usher --grace 5"}, "0s": {"usher --grace 0"},
		sys.NoTimeout.String(): {"usher --grace never"},
	})
}

func TestRewriteToShutdownSignalStartsShutdown(t *testing.T) {
	assertCommandLines(t, func(cfg *config.Config) bool { return cfg.ShutdownSignals.Has(unix.SIGQUIT) }, map[bool][]string{
		true:  {"usher -r QUIT:TERM", "usher -r QUIT:HUP --stop-on HUP", "tini --grace 5 -r QUIT:INT"},
		false: {"usher -r TERM:QUIT", "usher -r QUIT:0", "usher -r QUIT:HUP,HUP:TERM", "dumb-init -r 3:15"},
	})
}

func TestSubreaperMode(t *testing.T) {
	assertCommandLines(t, func(cfg *config.Config) config.Subreaper { return cfg.Subreaper }, map[config.Subreaper][]string{
		config.SubreaperOn:             {"usher", "tini -s", "tini --subreaper=yes", "dumb-init --check-shutdown"},
		config.SubreaperOff:            {"usher --subreaper=false", "TINI_SUBREAPER=1 tini -s=0", "tini --grace 5 --subreaper=off"},
		config.SubreaperOffWithWarning: {"tini"},
	})
}

func TestLogLevel(t *testing.T) {
	assertCommandLines(t, func(cfg *config.Config) log.Level { return cfg.LogLevel }, map[log.Level][]string{
		log.Verbose: {"TINI_VERBOSITY=3 docker-init", "CATATONIT_DEBUG=1 podman-init", "USHER_QUIET=1 usher -v", "usher -v -q=false"},
		log.Normal:  {"TINI_VERBOSITY=3 usher", "TINI_VERBOSITY=3 tini -v=false"},
	})
}

func TestReadySignalIsFirstShutdownSignal(t *testing.T) {
	assertCommandLines(t, func(cfg *config.Config) sys.Signal { return cfg.ReadySignal }, map[sys.Signal][]string{
		unix.SIGTERM: {"usher --check-shutdown --ready 80"}, unix.SIGUSR1: {"usher --check-shutdown --ready 80 --stop-on USR1,HUP"},
	})
}

func TestEveryBooleanFlagRejectsInvalidValue(t *testing.T) {
	for _, o := range options {
		if o.valueName == "" {
			assertUsageError(t, parseCommandLine("usher --"+o.name+"=banana"), `"banana" for --`+o.name+": expected a boolean")
		}
	}
}

func assertUsageError(t *testing.T, cfg *config.Config, expected string) {
	t.Helper()
	if cfg.Mode != config.ModeUsageError {
		t.Errorf("got mode %d, expected a usage error with %q", cfg.Mode, expected)
	} else if message := cfg.LoadString(cfg.UsageError).String(); !strings.Contains(message, expected) {
		t.Errorf("got %q, expected it to contain %q", message, expected)
	}
}

func TestUsageErrors(t *testing.T) {
	for commandLine, expected := range map[string]string{
		"usher --ready 80":                            "--ready requires --check-shutdown",
		"USHER_READY=true usher":                      "--ready requires --check-shutdown",
		"usher --check-shutdown --ready=":             `"" for --ready: expected a TCP port`,
		"usher --check-shutdown --ready --":           `"--" for --ready`,
		"usher --check-shutdown --ready 80 -r TERM:0": "--rewrite discards",
		"usher --check-shutdown --pause":              "--pause and --check-shutdown are mutually exclusive",
		"usher --wait-all --subreaper=false":          "do not accept --subreaper=false",
		"usher --grace 1d":                            "units ms, s, m and h",
		"usher --stop-delay 27":                       "--stop-delay 27s must be less than 27s",
	} {
		assertUsageError(t, parseCommandLine(commandLine), expected)
	}
}
