package supervisor

import (
	"example.com/usher/forward"
	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/spawn"
	"example.com/usher/internal/sys"
	"example.com/usher/internal/terminal"
)

// start configures usher's process and starts the command, or logs why it cannot.
func (s *supervisor) start() (ok bool) {
	if s.cfg.LogLevel == log.Verbose {
		s.log.StartTime = sys.Now()
	}
	if s.cfg.ParentDeathSignal != 0 {
		sys.SetParentDeathSignal(s.inherited.Parent, s.cfg.ParentDeathSignal)
	}
	if sys.Getpid() != sys.InitPID {
		s.configureSubreaper()
	}
	if s.cfg.CheckShutdown && !s.loader.CheckMount() {
		s.log.Error().AppendString("--check-shutdown requires /proc of usher's PID namespace; no verdict is possible").Print()
		return false
	}
	s.timeoutTime, s.monitor.nextTime, s.ready.nextTime = sys.NoDeadline, sys.NoDeadline, sys.NoDeadline
	if s.cfg.Mode == config.ModeRun && !s.startCommand() {
		return false
	}
	sys.CloseAboveStderr()
	_ = sys.Chdir(sys.MakeCString("/\x00"))
	s.inherited.ReleaseStartupMemory()
	s.reaper.IsPassDue = true // usher may have inherited zombies
	return true
}

func (s *supervisor) configureSubreaper() {
	switch {
	case s.cfg.Subreaper == config.SubreaperOn:
		if err := sys.SetSubreaper(); err != sys.OK {
			s.log.Warn().AppendString("cannot become a subreaper: ").AppendErrno(err).AppendString("; orphans are neither reaped nor waited for").Print()
		}
	case s.cfg.Subreaper == config.SubreaperOffWithWarning && !sys.IsSubreaper():
		s.log.Warn().AppendString("not PID 1 and not a subreaper, so zombie reaping won't work; pass -s or set TINI_SUBREAPER").Print()
	}
}

func (s *supervisor) startCommand() (ok bool) {
	cfg, groupMode := s.cfg, s.cfg.GetProcessGroupMode()
	if cfg.User.IsSet {
		spawn.ChownStdio(cfg.User.UID)
	}
	switch groupMode {
	case config.NewGroup:
		s.tty = terminal.Open()
	case config.NewSession:
		terminal.DetachTerminal()
	}

	name := config.GetBaseName(s.inherited.Args[cfg.CommandIndex])
	tty := s.tty // a pointer into s would move its contents to the heap
	pid, err := spawn.StartCommand(cfg, s.inherited, &tty)
	if err != sys.OK {
		s.log.Error().AppendString("cannot start ").AppendQuoted(name).AppendString(": fork: ").AppendErrno(err).AppendString("; check the limits on PIDs and memory").Print()
		return false
	}
	s.command = command{name: name, pid: pid}
	s.sender = forward.Sender{Command: pid, Group: pid, User: cfg.User.UID, Log: s.log}
	switch groupMode {
	case config.NewGroup:
		s.tty.SetCommandPGID(pid)
	case config.SameGroup:
		s.sender.Group = 0
	}
	if cfg.Timeout != sys.NoTimeout {
		s.timeoutTime = sys.Now().Add(cfg.Timeout)
	}
	if s.hasReadyCondition() {
		s.ready.nextTime = sys.NoWait
	}
	s.log.Debug().AppendString("started ").AppendProcess(name, pid).Print()
	return true
}
