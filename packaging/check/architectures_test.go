//go:build slow

package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestFixtureViolationsOnEveryArchitecture(t *testing.T) {
	architectures, err := exec.Command("make", "-s", "-C", "../..", "arches").Output()
	if err != nil {
		t.Skip("cannot list the architectures with make: ", err)
	}
	for goarch := range strings.FieldsSeq(string(architectures)) {
		t.Run(goarch, func(t *testing.T) { assertFixtureViolations(t, goarch) })
	}
}
