package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"example.com/usher/test/testutil"
)

// makeOverlayFlag returns a go build flag that replaces the file at path with source.
func makeOverlayFlag(t *testing.T, path, source string) string {
	t.Helper()
	replacement := filepath.Join(files{"source.go": source}.write(t), "source.go")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {path: replacement}})
	requireNoError(t, err)
	return "-overlay=" + filepath.Join(files{"overlay.json": string(overlay)}.write(t), "overlay.json")
}

// injectStatement returns GOFLAGS that make statement the first one of supervisor.Run, and its position.
func injectStatement(t *testing.T, statement string) (goFlags, position string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testutil.FindRepositoryRoot(), "internal", "supervisor", "*.go"))
	requireNoError(t, err)
	for _, path := range paths {
		source := readFile(t, path)
		match := regexp.MustCompile(`(?m)^func Run\(.*\n`).FindStringIndex(source)
		if match == nil {
			continue
		}
		before, after := source[:match[1]], source[match[1]:]
		return makeOverlayFlag(t, path, before+statement+"\n"+after),
			fmt.Sprintf("internal/supervisor/%s:%d", filepath.Base(path), strings.Count(before, "\n")+1)
	}
	t.Fatal("no file defines supervisor.Run")
	return "", ""
}

// The tests in packaging/check cover each kind of violation.
func TestRuntimeDependencyFailsReleaseBuild(t *testing.T) {
	t.Parallel()
	assertRuntimeDependencyFailsBuild(t, runtime.GOARCH)
}

func assertRuntimeDependencyFailsBuild(t *testing.T, goarch string) {
	requirePrograms(t, "make")
	goFlags, position := injectStatement(t, "println()")
	path := filepath.Join(t.TempDir(), "usher")
	err := testutil.BuildRelease(path, "GOFLAGS="+goFlags, "GOARCH="+goarch)
	if expected := position + ": supervisor.Run uses runtime.print"; err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("the build returned %v, expected an error with %q", err, expected)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("the failed build wrote a binary")
	}
}
