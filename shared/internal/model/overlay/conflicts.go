package overlay

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Check finds the overlays that conflict: two of equal weight that price one offering, or set one resource of a type.
type Check struct {
	// clashes says, for an earlier and a later overlay, what both set.
	clashes map[[2]*Overlay]string
}

// Compare takes in the overlays that match one type in one pool, and the labels of the type's offerings.
func (c *Check) Compare(matching List, pool, instanceType string, offerings []requirement.Labels) {
	for i, earlier := range matching {
		for _, later := range matching[i+1:] {
			pair := [2]*Overlay{earlier, later}
			if earlier.weight() != later.weight() || c.clashes[pair] != "" {
				continue
			}
			if what := bothSet(earlier, later, offerings); what != "" {
				if c.clashes == nil {
					c.clashes = map[[2]*Overlay]string{}
				}
				c.clashes[pair] = fmt.Sprintf("%s of %s in pool %q", what, instanceType, pool)
			}
		}
	}
}

// bothSet names something that two overlays for a type both set, or returns "".
func bothSet(x, y *Overlay, offerings []requirement.Labels) string {
	inX, inY := x.selects.OfOffering.Matches, y.selects.OfOffering.Matches
	if x.setsPrice() && y.setsPrice() && slices.ContainsFunc(offerings, func(l requirement.Labels) bool { return inX(l) && inY(l) }) {
		return "the price"
	}
	for _, name := range slices.Sorted(maps.Keys(x.spec.Capacity)) {
		if _, both := y.spec.Capacity[name]; both && slices.ContainsFunc(offerings, inX) && slices.ContainsFunc(offerings, inY) {
			return name
		}
	}
	return ""
}

// Conflicts says, by name, why each overlay that is dropped is so. It is the later of two, and it is dropped everywhere,
// so it conflicts with none that comes after it.
func (c *Check) Conflicts(all List) map[string]string {
	dropped := map[string]string{}
	for i, later := range all {
		for _, earlier := range all[:i] {
			if what := c.clashes[[2]*Overlay{earlier, later}]; what != "" && dropped[earlier.Name] == "" {
				dropped[later.Name] = fmt.Sprintf("overlay %q has the same weight, and also sets %s, so this one has no effect: "+
					"give one of them a higher weight, or narrow their requirements", earlier.Name, what)
				break
			}
		}
	}
	return dropped
}
