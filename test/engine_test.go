//go:build slow

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/usher/test/testutil"
)

// An engine is a Podman installation with temporary storage. It needs no registry.
type engine struct {
	command []string
}

// podmanConfig requires no systemd, and no higher limits than a sandbox allows.
const podmanConfig = `[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
runtime = "runc"
`

func newEngine(t *testing.T) engine {
	t.Helper()
	requireRoot(t)
	requireBuild(t, releaseBuild)
	directory := files{"containers.conf": podmanConfig}.write(t)
	e := engine{command: []string{
		"env", "CONTAINERS_CONF=" + directory + "/containers.conf", requirePrograms(t, "podman", "runc"),
		"--root", directory + "/root", "--runroot", directory + "/run", "--tmpdir", directory + "/tmp",
	}}
	t.Cleanup(func() {
		_ = e.makeCommand("pod", "rm", "--all", "--force", "--time", "0").Run()
		_ = e.makeCommand("rm", "--all", "--force", "--time", "0").Run()
		_ = syscall.Unmount(directory+"/root/overlay", syscall.MNT_DETACH)
	})
	return e
}

func (e engine) makeCommand(args ...string) *exec.Cmd {
	return exec.Command(e.command[0], slices.Concat(e.command[1:], args)...)
}

// runPodman returns the stdout of a Podman command that must succeed.
func (e engine) runPodman(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(runCommand(t, testutil.FindRepositoryRoot(), slices.Concat(e.command, args)...))
}

// importImage creates an image of BusyBox and /usher, with Dockerfile instructions applied.
func (e engine) importImage(t *testing.T, image string, instructions ...string) {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "image.tar")
	runCommand(t, t.TempDir(), "sh", "-ec", `mkdir -m 1777 tmp; mkdir bin; cp "$0" bin; cp "$1" usher
		for applet in $("$0" --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
		tar -cf "$2" *`, requirePrograms(t, "busybox", "tar"), releaseBuild.getPath("usher"), archive)
	args := []string{"import", "--change", "ENV PATH=/bin"}
	for _, instruction := range instructions {
		args = append(args, "--change", instruction)
	}
	e.runPodman(t, append(args, archive, image)...)
}

func (e engine) buildImage(t *testing.T, image, dockerfile, context string, options ...string) {
	t.Helper()
	e.runPodman(t, slices.Concat(splitArgs("build --network none --pull=false -t "+image), options, []string{"-f", dockerfile, context})...)
}

// makeRunCommand returns "podman run", with no network unless args select one.
func (e engine) makeRunCommand(name string, args ...string) *exec.Cmd {
	if !slices.Contains(args, "--network") && !slices.Contains(args, "--pod") {
		args = append(splitArgs("--network none"), args...)
	}
	return e.makeCommand(append(splitArgs("run --pull never --name "+name), args...)...)
}

// startContainer attaches to a container, whose output and exit status the result has.
func (e engine) startContainer(t *testing.T, name string, args ...string) *initProcess {
	t.Helper()
	cmd := e.makeRunCommand(name, args...)
	var buffers [3]*outputBuffer
	var writeEnds [3]*os.File
	for i := range buffers {
		readEnd, writeEnd, err := os.Pipe()
		requireNoError(t, err)
		defer writeEnd.Close()
		buffers[i], writeEnds[i] = captureOutput(readEnd), writeEnd
	}
	cmd.Stdout, cmd.Stderr = writeEnds[0], writeEnds[1]
	requireNoError(t, cmd.Start())
	container := monitorCommand(t, cmd)
	container.stdout, container.stderr, container.events = buffers[0], buffers[1], buffers[2]
	return container
}

// stopContainer sends the image's STOPSIGNAL and waits. Its timeout exceeds the default grace period.
func (e engine) stopContainer(t *testing.T, name string) {
	t.Helper()
	e.runPodman(t, "stop", "--time", "60", name)
}
