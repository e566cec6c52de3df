package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// Problem is an error or a warning at one place in a file. It never quotes user data.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// String returns "file:line: field: message", with the fix on a line of its own.
func (p Problem) String() string {
	place := p.File
	switch {
	case p.Line > 0 && p.File == "":
		place = fmt.Sprintf("line %d", p.Line)
	case p.Line > 0:
		place = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	parts := slices.DeleteFunc([]string{place, p.Field, p.Message}, func(s string) bool { return s == "" })
	if p.Fix == "" {
		return strings.Join(parts, ": ")
	}
	return strings.Join(parts, ": ") + "\n  " + p.Fix
}

// Problems is all that is wrong with an input, in the order of its lines.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

func problems(file string, faults ...strict.Fault) Problems {
	var ps Problems
	for _, f := range faults {
		// A fault in an anchor is found again at each of its aliases.
		if p := (Problem{file, f.Line, f.Field, f.Message, f.Fix}); !slices.Contains(ps, p) {
			ps = append(ps, p)
		}
		if len(ps) > strict.MaxFaults {
			break
		}
	}
	shown := ps[:min(len(ps), strict.MaxFaults)]
	slices.SortStableFunc(shown, func(a, b Problem) int { return a.Line - b.Line })
	if len(ps) > len(shown) {
		return append(shown, Problem{File: file, Message: fmt.Sprintf("there are more than these %d", len(shown)), Fix: "deal with them to see the rest"})
	}
	return shown
}

// The words by which a warning says that it does not hold with pods on.
const (
	unlessPods          = "unless pods are on"
	noEffectWithoutPods = "has no effect " + unlessPods
)

// WithPodsOn returns those of the warnings that hold in a deployment with pods on.
func WithPodsOn(warnings []Problem) []Problem {
	return slices.DeleteFunc(slices.Clone(warnings), func(p Problem) bool { return strings.Contains(p.Message, unlessPods) })
}
