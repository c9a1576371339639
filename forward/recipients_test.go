package forward

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/usher/internal/procfs"
	"example.com/usher/internal/sys"
)

// The tests share the package's storage, so none of them is parallel.

func makeRequest(kind Kind, mode Mode, signal sys.Signal) Request {
	return Request{Kind: kind, Mode: mode, Signal: signal, TermSignal: unix.SIGTERM}
}

func TestForwardSelectsHandlers(t *testing.T) {
	for name, c := range map[string]struct {
		tree     string
		mode     Mode
		signal   sys.Signal
		expected string
	}{
		"wrapper and reader without handlers": {tree: "sh\n app handler >a\n tee <a", expected: "app:HUP"},
		"parent and child":                    {tree: "parent handler\n child handler", expected: "parent:HUP child:HUP"},
		"master":                              {tree: "sh\n master handler master\n  worker handler", expected: "master:HUP"},
		"reader with a handler":               {tree: "sh\n app handler >a\n shipper handler <a", expected: "app:HUP"},
		"only a reader handles it":            {tree: "sh\n yes >a\n app handler <a", expected: "app:HUP"},
		"foreground sleep":                    {tree: "sh handler\n sleep", expected: "sh:HUP sleep:HUP"},
		"background sleep":                    {tree: "sh handler\n sleep &", expected: "sh:HUP"},
		"no handler":                          {tree: "sh\n one\n two", expected: "sh:HUP one:HUP two:HUP"},
		"daemon":                              {tree: "app handler\ndaemon handler setsid", expected: "app:HUP"},
		"child of su":                         {tree: "su\n app handler setsid", expected: "app:HUP"},
		"script's last command in a session":  {tree: "sh\n fpm handler setsid >a\n tee <a", expected: "fpm:HUP"},
		"script's background session":         {tree: "sh\n helper handler setsid\n app handler", expected: "app:HUP"},
		"job control":                         {tree: "sh\n app handler", signal: unix.SIGTSTP, expected: "sh:TSTP app:TSTP"},
		"process group":                       {tree: "sh\n app handler", mode: ModeProcessGroup, expected: "sh:HUP app:HUP"},
		"single child":                        {tree: "app handler\n child handler", mode: ModeSingleChild, expected: "app:HUP"},
	} {
		s := newSimulator(c.tree)
		if s.deliver(makeRequest(KindForward, c.mode, max(c.signal, unix.SIGHUP))); s.String() != c.expected {
			t.Errorf("%s: got %q, expected %q", name, s, c.expected)
		}
	}
}

func TestShutdownOrder(t *testing.T) {
	for name, c := range map[string]struct {
		tree     string
		mode     Mode
		signal   sys.Signal
		expected string
	}{
		"subtree of non-handlers":           {tree: "sh\n sh\n  app handler", expected: "sh:TERM sh:TERM app:TERM app:exit"},
		"server":                            {tree: "app handler server\n proxy handler", expected: "app:TERM app:exit proxy:TERM proxy:exit"},
		"orphan beside a server":            {tree: "app handler server\nproxy handler", expected: "app:TERM app:exit proxy:TERM proxy:exit"},
		"parent that swallows":              {tree: "parent handler waits\n child handler", expected: "parent:TERM child:TERM child:exit parent:exit"},
		"parent that forwards":              {tree: "parent handler forwards waits\n child handler", expected: "parent:TERM child:exit parent:exit"},
		"parent forwards and exits":         {tree: "yarn handler forwards exits\n app handler", expected: "yarn:TERM yarn:exit app:exit"},
		"forwarded to a swallower":          {tree: "sudo handler forwards waits\n sh handler waits exits\n  app handler", expected: "sudo:TERM app:TERM app:exit sh:exit sudo:exit"},
		"swallower waits for a leaf":        {tree: "parent handler waits exits\n sleep\ndaemon handler setsid", expected: "parent:TERM sleep:TERM parent:exit daemon:TERM daemon:exit"},
		"foreground sleep":                  {tree: "sh handler hangs\n app handler &\n sleep", expected: "sh:TERM sleep:TERM app:TERM app:exit"},
		"tail of a non-shell":               {tree: "app handler\n tail", expected: "app:TERM app:exit tail:TERM"},
		"tail as the command":               {tree: "tail\n app handler", expected: "app:TERM app:exit tail:TERM"},
		"tail follows a daemon":             {tree: "sh\n tail\ndaemon handler setsid", expected: "sh:TERM daemon:TERM daemon:exit tail:TERM"},
		"daemon follows the group":          {tree: "sh\n app handler\ndaemon handler setsid", expected: "sh:TERM app:TERM app:exit daemon:TERM daemon:exit"},
		"su":                                {tree: "su handler\n app handler setsid", expected: "app:TERM app:exit"},
		"ignored signal":                    {tree: "sh\n app handler &", signal: unix.SIGINT, expected: "sh:INT app:TERM app:exit"},
		"complete stream":                   {tree: "sh\n app handler >a\n upload <a", expected: "sh:TERM app:TERM app:exit upload:EOF"},
		"failed writer":                     {tree: "sh\n app handler fails >a\n upload <a", expected: "sh:TERM app:TERM app:exit upload:TERM"},
		"truncated stream":                  {tree: "sh\n dump >a\n cat <a >b\n upload <b", expected: "sh:TERM dump:TERM cat:TERM upload:TERM"},
		"text filter":                       {tree: "sh\n dump >a\n grep <a >b\n upload <b", expected: "sh:TERM dump:TERM grep:EOF upload:TERM"},
		"writer that its parent terminates": {tree: "sh handler forwards exits\n dump >a\nupload setsid <a", expected: "sh:TERM sh:exit upload:TERM"},
		"pipe without a writer":             {tree: "sh\n app handler <a", expected: "sh:TERM app:TERM app:exit"},
		"cycle of pipes":                    {tree: "sh\n nc <a >b\n reply <b >a", expected: "sh:TERM nc:TERM reply:TERM"},
		"single child":                      {tree: "app handler\n child handler", mode: ModeSingleChild, expected: "app:TERM app:exit child:TERM child:exit"},
		"process group":                     {tree: "app handler server >a\n child\n tee <a", mode: ModeProcessGroup, expected: "app:TERM child:TERM app:exit tee:EOF"},
	} {
		s, signal := newSimulator(c.tree), unix.SIGTERM
		if c.signal != 0 {
			signal = c.signal
		}
		if s.runShutdown(makeRequest(KindShutdown, c.mode, signal), 4*time.Second); s.String() != c.expected {
			t.Errorf("%s: got %q, expected %q", name, s, c.expected)
		}
	}
}

