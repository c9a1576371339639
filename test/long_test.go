//go:build slow

package test

import (
	"testing"
	"time"
)

// These tests wait for the default timers, or repeat a short test many times.

const defaultGracePeriod = 29 * time.Second

func TestLongDrainIsNotInterrupted(t *testing.T) {
	stillWaiting := []string{"still waiting"}
	runShutdownCases(t, map[string]shutdownCase{
		"subprocess of a server, 12 s": {
			script: `probe app helper & exec probe server app drain-ms=12000`, shells: dashOnly, events: []string{helperDrainsLast}, messages: stillWaiting,
		},
		"backup in a trap, 10 s": {
			script: `trap 'probe app cleanup lifetime-ms=10000; exit 0' TERM; sleep infinity`, events: []string{"cleanup done"}, messages: stillWaiting,
		},
		"log reader, 26 s": {
			script: `probe server app drain-ms=26000 | tee log`, shells: dashOnly,
			events: []string{appDrains}, stdout: appLastLine, exitCode: 143, messages: stillWaiting,
		},
		"--grace never": {
			script: `probe app helper & exec probe server app drain-ms=30000`, shells: dashOnly, options: splitArgs("--grace never"),
			events: []string{helperDrainsLast}, messages: stillWaiting,
		},
	})
}

func TestDefaultGracePeriod(t *testing.T) {
	runShutdownCases(t, map[string]shutdownCase{"escalation and SIGKILL": {
		script: `probe app helper & exec probe server app hang`, shells: dashOnly,
		events: []string{"app terminating 15, helper terminating 15, helper done"}, exitCode: 137,
		messages: []string{"escalating after 27s", "grace period of 29s expired"}, minDuration: defaultGracePeriod, maxDuration: defaultGracePeriod,
	}})
}

func TestEngineInitNeverEscalatesByDefault(t *testing.T) {
	runCases(t, engineInitNames, func(t *testing.T, name string) {
		shutdownCase{
			script: `probe app helper & exec probe app app drain-ms=30000`, events: []string{helperDrainsLast}, messages: []string{},
		}.run(t, runConfig{name: name}, "dash")
	})
}

func TestTimeoutAsTiniKillsAfterDefaultGracePeriod(t *testing.T) {
	t.Parallel()
	r := runInit(t, runConfig{name: "tini", args: splitArgs("--timeout 1 probe app app ignore-term")}).assertExitCode(124)
	r.assertDuration(r.exitTime.Sub(r.startTime), time.Second+defaultGracePeriod, time.Second+defaultGracePeriod)
}

func TestManyShortRunsKeepExitCode(t *testing.T) { assertShortRuns(t, 2500) }
