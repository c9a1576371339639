//go:build slow

package test

import (
	"strings"
	"testing"

	"example.com/usher/test/testutil"
)

// The benchmark fails on a missing event or an unexpected exit status. Its figures are not asserted.
func TestBenchmarkRunsOneRound(t *testing.T) {
	requirePrograms(t, "tini-static", "dumb-init", "catatonit")
	requireBuild(t, releaseBuild)
	names := []string{"start", "signal", "memory", "orphan-single", "exit-daemon", "size", "shutdown-delay", "shutdown-1000", "options/start", "options/shutdown"}
	output := runCommand(t, testutil.FindRepositoryRoot(), "go", "run", "./test/bench",
		"-usher", releaseBuild.getPath("usher"), "-scale", "0", "-only", "^("+strings.Join(names, "|")+")$")
	for _, name := range names {
		if !strings.Contains(output, "\n"+name+": ") {
			t.Errorf("no results for %s in:\n%s", name, output)
		}
	}
}
