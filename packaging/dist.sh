#!/bin/sh
# Usage: packaging/dist.sh ARCH..., in the repository root.
# Fills dist/ with binaries, packages and checksums. The output is reproducible.
set -eu
. packaging/version.sh
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || echo 1)}"
export SOURCE_DATE_EPOCH LC_ALL=C

GOBIN=$PWD/bin/tools go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.49.1
go mod download
rm -rf dist
mkdir dist
gzip -9n <docs/usher.1 >bin/usher.1.gz

print_module_license() {
	printf '\n\n%s:\n\n' "$2"
	cat "$(go list -m -f '{{.Dir}}' "$1")/LICENSE"
}
{
	cat LICENSE
	print_module_license golang.org/x/sys 'The Go runtime and standard library, and golang.org/x/sys'
	print_module_license github.com/spf13/pflag github.com/spf13/pflag
} >dist/LICENSES.txt

for arch; do
	binary=dist/usher-linux-$arch
	GOARCH=$arch packaging/build.sh "$binary"
	go version -m "$binary" | grep -q -e '-tags=release' || {
		echo "$binary is not the release build" >&2
		exit 1
	}
	[ "$arch" != arm ] || arch=arm7 # nfpm's name for it
	for format in deb rpm apk; do
		ARCH=$arch BINARY=$binary VERSION=$version bin/tools/nfpm package -f packaging/nfpm.yaml -p $format -t dist
	done
done
cd dist
sha256sum -- * >../bin/SHA256SUMS
mv ../bin/SHA256SUMS .
