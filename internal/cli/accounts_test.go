package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/usher/internal/config"
)

const (
	samplePasswd = "app:x:1000:1001::/home/app:/bin/sh\nroot:x:0:0:root:/root:/bin/sh\n"
	sampleGroup  = "staff:x:50:other,app\nwheel:x:51:other,apps\naudio:x:60:app\n"
)

func writeAccountFiles(t testing.TB, passwd, group string) {
	t.Helper()
	directory := t.TempDir()
	for file, content := range map[*accountFile]string{&passwdFile: passwd, &groupFile: group} {
		original := *file
		t.Cleanup(func() { *file = original })
		*file = accountFile(filepath.Join(directory, filepath.Base(string(original))))
		if err := os.WriteFile(string(*file), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func assertCredentials(t *testing.T, user, expected string) {
	t.Helper()
	cfg := parseVariable("USHER_USER", user)
	if cfg.Mode == config.ModeUsageError {
		t.Fatalf("%s: %s", user, cfg.LoadString(cfg.UsageError))
	}
	if actual := fmt.Sprint(cfg.User.UID, cfg.User.GID, cfg.GetGroups(), cfg.LoadString(cfg.User.HomeEntry)); actual != expected {
		t.Errorf("%s: got %s, expected %s", user, actual, expected)
	}
}

func TestAccountFileFormats(t *testing.T) {
	replace := func(oldnew ...string) func(string) string { return strings.NewReplacer(oldnew...).Replace }
	prepend := func(prefix string) func(string) string { return func(text string) string { return prefix + text } }
	for name, convert := range map[string]func(string) string{
		"LF": replace(), "CRLF": replace("\n", "\r\n"), "CR": replace("\n", "\r"), "six fields": replace(":/bin/sh", ""),
		"whitespace": replace("\n", " \t\n  ", ":", " : ", ",", ", "), "no final newline": strings.TrimSpace,
		"leading zeros": replace(":1000:", ":01000:"), "byte order mark": prepend("\ufeff"),
		"comments":       prepend("#app:x:1000:0::/:\n  # root:x:0:app\n\n"),
		"NIS":            prepend("+::::::\n-other\n+@netgroup\n"),
		"long line":      prepend("long:x:7:7:" + strings.Repeat("other,", 200_000) + "\n"),
		"malformed line": prepend("app:x::app\n"),
	} {
		t.Run(name, func(t *testing.T) {
			writeAccountFiles(t, convert(samplePasswd), convert(sampleGroup))
			assertCredentials(t, "app", "1000 1001 [50 60 1001] HOME=/home/app")
			assertCredentials(t, "1000", "1000 1001 [50 60 1001] HOME=/home/app")
			assertCredentials(t, "app:staff", "1000 50 [50] HOME=/home/app")
			assertCredentials(t, "4321", fmt.Sprintf("4321 %d [%[1]d] HOME=/", os.Getgid()))
		})
	}
}

func TestMalformedPasswdEntryIsRejected(t *testing.T) {
	for passwd, expected := range map[string]string{
		"app:x:1000":                                             "malformed line",
		"app:x:1000:::/home/app:/bin/sh":                         "malformed line",
		"app:x:1000:staff::/home/app:":                           "malformed line",
		"app:x:1000:-1::/:":                                      "malformed line",
		"app:x:1000:4294967296::/:":                              "malformed line",
		"app:1000:1001::/home/app:/bin/sh":                       "malformed line",
		"app x 1000 1001":                                        "malformed line",
		"bin:x:2:2::/:/bin/shapp:x:1000:1001::/home/app:/bin/sh": "malformed line",
		"\xff\xfe" + strings.Join(strings.Split(samplePasswd, ""), "\x00"): "save it as UTF-8",
	} {
		writeAccountFiles(t, passwd, sampleGroup)
		assertUsageError(t, parseVariable("USHER_USER", "app"), expected)
		assertUsageError(t, parseVariable("USHER_USER", "1000"), expected)
		assertCredentials(t, "1000:50", "1000 50 [50] HOME=/")
	}
}

func TestMalformedGroupEntryGrantsNoGroup(t *testing.T) {
	writeAccountFiles(t, samplePasswd, "staff:x::app\nwheel:x:ten:app\n")
	assertCredentials(t, "app", "1000 1001 [1001] HOME=/home/app")
	assertUsageError(t, parseVariable("USHER_USER", "app:staff"), "malformed line")
}

func TestAccountFileLimits(t *testing.T) {
	var group strings.Builder
	for gid := range maxGroupCount + 1 {
		fmt.Fprintf(&group, "g:x:%d:app\n", gid)
	}
	writeAccountFiles(t, samplePasswd, group.String())
	assertUsageError(t, parseVariable("USHER_USER", "app"), "more than 65536 groups")
	passwdFile = "/dev/zero"
	assertUsageError(t, parseVariable("USHER_USER", "1000"), "more than 16 MiB")
	passwdFile = "/"
	assertUsageError(t, parseVariable("USHER_USER", "1000"), "is a directory")
}

func TestMissingAccountFilesAcceptNumbers(t *testing.T) {
	writeAccountFiles(t, "", "")
	passwdFile, groupFile = passwdFile+".absent", groupFile+".absent"
	assertCredentials(t, "1000", fmt.Sprintf("1000 %d [%[1]d] HOME=/", os.Getgid()))
	assertUsageError(t, parseVariable("USHER_USER", "app"), "no such user")
}
