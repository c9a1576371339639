package spawn

import (
	"debug/elf"
	"io"
	"os"
	"strings"
	"testing"
)

func TestParseShebangMatchesKernel(t *testing.T) {
	for header, expected := range map[string]string{
		"#!/bin/sh\n": "/bin/sh", "#! \t/usr/bin/env python\n": "/usr/bin/env", "#!/bin/sh\r\n": "/bin/sh\r",
		"#!/bin/sh": "/bin/sh", "#!\n/bin/sh": "", " #!/bin/sh": "", "": "",
	} {
		if actual := ParseShebang(header); actual != expected {
			t.Errorf("%q names %q, expected %q", header, actual, expected)
		}
	}
}

func TestParseELFMatchesDebugELF(t *testing.T) {
	binary, err := elf.Open("/bin/sh")
	if err != nil {
		t.Skip(err)
	}
	defer binary.Close()
	expected := ELF{machine: uint64(binary.Machine)}
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, _ := io.ReadAll(segment.Open())
			expected.Interpreter = strings.TrimRight(string(loader), "\x00")
		}
	}
	if actual := ParseELF(readHeader("/bin/sh")); actual != expected || actual.IsForeignArchitecture() {
		t.Errorf("got %+v, expected %+v", actual, expected)
	}
}

func FuzzHeaderParsersReturnSubstrings(f *testing.F) {
	shell, _ := os.ReadFile("/bin/sh")
	for _, header := range []string{string(shell[:min(len(shell), 1024)]), "#! /bin/sh -e\r\n", elfMagic, elfMagic + strings.Repeat("\xff", 60), elfMagic + "\x02\x02"} {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		interpreter, loader := ParseShebang(header), ParseELF(header).Interpreter
		if !strings.Contains(header, interpreter) || !strings.Contains(header, loader) || strings.ContainsAny(interpreter, " \n\x00") || strings.Contains(loader, "\x00") {
			t.Errorf("got %q and %q", interpreter, loader)
		}
	})
}
