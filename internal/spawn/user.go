package spawn

import (
	"golang.org/x/sys/unix"

	"example.com/usher/internal/config"
	"example.com/usher/internal/log"
	"example.com/usher/internal/sys"
)

// switchUser sets the credentials in cfg.User, or exits. It returns env with that user's HOME.
func switchUser(cfg *config.Config, env sys.CStringArray) sys.CStringArray {
	err := sys.OK
	if !cfg.User.KeepGroups {
		err = sys.SetGroups(cfg.GetGroups())
	}
	if err == sys.OK {
		err = sys.SetCredentials(cfg.User.UID, cfg.User.GID)
	}
	if err != sys.OK {
		line := log.Logger{}.Error().AppendString("cannot switch to uid ").AppendInt(int(cfg.User.UID)).
			AppendString(", gid ").AppendInt(int(cfg.User.GID)).AppendString(": ").AppendErrno(err)
		if err == unix.EINVAL {
			line.AppendString("; the IDs are not mapped in this user namespace").Print()
		} else {
			line.AppendString("; usher must start as root, with CAP_SETUID and CAP_SETGID").Print()
		}
		sys.Exit(cfg.ExitCodes.InternalError)
	}

	home, replaced := cfg.LoadString(cfg.User.HomeEntry), false
	for i, entry := range env {
		if entry.HasPrefix("HOME=") {
			env[i], replaced = home, true
		}
	}
	if !replaced {
		env = env.Resize(len(env) + 1)
		env[len(env)-1] = home
	}
	return env
}

// ChownStdio lets a user reopen /dev/stdout and /dev/stderr, as container
// engines do. Files, and the terminal of another session, keep their owner.
func ChownStdio(user sys.UID) {
	for fd := sys.Stdin; fd <= sys.Stderr; fd++ {
		info, _ := fd.Stat()
		if _, isTerminal := fd.GetForegroundGroup(); info.HasType(unix.S_IFIFO) || isTerminal && sys.IsSessionLeader() {
			fd.Chown(user)
		}
	}
}
