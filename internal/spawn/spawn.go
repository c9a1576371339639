// Package spawn starts processes with the state that usher inherited, and
// diagnoses a failed exec. It is runtime-free.
package spawn

import (
	_ "unsafe" // for linkname

	"golang.org/x/sys/unix"

	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
	"example.com/usher/internal/terminal"
)

const shellPath = "/bin/sh\x00"

// InheritedState is the state in which usher started, and which its children inherit.
type InheritedState struct {
	Args, Env sys.CStringArray
	Parent    sys.PID
	Mask      sys.SignalSet
	Ignored   sys.SignalSet // were ignored before usher changed their disposition
	Caught    sys.SignalSet // have a handler that usher installed

	Memory sys.StartupMemory
}

// ReleaseStartupMemory frees the pages that only start-up uses.
func (s *InheritedState) ReleaseStartupMemory() { s.Memory.Release() }

// Child describes a process to start: the command, or a hook.
type Child struct {
	cfg       *config.Config
	inherited *InheritedState
	usherPID  sys.PID
	tty       *terminal.Terminal // for the command
	hook      config.StringRef
}

// vforkChild is in package entry, because it depends on the build and on assembly.
//
//go:linkname vforkChild example.com/usher/internal/entry.vforkChild
//go:noescape
func vforkChild(child *Child) (sys.PID, sys.Errno)

// StartCommand starts the command. If exec fails, the child logs the cause and
// exits with one of cfg.ExitCodes.
func StartCommand(cfg *config.Config, inherited *InheritedState, tty *terminal.Terminal) (pid sys.PID, err sys.Errno) {
	child := Child{cfg: cfg, inherited: inherited, usherPID: sys.Getpid(), tty: tty}
	name := inherited.Args[cfg.CommandIndex]
	if cfg.User.IsSet {
		// A change of user in usher's address space would make usher non-dumpable, and /proc/1/fd inaccessible.
		pid, err = child.Fork()
	} else {
		pid, err = vforkChild(&child)
		inherited.Args[cfg.CommandIndex] = name // execWithShell may have replaced it
	}
	if err != sys.OK {
		return pid, err
	}
	if cfg.GetProcessGroupMode() == config.NewGroup {
		sys.Setpgid(pid) // a forked child may not have run yet
	}
	warnAboutCRLF(cfg, name, inherited.Env)
	return pid, sys.OK
}

// StartHook starts a --pre-stop or --ready command, as the leader of a new process group.
func StartHook(cfg *config.Config, inherited *InheritedState, script config.StringRef) (sys.PID, sys.Errno) {
	child := Child{cfg: cfg, inherited: inherited, usherPID: sys.Getpid(), hook: script}
	pid, err := child.Fork()
	if err == sys.OK {
		sys.Setpgid(pid)
	}
	return pid, err
}

// Fork starts the child in a copy of usher's address space.
func (c *Child) Fork() (sys.PID, sys.Errno) {
	pid, err := sys.Fork()
	if pid == 0 {
		c.Exec()
	}
	return pid, err
}

// Exec runs in the new process, and does not return. After vfork it shares usher's
// memory, so it must be a separate stack frame and must not modify c.
//
//go:noinline
func (c *Child) Exec() {
	cfg, env := c.cfg, c.inherited.Env
	var argv sys.CStringArray
	var hookArgv [5]sys.CString
	if c.hook.IsSet() {
		sys.Setpgid(sys.Self)
		// The new user may lack permission to enter the directory.
		if directory := cfg.LoadString(cfg.HookDirectory); sys.Chdir(directory) != sys.OK {
			log.Logger{}.Error().AppendString("cannot enter ").AppendQuoted(directory.String()).AppendString("; running the hook in /").Print()
		}
		hookArgv = [...]sys.CString{1: sys.MakeCString(shellPath), sys.MakeCString("-c\x00"), cfg.LoadString(c.hook), {}}
		argv = hookArgv[:len(hookArgv)-1]
	} else {
		c.setProcessGroup()
		rewriteListenPID(env, c.usherPID)
		argv = c.inherited.Args[cfg.CommandIndex-1:]
	}
	if cfg.User.IsSet {
		env = switchUser(cfg, env)
	}
	if cfg.WaitForDescendants && c.usherPID != sys.InitPID {
		sys.SetParentDeathSignal(c.usherPID, unix.SIGKILL) // after switchUser, which clears it
	}
	c.restoreSignals()
	execCommand(cfg, argv, env)
}

func (c *Child) setProcessGroup() {
	switch c.cfg.GetProcessGroupMode() {
	case config.NewGroup:
		sys.Setpgid(sys.Self)
		c.tty.SetChildForeground()
	case config.NewSession:
		sys.Setsid()
		sys.Stdin.SetControllingTTY()
	}
}

func (c *Child) restoreSignals() {
	mask, ignored, reset := c.inherited.Mask, c.inherited.Ignored, c.inherited.Caught
	if c.cfg.DumbInitSemantics {
		const standardSignals = 1<<31 - 1
		mask, ignored, reset = 0, ignored&^standardSignals, reset|standardSignals
	}
	for signal := sys.Signal(1); signal <= sys.RTMax; signal++ {
		if ignored.Has(signal) {
			sys.SetSigaction(signal, &sys.Sigaction{Handler: sys.Ignore})
		} else if reset.Has(signal) {
			sys.SetSigaction(signal, &sys.Sigaction{Handler: sys.Default})
		}
	}
	sys.SetSignalMask(mask)
}

var listenPIDStorage [32]byte

// rewriteListenPID supports socket activation: a server uses the inherited
// sockets only if LISTEN_PID is its own PID.
func rewriteListenPID(env sys.CStringArray, usherPID sys.PID) {
	const name = "LISTEN_PID"
	for i, entry := range env {
		if value, matches := entry.CutVariable(name); matches {
			if pid, _ := sys.ParseUint(value); pid == uint64(usherPID) {
				replacement := sys.NewBuffer(listenPIDStorage[:])
				env[i] = replacement.AppendString(name + "=").AppendInt(int(sys.Getpid())).CString()
			}
		}
	}
}
