package test

import (
	"strings"
	"testing"
)

// The rules name none of these scripts. In each, the server must drain promptly on a single SIGTERM.
func TestCommonLaunchScripts(t *testing.T) {
	const forward = `kill $p; wait $p; exit`
	scripts := map[string]string{
		"kill jobs -p":           `trap 'kill $(jobs -p); wait' TERM; SERVER & sleep 999 & wait`,
		"pkill -P":               `trap 'pkill -P $$; wait' TERM; SERVER & wait`,
		"PID file":               `trap 'kill $(cat pid); wait' TERM; SERVER & echo $! >pid; wait`,
		"wait -n":                `SERVER & sleep 999 & wait -n`,
		"EXIT trap forwards":     `trap '` + forward + `' EXIT; SERVER & p=$!; wait`,
		"EXIT trap cleans up":    `trap 'rm -f lock' EXIT; SERVER; true`,
		"TERM trap calls exit":   `trap '` + forward + `' EXIT; trap exit TERM; SERVER & p=$!; wait`,
		"restart loop":           `while true; do SERVER; sleep 1; done`,
		"restart loop with trap": `trap 'stopping=1' TERM; until [ "$stopping" ]; do SERVER; done`,
		"job control and fg":     `set -m; SERVER & sleep 999 & fg %1 >/dev/null`,
		"job control and trap":   `set -m; trap 'kill -- -$p; wait' TERM; SERVER & p=$!; wait`,
		"read -t as sleep":       `trap '` + forward + `' TERM; SERVER & p=$!; mkfifo idle; while :; do read -t 999 <>idle; done`,
		"background sleep":       `trap '` + forward + `' TERM; SERVER & p=$!; while :; do sleep 999 & wait $!; done`,
		"trap polls for exit":    `trap 'kill $p; while kill -0 $p 2>/dev/null; do sleep 0.1; done' TERM; SERVER & p=$!; wait`,
		"trap and log reader":    `exec > >(cat); trap '` + forward + `' TERM; SERVER & p=$!; wait $p`,
		"trap in a pipeline":     `(trap '` + forward + `' TERM; SERVER & p=$!; wait) | cat`,
		"tail --pid":             `nohup SERVER & tail --pid $! -f /dev/null`,
		"coproc":                 `coproc { sleep 999; }; SERVER; true`,
		"flock":                  `flock lock SERVER; true`,
		"find -exec":             `find . -maxdepth 0 -exec SERVER \;`,
		"make":                   `printf 'all:\n\t@SERVER; true\n' >Makefile; exec make -s`,
		"setsid --wait":          `exec setsid --wait SERVER`,
	}
	cases := map[string]shutdownCase{}
	for name, script := range scripts {
		c := makeLogCase(strings.Replace(script, "SERVER", "probe server app drain-ms=400", 1), anyExitCode, "bash")
		c.programs, c.maxDuration = []string{"pkill", "flock", "make"}, promptDelivery
		cases[name] = c
	}
	runShutdownCases(t, cases)
}
