package supervisor

import (
	"golang.org/x/sys/unix"

	"example.com/usher/forward"
	"example.com/usher/internal/config"
	"example.com/usher/internal/shutdown"
	"example.com/usher/internal/sys"
)

// handleSignal handles any signal but SIGCHLD.
func (s *supervisor) handleSignal(received *sys.Siginfo) {
	signal := received.GetSignal()
	if signal == unix.SIGURG && received.Sender == sys.Getpid() {
		return // a default build's runtime sent it during start-up
	}
	outgoing, isShutdownSignal := s.cfg.RewriteSignal(signal), s.cfg.ShutdownSignals.Has(signal)
	s.logReceived(signal, outgoing)
	if s.tty.HandleSignal(received) {
		return
	}
	if signal == unix.SIGINT && received.IsFromKernel() {
		s.command.interrupt = interruptUsher
	}

	switch {
	case outgoing == 0:
	case outgoing == unix.SIGCONT && s.history.HasSuspended: // an outer init's; the probe ends with one
	case s.cfg.Mode == config.ModePause:
		if isShutdownSignal {
			s.command.target = waitNone
		}
	case !isShutdownSignal:
		s.forwardSignal(outgoing)
	case !s.shutdown.IsActive():
		s.startShutdown(shutdown.CauseSignal, outgoing)
	default:
		if isHandled := s.shutdown.CoalesceSignal(outgoing); !isHandled {
			s.deliver(s.makeRequest(forward.KindRepeat, outgoing))
		}
	}

	if s.cfg.DumbInitSemantics && sys.JobControl.Has(signal) {
		_ = sys.Kill(sys.Getpid(), unix.SIGSTOP)
	}
}

func (s *supervisor) forwardSignal(signal sys.Signal) {
	s.command.reloadSignals |= sys.MakeSignalSet(signal)
	s.deliver(s.makeRequest(forward.KindForward, signal))
	// SIGQUIT is the STOPSIGNAL of the nginx and php-fpm images, whose wrapper may outlive them.
	if command := s.snapshot.FindCommand(); signal == unix.SIGQUIT && command != nil && s.deliveries.Get(command).Signal == 0 {
		s.startMonitor(monitorQuit, s.cfg.GracePeriod)
	}
}

func (s *supervisor) makeRequest(kind forward.Kind, signal sys.Signal) forward.Request {
	request := forward.Request{
		Kind: kind, Signal: signal, TermSignal: s.cfg.RewriteSignal(unix.SIGTERM),
		IncludesOrphans: s.command.target == waitDescendants,
	}
	if s.cfg.SingleChild {
		request.Mode = forward.ModeSingleChild
	} else if s.cfg.ProcessGroup {
		request.Mode = forward.ModeProcessGroup
	}
	return request
}

// deliver is the path of every signal: snapshot, select, send.
func (s *supervisor) deliver(request forward.Request) {
	s.takeSnapshot(request)
	forward.SelectRecipients(&s.snapshot, &s.history, request, &s.deliveries)
	s.sendDeliveries(request)
}

func (s *supervisor) takeSnapshot(request forward.Request) {
	s.sender.RefreshGroup()
	s.ready.sender.RefreshGroup()
	target := s.sender.Target
	if target.Hooks[0] = s.ready.sender.Group; s.shutdown.IsPreStopPending() {
		target.Hooks[1] = s.preStopPID
	}
	s.loader.Load(&s.snapshot, &s.history, target, request)
}

// observeProcesses takes a snapshot with the details that concern signal.
func (s *supervisor) observeProcesses(signal sys.Signal) {
	s.takeSnapshot(s.makeRequest(forward.KindObserve, signal))
}

func (s *supervisor) sendDeliveries(request forward.Request) {
	s.logDeliveries(request)
	s.history.Commit(&s.snapshot, request, &s.deliveries)
	s.sender.Send(&s.snapshot, &s.history, &s.deliveries)
}