func TestRepeatAndEscalationDuringDrain(t *testing.T) {
	const tree = "sh\n app handler server hangs >a\n  worker handler hangs\n tee <a"
	for kind, expected := range map[Kind]string{
		KindRepeat:   "app:TERM",
		KindEscalate: "worker:TERM",
	} {
		s := newSimulator(tree)
		s.runShutdown(makeRequest(KindShutdown, ModeDefault, unix.SIGTERM), time.Second)
		s.events = nil
		if s.deliver(makeRequest(kind, ModeDefault, unix.SIGTERM)); s.String() != expected {
			t.Errorf("kind %d: got %q, expected %q", kind, s, expected)
		}
	}
}

func TestFailureIsFirstSignaledMember(t *testing.T) {
	for tree, expected := range map[string]string{
		"sh\n app handler fails":                             "app",
		"sh\n app handler\n sleep":                           "",
		"sh\ndaemon handler fails setsid":                    "",
		"sh\n dump >a\n upload handler fails <a":             "",
		"sh\n slow handler fails\n fast handler exits fails": "fast",
	} {
		s := newSimulator(tree)
		s.runShutdown(makeRequest(KindShutdown, ModeDefault, unix.SIGTERM), 4*time.Second)
		if name := s.history.Failure.Name.String(); name != expected {
			t.Errorf("%q: got %q, expected %q", tree, name, expected)
		}
	}
}

func TestShutdownWithoutProcessListWidensScope(t *testing.T) {
	var history History
	var deliveries DeliveryList
	request := makeRequest(KindShutdown, ModeSingleChild, unix.SIGINT)
	for i, step := range []struct {
		target   Target
		expected Broadcast
	}{
		{Target{Command: 2, Group: 2}, Broadcast{unix.SIGINT, ScopeCommand, true}},
		{Target{Command: 2, Group: 2}, Broadcast{}},
		{Target{Group: 2}, Broadcast{unix.SIGTERM, ScopeGroup, true}},
		{Target{Group: 2}, Broadcast{}},
		{Target{}, Broadcast{unix.SIGTERM, ScopeNamespace, true}},
		{Target{}, Broadcast{}},
	} {
		snapshot := Snapshot{Target: step.target}
		SelectRecipients(&snapshot, &history, request, &deliveries)
		if history.Commit(&snapshot, request, &deliveries); deliveries.Broadcast != step.expected {
			t.Errorf("step %d: got %+v, expected %+v", i, deliveries.Broadcast, step.expected)
		}
	}
}

func TestRecordDoesNotOutliveItsProcess(t *testing.T) {
	s := newSimulator("app handler hangs")
	request := makeRequest(KindShutdown, ModeDefault, unix.SIGTERM)
	s.runShutdown(request, time.Second)
	s.models[0].stat.StartTime++ // another process has the PID
	if s.runShutdown(request, time.Second); s.String() != "app:TERM app:TERM" {
		t.Errorf("got %q, expected one signal for each process", s)
	}
}

