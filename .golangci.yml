version: "2"
run:
  build-tags: [slow]
linters:
  default: standard
  enable: [copyloopvar, depguard, gocritic, intrange, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        # An early warning in the editor. packaging/check examines the compiled code.
        runtime-free:
          list-mode: strict
          files:
            - "**/forward/*.go"
            - "**/reaper/*.go"
            - "**/internal/**/*.go"
            - "!**/internal/cli/*.go"
            - "!**/internal/entry/*.go"
            - "!$test"
          allow:
            - cmp$
            - encoding/binary$
            - math$
            - math/bits$
            - runtime$
            - slices$
            - sort$
            - strconv$
            - strings$
            - time$
            - unicode/utf8$
            - unsafe$
            - golang.org/x/sys/unix$
            - example.com/usher/
          deny:
            - pkg: example.com/usher/internal/cli
              desc: it allocates, so only internal/entry may call it, at start-up
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
