package main

import (
	"fmt"
	"slices"
	"strings"
)

// callSite is the last position in usher's own source on the path to a symbol, and the path from there.
type callSite struct {
	position position
	path     string
}

type checker struct {
	symbols    symbolTable
	visited    map[string]bool
	violations []string
}

// findViolations checks everything that is reachable from root, and the package
// initializers, which the release build does not run. If the listing's format
// changes, the missing path from root to expectedCallee fails the check.
func findViolations(symbols symbolTable, root, expectedCallee string) []string {
	c := checker{symbols: symbols, visited: map[string]bool{}}
	if symbols[root] != nil {
		c.visitSymbol(root, callSite{})
	}
	if !c.visited[expectedCallee] {
		return []string{"cannot parse the compiler's listing: no path from " + root + " to " + expectedCallee}
	}
	c.checkInitializers()
	slices.Sort(c.violations)
	return slices.Compact(c.violations)
}

func (c *checker) visitSymbol(name string, site callSite) {
	if c.visited[name] {
		return
	}
	c.visited[name] = true
	current := c.symbols[name]
	getSite := func(source position) callSite {
		if isOwn(name) && source != "" {
			return callSite{source, shortenName(name)}
		}
		return callSite{site.position, site.path + " > " + shortenName(name)}
	}
	if !callbackFunctions.MatchString(name) {
		for _, source := range current.indirectCalls {
			c.addViolation(getSite(source), "calls a function value or an interface method")
		}
	}
	for _, reference := range current.references {
		c.checkReference(name, reference.target, getSite(reference.position))
	}
}

func (c *checker) checkReference(source, name string, site callSite) {
	switch target := c.symbols[name]; {
	case trustedFunctions.MatchString(name) || allowedData.MatchString(name):
	case target == nil:
		c.addViolation(site, "uses "+name+", which is not in the allowlist")
	case isStartupOnly(name, target):
		if !strings.HasPrefix(source, entryPackage+".") {
			c.addViolation(site, "uses "+shortenName(name)+", which is valid only at start-up")
		}
	case isOwn(name) || target.kind == kindFunction || target.kind == kindConstant:
		c.visitSymbol(name, site)
	default:
		c.addViolation(site, "uses the variable "+name+", which is not in the allowlist")
	}
}

// checkInitializers reads each package's inittask, which lists its initializers.
func (c *checker) checkInitializers() {
	for name, task := range c.symbols {
		if !isOwn(name) || !strings.HasSuffix(name, "..inittask") {
			continue
		}
		for _, reference := range task.references {
			if function := c.symbols[reference.target]; !isStartupOnly(reference.target, function) {
				c.addViolation(callSite{function.position, shortenName(reference.target)}, "is a package initializer, which does not run")
			}
		}
	}
}

func (c *checker) addViolation(site callSite, problem string) {
	c.violations = append(c.violations, fmt.Sprintf("%s: %s %s", site.position, site.path, problem))
}

func isOwn(name string) bool { return strings.HasPrefix(name, modulePrefix) }

func isStartupOnly(name string, definition *symbol) bool {
	return strings.HasPrefix(name, cliPackage+".") || startupFiles.MatchString(definition.position.getFile())
}

func shortenName(name string) string {
	return strings.NewReplacer(modulePrefix+"internal/", "", modulePrefix, "").Replace(name)
}
