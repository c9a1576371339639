// Goserver is an HTTP server that logs SIGHUP, drains on SIGTERM and aborts on a second SIGTERM.
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGHUP)
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT"))
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(copyInput)}
	go func() { _ = server.Serve(listener) }()
	log.Print("listening")

	for <-signals == syscall.SIGHUP {
		log.Print("reloaded")
	}
	go func() { log.Fatalf("aborted by a second signal: %v", <-signals) }()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
	log.Print("drained")
}

func copyInput(response http.ResponseWriter, _ *http.Request) {
	input, err := os.ReadFile("input.fifo")
	if err != nil {
		log.Fatal(err)
	}
	_, _ = response.Write(input)
}
