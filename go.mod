module example.com/usher

go 1.27.0

require (
	github.com/creack/pty v1.1.25
	github.com/spf13/pflag v1.1.0
	golang.org/x/sys v0.51.0
)
