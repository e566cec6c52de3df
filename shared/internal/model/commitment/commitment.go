// Package commitment works out how much of some on-demand use is covered by Savings Plans and Reserved Instances.
//
// It follows AWS's order: the narrowest commitment applies first, and takes the use with the deepest discount first.
// A machine that straddles the end of a commitment is covered in part.
package commitment

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Max is how many commitments a Set can hold.
const Max = 64

// Set is some of a Coverage's commitments. Its lowest bit is the one that applies first.
type Set uint64

// All holds every commitment.
const All = ^Set(0)

// Use is what one on-demand machine would take from commitments. The zero Use takes nothing.
type Use struct {
	// Eligible holds the commitments whose requirements the machine meets.
	Eligible Set
	List     price.List
	// License is covered too, at no discount.
	License int64
}

// Amount is what the machine costs less once it is wholly covered.
func (u Use) Amount() int64 { return int64(u.List) + u.License }

type commitment struct {
	api.Commitment
	selects requirement.Split
	// rate is the share of a list price that covering it takes.
	rate float64
}

// draw is what covering a use takes from the commitment. The conversion keeps a processor from fusing the two operations.
func (c *commitment) draw(u Use) float64 { return float64(float64(u.List)*c.rate) + float64(u.License) }

// narrowKeys marks, in AWS's order, a zonal Reserved Instance, a regional one of one size, and what covers a family.
var narrowKeys = []string{requirement.Zone, requirement.ZoneID, requirement.InstanceType, requirement.Family}

// breadth is lowest for the commitments that apply first.
func breadth(c api.Commitment) int {
	for i, key := range narrowKeys {
		if slices.ContainsFunc(requirement.Join(c.Requirements), func(r api.Requirement) bool { return r.Key == key && r.Operator == api.In }) {
			return i
		}
	}
	if len(c.Requirements) > 0 {
		return len(narrowKeys)
	}
	return len(narrowKeys) + 1
}

func inOrder(specs []api.Commitment) (all []commitment) {
	for _, spec := range specs {
		all = append(all, commitment{spec, requirement.Join(spec.Requirements).Split(), 1 - spec.Discount.Fraction()})
	}
	slices.SortStableFunc(all, func(x, y commitment) int {
		// A Reserved Instance for a family also names the platform and the tenancy, and comes before a plan for that family.
		return cmp.Or(breadth(x.Commitment)-breadth(y.Commitment), len(y.Requirements)-len(x.Requirements), cmp.Compare(x.rate, y.rate))
	})
	return all
}
