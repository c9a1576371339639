//go:build slow

package test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"example.com/usher/test/testutil"
)

// A workload returns once work is in flight. finishWork lets it complete and returns
// its result, which contains input unless the work was lost.
type workload func(r *serverRun, input string) (finishWork func() string)

func (r *serverRun) getFIFOPath() string { return filepath.Join(r.directory, "input.fifo") }

// startFIFOWork calls request, which makes the server read input.fifo. The work is in
// flight from when the server opens the FIFO until finishWork writes input to it.
func (r *serverRun) startFIFOWork(input string, request func() string) (finishWork func() string) {
	r.t.Helper()
	_ = os.Remove(r.getFIFOPath())
	requireNoError(r.t, syscall.Mkfifo(r.getFIFOPath(), 0o644))
	result := make(chan string, 1)
	go func() { result <- request() }()

	var fifo *os.File
	r.waitUntil("the server opens input.fifo", func() bool {
		// A non-blocking open fails with ENXIO until there is a reader.
		fifo, _ = os.OpenFile(r.getFIFOPath(), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return fifo != nil || len(result) > 0
	})
	if fifo == nil {
		return func() string { return <-result }
	}
	r.t.Cleanup(func() { _ = fifo.Close() })
	return func() string {
		_, _ = fmt.Fprintln(fifo, input)
		_ = fifo.Close()
		return <-result
	}
}

// runClient returns the output of command, followed by its error.
func (r *serverRun) runClient(command ...string) string {
	ctx, cancel := context.WithTimeout(r.t.Context(), waitTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env = r.directory, r.env
	output, err := cmd.CombinedOutput()
	return fmt.Sprintln(string(output), err)
}

// httpClient opens a connection for each request, and uses no proxy.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: waitTimeout}

// fetchBody returns the response's body or the error. It retries while the running server is not listening.
func (r *serverRun) fetchBody() string {
	var response *http.Response
	var err error
	pollUntil(func() bool {
		response, err = httpClient.Get("http://127.0.0.1:" + r.port)
		return !errors.Is(err, syscall.ECONNREFUSED) || isClosed(r.exited)
	})
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

func startHTTPRequest(r *serverRun, input string) func() string {
	return r.startFIFOWork(input, r.fetchBody)
}

// startHAProxyRequest waits for the master's event loop: it discards the signals that arrive earlier.
func startHAProxyRequest(r *serverRun, input string) func() string {
	master := r.findProcess("haproxy")
	r.waitUntil("the master polls", func() bool { return strings.Contains(readFile(r.t, fmt.Sprintf("/proc/%d/wchan", master)), "poll") })
	return startHTTPRequest(r, input)
}

func startFastCGIRequest(r *serverRun, input string) func() string {
	return r.startFIFOWork(input, func() string {
		return r.runClient("env", "REQUEST_METHOD=GET", "SCRIPT_FILENAME="+r.directory+"/index.php", "cgi-fcgi", "-bind", "-connect", "127.0.0.1:"+r.port)
	})
}

// startBackend serves input.fifo to a reverse proxy.
func startBackend(r *serverRun) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+r.backendPort)
	requireNoError(r.t, err)
	backend := &http.Server{Handler: http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		input, _ := os.ReadFile(r.getFIFOPath())
		_, _ = response.Write(input)
	})}
	go func() { _ = backend.Serve(listener) }()
	r.t.Cleanup(func() { _ = backend.Close() })
}

// startBackendAsRoot is startBackend for a proxy whose workers call setuid.
func startBackendAsRoot(r *serverRun) {
	requireRoot(r.t)
	startBackend(r)
}

// startBroker runs Celery's Redis in another PID namespace.
func startBroker(r *serverRun) {
	r.startProcess(runConfig{args: splitArgs("redis-server --bind 127.0.0.1 --port " + r.backendPort)}).waitForOutput("Ready to accept")
}

