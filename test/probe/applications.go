package main

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/sys"
)

// getWaitSet blocks and returns the signals to wait for. Like most programs, the
// probe keeps ignoring the SIGINT that a script's "&" has set to SIG_IGN.
func getWaitSet() sys.SignalSet {
	set := sys.Forwardable &^ sys.MakeSignalSet(unix.SIGPIPE)
	if hasSetting("ignore-term") {
		sys.SetSigaction(unix.SIGTERM, &sys.Sigaction{Handler: sys.Ignore})
	}
	for _, signal := range [...]sys.Signal{unix.SIGINT, unix.SIGTERM} {
		if sys.SetSigaction(signal, nil).Handler == sys.Ignore {
			set &^= sys.MakeSignalSet(signal)
		}
	}
	if signal := sys.Signal(getSetting("drain-on", 0)); signal != 0 {
		sys.SetSigaction(signal, &sys.Sigaction{}) // as installing a handler would, this clears an inherited SIG_IGN
	}
	sys.SetSignalMask(set)
	return set
}

// prepareApplication applies the settings that change how the process appears in /proc.
func prepareApplication() {
	if hasSetting("listen") {
		sleepUntil(computeDeadline(getSetting("listen-delay-ms", 0)))
		listenOnLoopback()
	}
	if hasSetting("catch-term") {
		// SIGTERM stays blocked, so this address is never called.
		sys.SetSigaction(unix.SIGTERM, &sys.Sigaction{Handler: 4096})
	}
	if hasSetting("fork-worker") && forkProcess() == 0 {
		args = args[:3] // the worker has no settings
		args[2] = sys.MakeCString("worker\x00")
	}
}

// runApplication drains for drain-ms=N on SIGTERM, SIGINT or drain-on=SIGNAL, and aborts on a
// second such signal. It exits after lifetime-ms=N or on exit-on=SIGNAL; with hang, a drain never ends.
func runApplication() {
	set := getWaitSet()
	prepareApplication()
	shutdownSignals := sys.MakeSignalSet(unix.SIGTERM) | sys.MakeSignalSet(unix.SIGINT) | sys.MakeSignalSet(sys.Signal(getSetting("drain-on", 0)))
	until, draining := sys.NoDeadline, false
	if hasSetting("lifetime-ms") {
		until = computeDeadline(getSetting("lifetime-ms", 0))
	}
	emitEvent("ready")
	if hasSetting("suspend") {
		_ = sys.Kill(sys.Getpid(), unix.SIGSTOP)
	}
	for sys.Now() < until {
		received := sys.WaitSignal(set, until)
		switch signal := received.GetSignal(); {
		case signal == 0 || signal == unix.SIGCONT:
		case signal == sys.Signal(getSetting("exit-on", 0)):
			until = sys.NoWait
		case !shutdownSignals.Has(signal):
			emitEvent("received", int(signal))
		case draining && !hasSetting("hang"):
			emitEvent("aborted")
			sys.Exit(99)
		default:
			emitEvent("terminating", int(signal))
			if hasSetting("connect-on-drain") {
				connectToListener()
			}
			if draining = true; !hasSetting("hang") {
				until = computeDeadline(getSetting("drain-ms", 150))
			}
		}
	}
	writeEvent(sys.Stdout, "last line")
	emitEvent("done")
}

// recordSignals reports every signal, until the one in exit-on=N.
func recordSignals() {
	emitEvent("ready")
	for {
		received := sys.WaitSignal(sys.AllSignals&^sys.ChildSignal, sys.NoDeadline)
		if signal := received.GetSignal(); signal != 0 {
			if emitEvent("received", int(signal)); signal == sys.Signal(getSetting("exit-on", 0)) {
				return
			}
		}
	}
}

var block [4096]byte

// consumeStdin copies stdin to stdout, and commits on EOF unless it has received a signal.
func consumeStdin() {
	set := getWaitSet() &^ sys.MakeSignalSet(unix.SIGCONT)
	signals, _ := sys.OpenSignalfd(set)
	emitEvent("ready")
	for {
		pollFDs := [...]sys.PollFD{{FD: sys.Stdin, Events: unix.POLLIN}, {FD: signals, Events: unix.POLLIN}}
		sys.Poll(pollFDs[:], sys.NoDeadline)
		text, atEOF := "", false
		if pollFDs[0].Revents != 0 {
			text, _ = sys.Stdin.Read(block[:])
			if atEOF = text == ""; atEOF {
				sleepUntil(computeDeadline(getSetting("eof-delay-ms", 0)))
			}
		}
		if received := sys.WaitSignal(set, sys.NoWait); received.GetSignal() != 0 {
			emitEvent("terminating", int(received.GetSignal()))
			return
		} else if atEOF {
			emitEvent("committed")
			return
		}
		_ = sys.Stdout.Write(text)
	}
}
