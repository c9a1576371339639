//go:build slow

package test

import (
	"path/filepath"
	"syscall"
)

// A server is a third-party program, run in a copy of testdata/servers.
type server struct {
	command        string   // split on spaces; $PORT and $PWD are expanded
	programs       []string // required in addition to the command's first word
	env            []string
	setUp          func(*serverRun)
	startWork      workload
	readyMessage   string
	exitMessage    string         // logged at the end of a graceful shutdown
	shutdownSignal syscall.Signal // the STOPSIGNAL of the official image; default: SIGTERM
	reloadMessages reloadMessages
}

// reloadMessages maps each signal that starts no shutdown to what the server logs on receiving it.
type reloadMessages map[syscall.Signal]string

var (
	phpFPMPath   = findVersionedProgram("/usr/sbin/php-fpm*")
	postgresPath = findVersionedProgram("/usr/lib/postgresql/*/bin/postgres")
)

// findVersionedProgram returns the last match of pattern, or pattern itself if there is none.
func findVersionedProgram(pattern string) string {
	if matches, _ := filepath.Glob(pattern); len(matches) > 0 {
		return matches[len(matches)-1]
	}
	return pattern
}

var (
	celeryServer = server{
		command:  "celery -A tasks worker --concurrency 2 --loglevel info --without-mingle --without-gossip",
		programs: []string{"redis-server", "redis-cli"},
		setUp:    startBroker, startWork: startCeleryTask,
		readyMessage: " ready.", exitMessage: "Warm shutdown",
		reloadMessages: reloadMessages{syscall.SIGHUP: "Restarting celery worker", syscall.SIGUSR1: "MainThread"},
	}
	gunicornServer = server{
		command:   "gunicorn --workers 1 --bind 127.0.0.1:$PORT app",
		startWork: startHTTPRequest, readyMessage: "Booting worker", exitMessage: "Shutting down: Master",
		reloadMessages: reloadMessages{syscall.SIGHUP: "Worker exiting", syscall.SIGUSR1: "Handling signal: usr1"},
	}
	nodeServer = server{
		command:   "node server.js",
		startWork: startHTTPRequest, readyMessage: "listening", exitMessage: "drained",
		reloadMessages: reloadMessages{syscall.SIGHUP: "reloaded"},
	}
	npmServer = server{
		command: "npm start --no-update-notifier", programs: []string{"node"},
		startWork: startHTTPRequest, readyMessage: "listening", exitMessage: "drained",
	}
	uwsgiServer = server{
		command:   "uwsgi --ini uwsgi.ini",
		startWork: startHTTPRequest, readyMessage: "gracefully_kill_them_all", exitMessage: "goodbye to uWSGI",
		reloadMessages: reloadMessages{syscall.SIGHUP: "binary reloading uWSGI"},
	}
)