// celeryMessage is what "celery call tasks.copy_input" enqueues, without the start-up time of Python.
const celeryMessage = `{"body": "[[], {}, {}]", "content-type": "application/json", "content-encoding": "utf-8",
	"headers": {"task": "tasks.copy_input", "id": %[1]q}, "properties": {"delivery_tag": %[1]q,
	"delivery_info": {"exchange": "", "routing_key": "celery"}}}`

func startCeleryTask(r *serverRun, input string) func() string {
	queryBroker := func(args ...string) string {
		return r.runClient(append([]string{"redis-cli", "--no-raw", "-p", r.backendPort}, args...)...)
	}
	finishWork := r.startFIFOWork(input, func() (result string) {
		queryBroker("lpush", "celery", fmt.Sprintf(celeryMessage, rand.Text()))
		pollUntil(func() bool {
			isOver := isClosed(r.exited) || taskFailurePattern.MatchString(r.getOutput())
			result = queryBroker("blpop", "results", "1")
			return isOver || !strings.HasPrefix(result, "(nil)")
		})
		return result
	})
	// Celery loses a signal whose handler runs inside a finalizer, and each acknowledgement runs one.
	r.waitUntil("the task is acknowledged", func() bool {
		return isClosed(r.exited) || strings.HasPrefix(queryBroker("hlen", "unacked"), "(integer) 0")
	})
	return finishWork
}

var taskFailurePattern = regexp.MustCompile("raised unexpected|Task handler raised error")

// setUnsavedKeys gives Redis enough data for the save to outlast a wrapper's exit.
func setUnsavedKeys(r *serverRun, input string) func() string {
	runCommand(r.t, "", "redis-cli", "-p", r.port, "eval", "for i = 1, 100000 do redis.call('set', i, ARGV[1]) end", "0", input)
	return func() string {
		r.exitsWithin(responseTimeout)
		snapshot, _ := os.ReadFile(filepath.Join(r.directory, "dump.rdb"))
		return string(snapshot)
	}
}

func createCluster(r *serverRun) {
	requireRoot(r.t) // to switch to another user: PostgreSQL refuses to run as root
	runCommand(r.t, r.directory, "gosu", "nobody", filepath.Dir(postgresPath)+"/initdb", "--no-sync", "--auth", "trust", "--username", "admin", "data")
	settings := "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\ndynamic_shared_memory_type = mmap\nfsync = off\nport = " + r.port
	requireNoError(r.t, os.WriteFile(r.directory+"/data/postgresql.auto.conf", []byte(settings), 0o600))
}

func (r *serverRun) runTransaction(statements string) string {
	return r.runClient(slices.Concat(splitArgs("psql -X -h 127.0.0.1 -U admin -d postgres -p "+r.port), []string{"-c", statements})...)
}

func startTransaction(r *serverRun, input string) func() string {
	return r.startFIFOWork(input, func() string {
		return r.runTransaction("create temporary table lines (line text); copy lines from '" + r.getFIFOPath() + "'; table lines")
	})
}

// insertUnloggedRow writes a row that PostgreSQL discards unless it shuts down cleanly.
func insertUnloggedRow(r *serverRun, input string) func() string {
	r.runTransaction("create unlogged table lines as select '" + input + "'::text")
	return func() string {
		r.exitsWithin(responseTimeout)
		r.killNamespace()
		return r.runClient("sh", "-c", `rm -f data/postmaster.pid; echo 'table lines' | `+"unshare --ipc gosu nobody "+postgresPath+" --single -D data postgres")
	}
}

var (
	buildGoServerOnce = sync.OnceValue(func() error {
		return testutil.RunBuild([]string{"CGO_ENABLED=0"}, "go", "build", "-buildvcs=false", "-o", buildDirectory, "./test/testdata/goserver")
	})
	compileJavaServerOnce = sync.OnceValue(func() error {
		return testutil.RunBuild(nil, "javac", "-d", buildDirectory, "test/testdata/servers/Server.java")
	})
)

func buildGoServer(r *serverRun) { requireNoError(r.t, buildGoServerOnce()) }

func compileJavaServer(r *serverRun) {
	requireNoError(r.t, compileJavaServerOnce())
	r.env = append(r.env, "CLASSPATH="+buildDirectory)
}
