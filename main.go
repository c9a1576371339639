// Usher is a container init: it starts a command, forwards signals to it, reaps
// zombies, and shuts down every descendant gracefully.
//
// The release build never calls main: it starts in package entry, without the Go
// runtime. Both builds continue in package supervisor.
package main

import "example.com/usher/internal/entry"

func main() { entry.LeaveRuntime() }
