// Parent runs a child and reports its own signals on descriptor 3:
//
//	parent handle|listen|forward|default COMMAND...
//
// With listen it also has a TCP listener, with forward it forwards SIGTERM and
// SIGINT, and with default it installs no handler. The scripts here do the same.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// This reserves the main thread, so that the child is missing from its children file in /proc.
func init() { runtime.LockOSThread() }

func main() {
	mode, events := os.Args[1], os.NewFile(3, "events")
	signals := make(chan os.Signal, 8)
	if mode != "default" {
		signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGUSR1, syscall.SIGTERM)
	}
	if mode == "listen" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			log.Fatal(err)
		}
		defer listener.Close()
	}
	child := exec.Command(os.Args[2], os.Args[3:]...)
	child.Stdout, child.ExtraFiles = os.Stdout, []*os.File{events}
	results := make(chan error)
	go func() {
		results <- child.Start()
		results <- child.Wait()
	}()
	if err := <-results; err != nil {
		log.Panic(err)
	}
	fmt.Fprintln(events, "launcher ready")
	for {
		select {
		case received := <-signals:
			fmt.Fprintf(events, "launcher received %d\n", received)
			if mode == "forward" && (received == syscall.SIGTERM || received == syscall.SIGINT) {
				_ = child.Process.Signal(received)
			}
		case <-results:
			return
		}
	}
}
