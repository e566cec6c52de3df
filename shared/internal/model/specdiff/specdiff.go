// Package specdiff compares revisions of a class or pool, and says what each change does to machines.
package specdiff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Effect is what a change means for the machines launched before it.
type Effect int

// The effects, from least to most.
const (
	// NoEffect changes cause no drift by themselves. What they resolve to or allow still can.
	NoEffect Effect = iota
	// InPlace changes are applied to running machines.
	InPlace
	// Replaces changes reach only new machines, so the old ones have drifted.
	Replaces
)

func (e Effect) String() string { return [...]string{"no effect", "in place", "replaces"}[e] }

// Unset stands for an absent value in a Change.
const Unset = "(unset)"

// Change is one field whose value differs. For user data, Old and New are empty.
type Change struct {
	Field, Old, New string
	Effect          Effect
}

func (c Change) String() string {
	if c.Old == "" && c.New == "" {
		return c.Field + " changed"
	}
	return fmt.Sprintf("%s: %s -> %s", c.Field, c.Old, c.New)
}

// Class returns the changes between two revisions of a class, sorted by field.
func Class(before, after *api.NodeClassSpec) []Change {
	return compare(classForm(before), classForm(after))
}

// Pool returns the changes between two revisions of a pool, sorted by field.
func Pool(before, after *api.NodePoolSpec) []Change {
	return compare(poolForm(before), poolForm(after))
}

func compare(before, after form) []Change {
	var changes []Change
	add := func(field string, r rule) {
		if before[field].meaning() == after[field].meaning() {
			return
		}
		c := Change{Field: field, Effect: r.effect}
		if !r.secret {
			c.Old, c.New = cmp.Or(before[field].value, Unset), cmp.Or(after[field].value, Unset)
		}
		changes = append(changes, c)
	}
	for field, l := range before {
		add(field, l.rule)
	}
	for field, l := range after {
		if _, compared := before[field]; !compared {
			add(field, l.rule)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Field, b.Field) })
	return changes
}
