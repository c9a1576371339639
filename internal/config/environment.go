package config

import (
	"strings"

	"example.com/usher/internal/sys"
)

// EnvPrefix starts the name of every option's variable.
const EnvPrefix = "USHER_"

// classifyVariable reports whether entry sets an option, and whether a nested
// usher would repeat that option's effect. A test compares it with package cli.
func classifyVariable(entry sys.CString) (isOption, isOnceOnly bool) {
	if !entry.HasPrefix(EnvPrefix) {
		return false, false
	}
	switch name, _, _ := strings.Cut(entry.String()[len(EnvPrefix):], "="); name {
	case "STOP_DELAY", "PRE_STOP", "REWRITE", "USER", "CHECK_SHUTDOWN", "READY", "TIMEOUT":
		return true, true
	case "GRACE", "STOP_ON", "PROCESS_GROUP", "SINGLE_CHILD", "PARENT_DEATH_SIGNAL", "WAIT_ALL", "FAIL_ON_LEAK", "SUCCESS_CODE", "VERBOSE", "QUIET":
		return true, false
	}
	return false, false
}

func hasOptionVariable(env sys.CStringArray) bool {
	for _, entry := range env {
		if isOption, _ := classifyVariable(entry); isOption {
			return true
		}
	}
	return false
}

// RemoveOnceOnlyVariables removes from env, in place, the variables that a nested usher must not apply again.
func RemoveOnceOnlyVariables(env sys.CStringArray) sys.CStringArray {
	length := 0
	for _, entry := range env {
		if _, isOnceOnly := classifyVariable(entry); !isOnceOnly {
			env[length] = entry
			length++
		}
	}
	return env.Resize(length)
}
