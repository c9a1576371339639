//go:build race || msan || asan

package entry

// This type error fails the build with the reason.
const _ int = "usher does not support -race, -msan or -asan: their instrumentation requires the Go runtime, and usher runs without it"
