package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const (
	fixturePackage = modulePrefix + "packaging/check/testdata/fixture"
	fixtureFile    = "testdata/fixture/fixture.go"
)

func TestFixtureViolations(t *testing.T) { assertFixtureViolations(t, runtime.GOARCH) }

func assertFixtureViolations(t *testing.T, goarch string) {
	source, err := os.ReadFile(fixtureFile)
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := compileSymbols(fixturePackage, goarch, nil)
	if err != nil {
		t.Fatal(err)
	}
	violations := findViolations(symbols, fixturePackage+".Root", fixturePackage+".Leaf")
	unexpected := slices.Clone(violations)
	trailingComment := regexp.MustCompile(`\S +// (.*)`)
	for index, line := range strings.Split(string(source), "\n") {
		match := trailingComment.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		prefix := fmt.Sprintf("packaging/check/%s:%d: ", fixtureFile, index+1)
		if expected := regexp.MustCompile("^" + prefix + ".*" + match[1]); !slices.ContainsFunc(violations, expected.MatchString) {
			t.Errorf("no violation matches %q", expected)
		}
		unexpected = slices.DeleteFunc(unexpected, func(violation string) bool { return strings.HasPrefix(violation, prefix) })
	}
	for _, violation := range unexpected {
		t.Errorf("unexpected violation: %s", violation)
	}
}

func TestUnparsedListingFails(t *testing.T) {
	if violations := findViolations(parseListing("an unknown format\n"), "root", "callee"); len(violations) == 0 {
		t.Error("no violation, expected one that says that the listing cannot be parsed")
	}
}
