// Server is the application in Dockerfile.example. On SIGTERM or SIGINT it finishes the
// requests in flight, and exits.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os/signal"
	"syscall"
	"time"
)

const (
	slowRequestDuration = 3 * time.Second
	drainTimeout        = 10 * time.Second
)

func main() {
	address := flag.String("listen", ":3000", "TCP address to listen on")
	flag.Parse()
	if err := serveHTTP(*address); err != nil {
		log.Fatal(err)
	}
	log.Print("drained")
}

func serveHTTP(address string) error {
	http.HandleFunc("GET /ping", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "pong") })
	http.HandleFunc("GET /slow", func(w http.ResponseWriter, _ *http.Request) {
		log.Print("slow request started")
		time.Sleep(slowRequestDuration)
		_, _ = fmt.Fprintln(w, "done")
	})
	shutdownRequested, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer cancel()

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Print("listening on ", listener.Addr())
	server := &http.Server{ReadHeaderTimeout: 5 * time.Second}
	serveError := make(chan error, 1)
	go func() { serveError <- server.Serve(listener) }()
	select {
	case err := <-serveError:
		return err
	case <-shutdownRequested.Done():
	}

	log.Print("draining")
	drainContext, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	return server.Shutdown(drainContext)
}