// generateTree returns a random tree. Without hangs, each process exits once it and its children are signaled.
func generateTree(random *rand.Rand, choices []string) string {
	lines, depth := []string{}, -1
	for range 1 + random.IntN(12) {
		depth = random.IntN(depth + 2)
		line := strings.Repeat(" ", depth) + choices[random.IntN(len(choices))]
		for _, setting := range []string{" &", " setsid"} {
			if len(lines) > 0 && random.IntN(6) == 0 {
				line += setting
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestShutdownInvariants(t *testing.T) {
	choices := []string{
		"sh", "sleep", "tail", "su handler", "app", "app handler", "app handler fails", "app handler hangs", "app handler server",
		"sh handler waits", "sh handler forwards waits", "app handler forwards exits", "app handler waits",
		"app handler >a", "app >a", "grep <a >b", "app handler <a", "app <b", "app <b >a",
	}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		tree := generateTree(random, choices)
		request := makeRequest(KindShutdown, Mode(random.IntN(3)), []sys.Signal{unix.SIGTERM, unix.SIGINT}[random.IntN(2)])
		s := newSimulator(tree)
		s.runShutdown(request, time.Duration(random.IntN(3000))*time.Millisecond)
		request.Kind = KindEscalate
		s.deliver(request)
		if err := checkEscalated(s); err != nil {
			t.Fatalf("seed %d, %+v: %v\n%s\n%s", seed, request, err, tree, s)
		}
		request.Kind = KindKill
		if s.deliver(request); len(s.listLive()) > 0 {
			t.Fatalf("seed %d: %s survives the kill request\n%s", seed, s.listLive()[0].name, tree)
		}
	}
}

func checkEscalated(s *simulator) error {
	for _, m := range s.models {
		effective := slices.DeleteFunc(slices.Clone(m.received), m.stat.Ignored.Has)
		switch {
		case len(effective) > 1:
			return fmt.Errorf("pid %d received %v", m.stat.PID, m.received)
		case m.hasExited:
		case m.stat.State == procfs.Stopped:
			return fmt.Errorf("pid %d is stopped", m.stat.PID)
		case m.drainEnd == 0 && m.stdin == 0:
			return fmt.Errorf("pid %d has not received a signal", m.stat.PID)
		}
	}
	return nil
}

func TestOrdinaryTreeNeedsNoEscalation(t *testing.T) {
	choices := []string{"sh", "sleep", "app", "app busy", "app handler exits", "sh handler waits exits", "app handler waits exits", "app handler forwards waits exits"}
	for seed := range uint64(1000) {
		tree := strings.ReplaceAll(generateTree(rand.New(rand.NewPCG(seed, 1)), choices), " setsid", "")
		s := newSimulator(tree)
		if s.runShutdown(makeRequest(KindShutdown, ModeDefault, unix.SIGTERM), 5*time.Second); len(s.listLive()) > 0 {
			t.Fatalf("seed %d: pid %d is still running\n%s\n%s", seed, s.listLive()[0].stat.PID, tree, s)
		}
	}
}

func TestSelectRecipientsWritesOnlyDeliveries(t *testing.T) {
	s := newSimulator("sh handler waits\n app handler >a\n tee <a\n sleep")
	request := makeRequest(KindShutdown, ModeDefault, unix.SIGTERM)
	for range 200 {
		s.load(request)
		records, pipes, processes := slices.Clone(s.history.Records), slices.Clone(s.history.pipes), slices.Clone(processStorage[:s.snapshot.Count])
		SelectRecipients(&s.snapshot, &s.history, request, &s.deliveries)
		if !reflect.DeepEqual(records, s.history.Records) || !slices.Equal(pipes, s.history.pipes) || !slices.Equal(processes, processStorage[:s.snapshot.Count]) {
			t.Fatalf("the inputs changed after %s", s)
		}
		s.deliver(request)
	}
}

func TestTrapInstalledAfterSnapshotIsProbed(t *testing.T) {
	s := newSimulator("sh waits exits\n sleep")
	shell, sleep := s.models[0], s.models[1]
	request := makeRequest(KindShutdown, ModeDefault, unix.SIGTERM)
	shell.isHandler, shell.drainTime, sleep.hasExited = true, sys.NoTimeout, true
	s.deliver(request)
	shell.stat.Caught, sleep.hasExited = sys.Forwardable, false
	if s.runShutdown(request, time.Second); s.String() != "sh:TERM sleep:TERM" || s.history.Records[0].role != roleSwallower {
		t.Errorf("got %q and role %d, expected a probe", s, s.history.Records[0].role)
	}
}

func TestSuIsSignaledOnlyAtEscalation(t *testing.T) {
	s := newSimulator("su handler\n app handler hangs setsid")
	s.runShutdown(makeRequest(KindShutdown, ModeDefault, unix.SIGTERM), time.Second)
	if s.deliver(makeRequest(KindEscalate, ModeDefault, unix.SIGTERM)); s.String() != "app:TERM su:TERM" {
		t.Errorf("got %q, expected the application and then su", s)
	}
}