var servers = map[string]server{
	"Apache": {
		command: "apache2 -DFOREGROUND -d $PWD -f apache.conf",
		setUp:   startBackendAsRoot, startWork: startHTTPRequest,
		readyMessage: "resuming normal operations", exitMessage: "shutting down gracefully",
		shutdownSignal: syscall.SIGWINCH,
		reloadMessages: reloadMessages{syscall.SIGUSR1: "Doing graceful restart"},
	},
	"Celery":                     celeryServer,
	"Celery with a subprocess":   celeryServer.withEnv(useSubprocess),
	"gunicorn":                   gunicornServer,
	"gunicorn with a subprocess": gunicornServer.withEnv(useSubprocess),
	"Go": {
		command: "env goserver",
		setUp:   buildGoServer, startWork: startHTTPRequest, readyMessage: "listening", exitMessage: "drained",
		reloadMessages: reloadMessages{syscall.SIGHUP: "reloaded"},
	},
	"HAProxy": {
		command: "haproxy -W -db -f haproxy.cfg",
		setUp:   startBackend, startWork: startHAProxyRequest, readyMessage: "Loading success", exitMessage: "All workers exited",
		shutdownSignal: syscall.SIGUSR1,
		reloadMessages: reloadMessages{syscall.SIGUSR2: "Reloading HAProxy"},
	},
	"JVM": {
		command: "java -XX:-UsePerfData Server", programs: []string{"javac"},
		setUp: compileJavaServer, startWork: startHTTPRequest, readyMessage: "listening", exitMessage: "drained",
		reloadMessages: reloadMessages{syscall.SIGQUIT: "Full thread dump"},
	},
	"nginx": {
		command: "nginx -e stderr -p $PWD -c nginx.conf",
		setUp:   startBackendAsRoot, startWork: startHTTPRequest, readyMessage: "start worker process ", exitMessage: "exited with code 0",
		shutdownSignal: syscall.SIGQUIT,
		reloadMessages: reloadMessages{syscall.SIGHUP: "gracefully shutting down"},
	},
	"Node":                   nodeServer,
	"Node with a subprocess": nodeServer.withEnv(useSubprocess),
	"npm":                    npmServer,
	"npm with exec":          npmServer.withEnv("START_PREFIX=exec"),
	"php-fpm": {
		command:   phpFPMPath + " --nodaemonize --allow-to-run-as-root --no-php-ini --fpm-config php-fpm.conf",
		programs:  []string{"cgi-fcgi"},
		startWork: startFastCGIRequest, readyMessage: "ready to handle connections", exitMessage: "exiting, bye-bye",
		shutdownSignal: syscall.SIGQUIT,
		reloadMessages: reloadMessages{syscall.SIGUSR1: "error log file re-opened", syscall.SIGUSR2: "using inherited socket"},
	},
	"PostgreSQL fast shutdown": {
		command: postgresCommand, programs: postgresPrograms,
		setUp: createCluster, startWork: insertUnloggedRow, readyMessage: "ready to accept", exitMessage: "system is shut down",
		shutdownSignal: syscall.SIGINT,
	},
	"PostgreSQL": {
		command: postgresCommand, programs: postgresPrograms,
		setUp: createCluster, startWork: startTransaction, readyMessage: "ready to accept", exitMessage: "system is shut down",
		reloadMessages: reloadMessages{syscall.SIGHUP: "reloading configuration files"},
	},
	"Puma": {
		command:   "puma --workers 1 --bind tcp://127.0.0.1:$PORT",
		startWork: startHTTPRequest, readyMessage: "booted", exitMessage: "Goodbye",
		reloadMessages: reloadMessages{syscall.SIGUSR1: "phase: 1"},
	},
	"Redis": {
		command: "redis-server --bind 127.0.0.1 --port $PORT --save 3600 1 --rdbcompression no", programs: []string{"redis-cli"},
		startWork: setUnsavedKeys, readyMessage: "Ready to accept", exitMessage: "bye bye",
	},
	"supervisord": {
		command: "supervisord -c supervisord.conf", programs: []string{"node"},
		startWork: startHTTPRequest, readyMessage: "listening", exitMessage: "stopped: server (exit status 0)",
		reloadMessages: reloadMessages{syscall.SIGHUP: "indicating restart request"},
	},
	"uWSGI":                   uwsgiServer,
	"uWSGI with a subprocess": uwsgiServer.withEnv(useSubprocess),
}

// useSubprocess makes the application read its input through a child process.
const useSubprocess = "USE_SUBPROCESS=1"

// The IPC namespace frees the shared memory of a server that is killed.
var (
	postgresCommand  = "unshare --ipc gosu nobody " + postgresPath + " -D data"
	postgresPrograms = []string{"gosu", "psql", postgresPath}
)

func (s server) withEnv(env ...string) server {
	s.env = env
	return s
}

// launchScripts are the forms in which an image starts a server. COMMAND stands for server.command.
var launchScripts = map[string]string{
	"direct": "",
	"script": "#!/bin/sh\nCOMMAND\necho exited\n",
	"tee":    "#!/bin/bash\nCOMMAND 2>&1 | tee log\n",
}
