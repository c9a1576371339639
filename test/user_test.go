package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	passwd = "root:x:0:0:root:/root:/bin/sh\n# a comment\n\napp:x:1500:1600:An App:/home/app:/bin/sh\nshort:x:1000:1001::/home/short\n"
	groups = "root:x:0:\nstaff:x:50:other,app\nwheel:x:51:other\napp:x:1600:\naudio:x:1700:app\n"
)

// mountAccountFiles replaces /etc/passwd and /etc/group in the run's mount namespace.
func mountAccountFiles(t *testing.T, passwd, groups string) runConfig {
	t.Helper()
	requireRoot(t)
	return runConfig{
		dir:      files{"passwd": passwd, "group": groups}.write(t),
		launcher: []string{"sh", "-c", `mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec "$0" "$@"`},
		env:      []string{"HOME=/root"},
	}
}

const printCredentialsScript = `grep -E '^(Uid|Gid|Cap(Inh|Prm|Eff|Amb))' /proc/self/status; id -G | tr ' ' '\n' | sort -n; echo "$HOME"`

func TestUserMatchesGosu(t *testing.T) {
	runCases(t, map[string]string{
		"name": "app", "known number": "1500", "unknown number": "4321", "root": "root",
		"name and group": "app:wheel", "numbers": "4321:8765", "name and number": "app:99", "empty group": "app:",
		"six fields by name": "short", "six fields by number": "1000",
	}, func(t *testing.T, user string) {
		s := mountAccountFiles(t, passwd, groups)
		gosu := s.withArgs(user, "sh", "-c", printCredentialsScript)
		gosu.name = requirePrograms(t, "gosu")
		expected := runInit(t, gosu).assertExitCode(0).stdout.String()
		for _, s.build = range []build{releaseBuild, defaultBuild} {
			runInit(t, s.withArgs(makeShellArgs(printCredentialsScript, "--user", user)...)).assertExitCode(0).assertStdout(expected).assertStderr()
		}
	})
}

// The files exceed a chunk of the release build's allocator, and the hook reads the groups after start-up.
func TestUserWithLargeAccountFiles(t *testing.T) {
	t.Parallel()
	s := mountAccountFiles(t, strings.Repeat("other:x:7:7::/:/bin/sh\r\n", 50_000)+passwd, "large:x:9:"+strings.Repeat("other,", 200_000)+"app\r"+groups)
	r := startInit(t, s.withArgs("-u", "app", "--pre-stop", `grep Groups /proc/self/status; echo $HOME`, "probe", "app", "app")).waitForEvents("app ready")
	r.terminateAndWait().assertExitCode(0).assertStdout("Groups:\t9 50 1600 1700 \n/home/app\napp last line\n")
}

func TestUserWithNestedUsher(t *testing.T) {
	runCases(t, map[string][]string{"variable": nil, "flag overrides variable": {"--user", "1500:1600"}}, func(t *testing.T, options []string) {
		s := mountAccountFiles(t, passwd, groups)
		if s.env = splitArgs("USHER_USER=app"); options != nil {
			s.env = splitArgs("USHER_USER=short")
		}
		runInit(t, s.withArgs(slices.Concat(options, []string{releaseBuild.getPath("usher"), "id", "-u"})...)).assertExitCode(0).assertStdout("1500\n").assertStderr()
	})
}

// After a vfork, the change of user would make usher non-dumpable.
func TestUserLeavesUsherDumpable(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	r := startInit(t, runConfig{launcher: defaultCapabilities, args: splitArgs("-u 1500:1500 probe app app")}).waitForEvents("app ready")
	runCommand(t, "/", slices.Concat(defaultCapabilities, []string{"readlink", fmt.Sprintf("/proc/%d/fd/1", r.getPID())})...)
}

func TestUserCannotRegainRoot(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	// These settings would carry capabilities across the change of user.
	s := runConfig{launcher: splitArgs("setpriv --securebits +no_setuid_fixup --inh-caps +setuid --ambient-caps +setuid")}
	runInit(t, s.withArgs(makeShellArgs(`setpriv --reuid 0 id -u 2>/dev/null || echo denied`, "-u", "1500:1500")...)).assertStdout("denied\n")
}

func TestUserFailsClosed(t *testing.T) {
	runCases(t, map[string]string{"no CAP_SETUID": "-setuid", "no CAP_SETGID": "-setgid"}, func(t *testing.T, capability string) {
		requireRoot(t)
		s := runConfig{launcher: []string{"setpriv", "--bounding-set", capability}}
		runInit(t, s.withArgs(splitArgs("-u 1500:1500 echo ran")...)).assertExitCode(125).assertStdout("").assertStderr("cannot switch to uid 1500, gid 1500.*CAP_SETUID")
	})
}

func TestCurrentUserRequiresNoPrivilege(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	s := runConfig{launcher: splitArgs("setpriv --reuid 1500 --regid 1500 --clear-groups")}
	runInit(t, s.withArgs(splitArgs("-u 1500:1500 id -u")...)).assertExitCode(0).assertStdout("1500\n")
}

func TestUserCanReopenStdioAndRunsPreStop(t *testing.T) {
	runCases(t, pidModes, func(t *testing.T, s runConfig) {
		requireRoot(t)
		s.env, s.launcher = splitArgs("USHER_USER=1500:1600"), defaultCapabilities
		script := `echo out >/dev/stdout; echo err >/dev/stderr; exec probe app app`
		r := startInit(t, s.withArgs(makeShellArgs(script, "--pre-stop", `echo $(id -u) $(id -G) $HOME`)...)).waitForEvents("app ready").terminateAndWait()
		if r.assertExitCode(0).assertStdout("out\n1500 1600 /\napp last line\n"); r.stderr.String() != "err\n" {
			r.failTest("expected the line on stderr")
		}
	})
}
