#!/bin/sh
# Usage: packaging/build.sh OUTPUT, in the repository root.
# Makes the release build for $GOARCH. It does not need make, which a builder image may lack.
# EXTRA_LDFLAGS=-s=false keeps the symbols, for a profiler.
set -eu
. packaging/version.sh
export CGO_ENABLED=0 GOOS=linux GOARM=7
output=$1
internal=example.com/usher/internal

# build_usher takes build tags and linker flags.
build_usher() {
	go build -trimpath -buildvcs=false -buildmode=exe -tags "$1" -o "$output" -ldflags "$2 -s -w -funcalign=8 -buildid=
		-X $internal/cli.version=$version -X $internal/cli.commit=$commit ${EXTRA_LDFLAGS:-}" .
}

# run_tool runs a command in packaging/ on the build host, also in a cross build.
run_tool() {
	GOOS=$(go env GOHOSTOS) GOARCH=$(go env GOHOSTARCH) go run -trimpath -buildvcs=false "$@"
}

# The build constraint of allocator.go names the Go release whose internals are verified.
release_files=$(go list -tags release -f '{{.GoFiles}}' ./internal/entry)
case $release_files in
*allocator.go*)
	run_tool ./packaging/check "$(go env GOARCH)" -tags release
	# With -E, execution starts in usher's entry stub instead of the runtime.
	build_usher release "-E $internal/entry.entry -checklinkname=0"
	run_tool ./packaging/trim "$output"
	;;
*)
	echo "warning: internal/entry/allocator.go is not verified for $(go env GOVERSION);" \
		"making the default build, which is larger and starts more slowly" >&2
	build_usher '' ''
	;;
esac
