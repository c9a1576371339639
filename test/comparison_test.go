//go:build slow

package test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
)

var isComparisonEnabled = flag.Bool("compare", false, "run the server cases under each init and print how many pass")

var comparedInits = []string{"tini", "tini -g", "dumb-init", "usher"}

// A caseResult is the outcome of one serverCase under one of comparedInits.
type caseResult struct {
	init, kind, form string
	err              error
}

// TestInitComparison measures, and so fails only if a case cannot be set up.
func TestInitComparison(t *testing.T) {
	if !*isComparisonEnabled {
		t.Skip("requires -compare")
	}
	var lock sync.Mutex
	var results []caseResult
	t.Cleanup(func() { fmt.Print(formatComparison(results)) })

	for _, init := range comparedInits {
		config := runConfig{args: splitArgs(init)[1:]}
		if init != "usher" {
			config.name = requirePrograms(t, splitArgs(init)[0])
		}
		for form, script := range launchScripts {
			measureCases := func(kind string, cases map[string]serverCase, check func(*serverRun) error) {
				t.Run(init+"/"+form+"/"+kind, func(t *testing.T) {
					runCases(t, cases, func(t *testing.T, c serverCase) {
						r := startServer(t, c)
						err := check(r)
						if err != nil {
							t.Logf("%s: %v\n%s%s", t.Name(), err, r.formatProcessTree(), r.getOutput())
						}
						lock.Lock()
						defer lock.Unlock()
						results = append(results, caseResult{init, kind, form, err})
					})
				})
			}
			shutdowns, reloads := listServerCases(script, config)
			measureCases("shutdown", shutdowns, (*serverRun).checkShutdown)
			measureCases("reload", reloads, (*serverRun).checkReload)
		}
	}
}

// formatComparison returns a Markdown table with a column for each init.
func formatComparison(results []caseResult) string {
	var table strings.Builder
	fmt.Fprintf(&table, "| Cases | %s |\n|---|%s\n", strings.Join(comparedInits, " | "), strings.Repeat("---|", len(comparedInits)))
	// addRow counts the results with expectedError among those whose kind and form have prefix.
	addRow := func(label, prefix string, expectedError error) {
		fmt.Fprintf(&table, "| %s |", label)
		for _, init := range comparedInits {
			matchCount, caseCount := 0, 0
			for _, result := range results {
				if result.init == init && strings.HasPrefix(result.kind+", "+result.form, prefix) {
					caseCount++
					if errors.Is(result.err, expectedError) {
						matchCount++
					}
				}
			}
			fmt.Fprintf(&table, " %d/%d |", matchCount, caseCount)
		}
		table.WriteString("\n")
	}
	for _, kind := range []string{"shutdown", "reload"} {
		for _, form := range slices.Sorted(maps.Keys(launchScripts)) {
			addRow("passed: "+kind+", "+form, kind+", "+form, nil)
		}
	}
	addRow("passed: all", "", nil)
	for _, err := range []error{errWorkLost, errNoEffect} {
		addRow("failed: "+err.Error(), "", err)
	}
	return table.String()
}
