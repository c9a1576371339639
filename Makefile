PREFIX ?= /usr/local
OUT    ?= bin/usher
ARCHES ?= amd64 arm64 arm riscv64 ppc64le s390x
ROUNDS ?= 10000

.PHONY: build install dist bench soak arches clean

build:
	packaging/build.sh '$(OUT)'

install: build
	install -D -m 755 '$(OUT)' '$(DESTDIR)$(PREFIX)/bin/usher'
	install -D -m 644 docs/usher.1 '$(DESTDIR)$(PREFIX)/share/man/man1/usher.1'

dist:
	packaging/dist.sh $(ARCHES)

bench:
	go run ./test/bench $(BENCH_FLAGS)

soak:
	go test ./test -count 1 -timeout 0 -run '^TestSoak$$' -soak.rounds $(ROUNDS) $(SOAK_FLAGS)

arches:
	@echo $(ARCHES)

clean:
	rm -rf bin dist
