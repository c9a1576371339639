package test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/usher/test/testutil"
)

const maxReleaseSize = 135 << 20 / 100 // 1.35 MiB, on amd64

func TestReleaseBuildIsStaticAndSmall(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "make")
	path := filepath.Join(t.TempDir(), "usher")
	requireNoError(t, testutil.BuildRelease(path, "GOARCH=amd64"))
	assertStaticAndTrimmed(t, path)
	info, err := os.Stat(path)
	requireNoError(t, err)
	if info.Size() > maxReleaseSize {
		t.Errorf("the binary has %d bytes, expected at most %d", info.Size(), maxReleaseSize)
	}
}

func assertStaticAndTrimmed(t *testing.T, path string) {
	t.Helper()
	binary, err := elf.Open(path)
	requireNoError(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the binary is dynamically linked")
	}
	if size := binary.Section(".gopclntab").Size; size != 0 {
		t.Errorf(".gopclntab has %d bytes, expected 0", size)
	}
}
