package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

const maxDuration = 10 * 365 * 24 * time.Hour

// trimValue strips what editors and env files leave around a value: whitespace, a CR, quotes.
func trimValue(value string) string {
	value = strings.TrimSpace(value)
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		value = strings.TrimSpace(value[1:last])
	}
	return value
}

// splitList splits at commas and whitespace, except around the colon of "TERM : QUIT".
// It returns at least one item, so that an empty list is reported as an invalid value.
func splitList(list string) (items []string) {
	for part := range strings.SplitSeq(list, ",") {
		part = strings.Join(strings.Fields(trimValue(part)), " ")
		for item := range strings.FieldsSeq(strings.ReplaceAll(strings.ReplaceAll(part, " :", ":"), ": ", ":")) {
			items = append(items, item)
		}
	}
	if len(items) == 0 {
		return []string{list}
	}
	return items
}

func parseBool(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, errors.New("expected a boolean: 1, true, yes, on, 0, false, no or off")
}

func parseDuration(value string) (time.Duration, error) {
	text := strings.ToLower(value)
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	// "1m 30s" and "30 s" are unambiguous, but "1 30s" is not 130 s.
	fields, isAmbiguous := strings.Fields(text), false
	for i := 1; i < len(fields); i++ {
		isAmbiguous = isAmbiguous || isNumeric(fields[i][0]) && isNumeric(fields[i-1][len(fields[i-1])-1])
	}
	text = strings.Join(fields, "")
	for _, unit := range []string{"seconds", "second", "secs", "sec", "minutes", "minute", "mins", "min", "hours", "hour"} {
		text = strings.ReplaceAll(text, unit, unit[:1])
	}
	duration, err := time.ParseDuration(text)
	if err != nil || isAmbiguous || duration < 0 || duration > maxDuration {
		return 0, errors.New("expected a duration of up to 10 years in seconds or with the units ms, s, m and h, such as 30, 500ms or 1m30s")
	}
	return duration, nil
}

func isNumeric(b byte) bool { return '0' <= b && b <= '9' || b == '.' }

func parseDurationOrNever(value string) (time.Duration, error) {
	if lowercase := strings.ToLower(value); lowercase == "never" || lowercase == "infinity" {
		return sys.NoTimeout, nil
	}
	duration, err := parseDuration(value)
	if err != nil {
		return 0, errors.New(err.Error() + ", or never")
	}
	return duration, nil
}

func parseSignal(value string) (sys.Signal, error) {
	name := strings.TrimPrefix(strings.ToUpper(value), "SIG")
	signal, minSignal := unix.SignalNum("SIG"+name), sys.Signal(1)
	switch {
	case strings.HasPrefix(name, "RTMIN"):
		signal, minSignal = addSignalOffset(sys.RTMin, name[len("RTMIN"):]), sys.RTMin
	case strings.HasPrefix(name, "RTMAX"):
		signal, minSignal = addSignalOffset(sys.RTMax, name[len("RTMAX"):]), sys.RTMin
	case signal == 0:
		if number, err := strconv.ParseUint(value, 10, 8); err == nil {
			signal = sys.Signal(number)
		}
	}
	if signal < minSignal || signal > sys.RTMax {
		return 0, errors.New("expected a signal name or a number from 1 to 64, such as TERM, SIGHUP, 15 or RTMIN+3")
	}
	return signal, nil
}

// addSignalOffset parses the "+3" of RTMIN+3, and returns zero if offset is invalid.
func addSignalOffset(base sys.Signal, offset string) sys.Signal {
	if offset == "" {
		return base
	}
	delta, err := strconv.ParseInt(offset, 10, 8)
	if err != nil || isNumeric(offset[0]) {
		return 0
	}
	return base + sys.Signal(delta)
}

// parseForwardableSignal accepts the signals that usher can receive and forward.
func parseForwardableSignal(value string) (sys.Signal, error) {
	signal, err := parseSignal(value)
	if err == nil && !sys.Forwardable.Has(signal) {
		return 0, errors.New("expected a signal other than SIGKILL, SIGSTOP, SIGCHLD, 32 and 33")
	}
	return signal, err
}

func parseExitCode(value string) (sys.ExitCode, error) {
	code, err := strconv.ParseUint(value, 10, 8)
	if err != nil {
		return 0, errors.New("expected an exit status from 0 to 255, such as 143")
	}
	return sys.ExitCode(code), nil
}
