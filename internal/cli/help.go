package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"
)

func formatLicense(optionInputs, string) string {
	return "usher is under the MIT licence. It links in the Go runtime, golang.org/x/sys and\n" +
		"github.com/spf13/pflag, which are under the BSD 3-Clause licence.\n"
}

const synopsis = "usher [options] [--] COMMAND [ARG...]"

func formatHelp(inputs optionInputs, _ string) string {
	const indent, width = 30, 80
	var help strings.Builder
	help.WriteString("Usage: " + synopsis + `

A container init. It forwards signals to the command's process group and reaps
zombies. In a shutdown it signals each process once, parents first, waits for
all descendants, and sends SIGKILL when the grace period expires.
`)
	section := ""
	for _, o := range inputs {
		if o.section == "" {
			continue
		}
		if o.section != section {
			section = o.section
			fmt.Fprintf(&help, "\n%s:\n", section)
		}
		line := "      --" + o.name + " " + o.valueName
		if o.shorthand != "" {
			line = "  -" + o.shorthand + "," + line[len("  -x,"):]
		}
		for i, word := range strings.Fields(o.help) {
			if i == 0 && len(line) >= indent-1 || len(line)+len(word) >= width {
				fmt.Fprintln(&help, line)
				line = ""
			}
			line = fmt.Sprintf("%-*s %s", indent-1, line, word)
		}
		fmt.Fprintln(&help, line)
	}
	help.WriteString(`
Each option but --pause, --version and --help is also a variable, such as
USHER_GRACE=1m or USHER_SINGLE_CHILD=1. A flag overrides a variable.

Examples:
  usher -- ./start.sh
  usher -r TERM:QUIT -- nginx -g 'daemon off;'
  usher --wait-all --pre-stop ./shutdown.sh -- ./startup.sh
  usher --timeout 10m --fail-on-leak -- make test
  usher --check-shutdown --ready 8080 --grace 10s -- ./start.sh
`)
	return help.String()
}

// The release build sets these from git.
var version, commit string

func formatVersion(_ optionInputs, programName string) string {
	number, hash := version, commit
	if number == "" {
		number, hash = readBuildVersion()
	}
	format := "usher %s - git.%s\n"
	if programName == "docker-init" { // dockerd reads a version only after this prefix
		format = "tini version %s - git.%s - usher\n"
	}
	return fmt.Sprintf(format, cmp.Or(number, "0.0.0"), cmp.Or(hash, "unknown"))
}

// readBuildVersion parses a module version such as v1.2.3 or v1.2.4-0.20270104190000-0123456789ab.
func readBuildVersion() (number, hash string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "", ""
	}
	if module, tagged := strings.CutPrefix(info.Main.Version, "v"); tagged {
		module, _, _ = strings.Cut(module, "+")
		parts := strings.Split(module, "-")
		if number = parts[0]; len(parts) > 2 {
			hash = parts[len(parts)-1]
		}
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			hash = setting.Value
		}
	}
	const hashLength = 7
	return number, hash[:min(len(hash), hashLength)]
}
