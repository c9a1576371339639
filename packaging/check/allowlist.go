package main

import (
	"regexp"
	"strings"
)

const (
	modulePrefix = "example.com/usher/"
	entryPackage = modulePrefix + "internal/entry"
	cliPackage   = modulePrefix + "internal/cli"
)

// checkedPackages are compiled with a listing. A function in any other package is
// a violation unless it is trusted.
var checkedPackages = []string{
	modulePrefix + "...", "golang.org/x/sys/unix",
	"internal/stringslite", "math/bits", "sort", "strconv", "strings", "unicode/utf8",
}

// startupFiles and cliPackage run with an allocator, before the supervisor. Only entryPackage may call them.
var startupFiles = compileAlternatives(`internal/entry/(allocator|default_build)\.go`)

// trustedFunctions are not inspected: they need no runtime as usher calls them.
var trustedFunctions = compileAlternatives(
	`runtime\.(memmove|memequal\w*|memclr\w+|duff\w+|udiv|_\w*(div|mod)\w*|u?int64(div|mod)|cmpstring|strequal)`,
	`internal/bytealg\.(IndexByte|Index|Count|Compare)(String)?`,
	`internal/runtime/math\.MulUintptr`,
	`syscall\.(RawSyscall6?|rawVforkSyscall)`, `internal/runtime/syscall/linux\.Syscall6`,
	`runtime\.(panic\w*|goPanic\w*|gopanic)`,    // fatal with or without a runtime
	`runtime\.morestack\w*`,                     // unreachable: the stack limit is zero
	`runtime\.(gcWriteBarrier\d|wbMove|wbZero)`, // unreachable: the collector is off
	`runtime\.typedslicecopy`,                   // a memmove while the collector is off
	`internal/strconv\.AppendInt`,               // callers pass a buffer with enough capacity
	`syscall\.Errno\.Error`,                     // callers pass only numbers in its table
)

// callbackFunctions may call indirectly: the callback is checked where it is passed.
var callbackFunctions = compileAlternatives(`slices\..*`, `sort\.Search`)

// allowedData is external data that is valid without any initializer.
var allowedData = compileAlternatives(
	// Constants that the compiler or the linker emits.
	`type:[^.].*`, `go:(string|itab)\..*`, `\$[fi](32|64)\.\w+`, `\.TOC\.`, `TLS`,
	`runtime\.(text|noptrdata|end|zerobase|zeroVal|staticuint64s|tls_g|goarm\w*)`,
	// Zero selects the portable code path.
	`runtime\.(writeBarrier|(x86|arm|arm64|riscv64)Has\w+)`, `internal/bytealg\.MaxLen`,
	// Statically initialized tables.
	`golang\.org/x/sys/unix\.(errorList|signalList)`, `strconv\.is(Not)?Print(16|32)`,
	`math/bits\.deBruijn(32|64)tab`, `strings\.asciiSpace`, `unicode/utf8\.(first|acceptRanges)`,
)

func compileAlternatives(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join(patterns, "|") + `)$`)
}
