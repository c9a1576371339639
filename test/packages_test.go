//go:build slow

package test

import (
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"example.com/usher/test/testutil"
)

// publishRepository commits the working tree to a new repository with a tag. It
// returns the repository's URL, and the version line expected of its builds.
func publishRepository(t *testing.T) (url, version string) {
	t.Helper()
	requirePrograms(t, "git", "tar")
	dir := t.TempDir()
	hash := runCommand(t, dir, "sh", "-ec", `
		tar -c -C "$0" --exclude=./.git --exclude=./bin --exclude=./dist . | tar -x --no-same-owner
		export GIT_CONFIG_GLOBAL=/dev/null
		git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm all
		git tag v1.2.3; git rev-parse --short=7 HEAD`, testutil.FindRepositoryRoot())
	return "file://" + dir, "usher 1.2.3 - git." + hash
}

func cloneRepository(t *testing.T, url string) (dir string) {
	t.Helper()
	dir = makeSharedTempDir(t)
	runCommand(t, dir, "git", "clone", "-q", url, ".")
	return dir
}

func assertGracefulShutdown(t *testing.T, program, version string) {
	t.Helper()
	runInit(t, runConfig{name: program, args: splitArgs("--version")}).assertExitCode(0).assertStdout(version)
	assertDaemonDrains(t, runConfig{name: program})
}

func TestInstallFromClone(t *testing.T) {
	t.Parallel()
	url, version := publishRepository(t)

	t.Run("make install", func(t *testing.T) {
		prefix := filepath.Join(makeSharedTempDir(t), "with space")
		runCommand(t, cloneRepository(t, url), "make", "install", "PREFIX="+prefix)
		assertGracefulShutdown(t, prefix+"/bin/usher", version)
		if page := readFile(t, prefix, "share/man/man1/usher.1"); page != readFile(t, testutil.FindRepositoryRoot(), "docs/usher.1") {
			t.Errorf("the man page is %q", page)
		}
	})

	t.Run("go install", func(t *testing.T) {
		bin := makeSharedTempDir(t)
		runCommand(t, cloneRepository(t, url), "env", "GOBIN="+bin, "GOFLAGS=-buildvcs=auto", "go", "install", ".")
		assertGracefulShutdown(t, bin+"/usher", version)
	})
}

func TestPackages(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("builds nfpm, and usher for every architecture")
	}
	requirePrograms(t, "make", "dpkg-deb", "rpm", "sha256sum")
	url, version := publishRepository(t)
	first, second := cloneRepository(t, url), cloneRepository(t, url)
	runCommand(t, first, "make", "dist")
	dist := first + "/dist"

	t.Run("reproducible in another checkout", func(t *testing.T) {
		runCommand(t, second, "sh", "-c", "umask 077; TZ=Asia/Tokyo make dist")
		if expected, actual := readFile(t, dist, "SHA256SUMS"), readFile(t, second, "dist/SHA256SUMS"); actual != expected {
			t.Errorf("checksums:\n%s\nexpected:\n%s", actual, expected)
		}
	})

	t.Run("checksums for every architecture and format", func(t *testing.T) {
		checksumReport := runCommand(t, dist, "sha256sum", "-c", "SHA256SUMS")
		for _, format := range []string{"usher-linux-", ".deb: OK", ".rpm: OK", ".apk: OK"} {
			if strings.Count(checksumReport, format) != len(architectures) {
				t.Errorf("expected %q once for each of %v:\n%s", format, slices.Collect(maps.Keys(architectures)), checksumReport)
			}
		}
	})

	t.Run("contents of every package", func(t *testing.T) {
		for format, listCommand := range map[string]string{"deb": "dpkg-deb -c", "rpm": "rpm -qlp", "apk": "tar -tf"} {
			packages, _ := filepath.Glob(dist + "/*." + format)
			for _, name := range packages {
				listing := runCommand(t, dist, append(splitArgs(listCommand), name)...)
				for _, file := range splitArgs("usr/bin/usher usr/share/man/man1/usher.1.gz usr/share/doc/usher/copyright") {
					if !strings.Contains(listing, file+"\n") {
						t.Errorf("%s lacks %s", name, file)
					}
				}
			}
		}
	})

	t.Run("binary from the deb", func(t *testing.T) {
		root := makeSharedTempDir(t)
		arch := strings.TrimSpace(runCommand(t, "", "dpkg", "--print-architecture"))
		runCommand(t, dist, "dpkg-deb", "-x", "usher_1.2.3_"+arch+".deb", root)
		assertGracefulShutdown(t, root+"/usr/bin/usher", version)
		if readFile(t, root, "usr/bin/usher") != readFile(t, dist, "usher-linux-"+runtime.GOARCH) {
			t.Error("the packaged binary differs from the release build")
		}
		for _, holder := range []string{"The usher authors", "The Go Authors", "Alex Ogier"} {
			if !strings.Contains(readFile(t, root, "usr/share/doc/usher/copyright"), holder) {
				t.Errorf("the copyright file lacks %s", holder)
			}
		}
	})
}
