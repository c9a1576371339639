name: usher
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The usher authors
license: MIT AND BSD-3-Clause
description: |-
  container init that shuts down every process gracefully
  It starts a command, forwards signals to its process group, reaps zombies,
  waits for every descendant, and sends SIGKILL after a grace period.
rpm:
  buildhost: localhost
contents:
  - src: ${BINARY}
    dst: /usr/bin/usher
    expand: true
    file_info: {mode: 0755}
  - src: bin/usher.1.gz
    dst: /usr/share/man/man1/usher.1.gz
    file_info: {mode: 0644}
  - src: dist/LICENSES.txt
    dst: /usr/share/doc/usher/copyright
    file_info: {mode: 0644}
