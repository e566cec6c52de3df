package manifest

import (
	"fmt"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// maxPerNode is beyond any real fee, and keeps the sums of prices far from overflow.
const maxPerNode = 1000 * api.Dollar

func checkPricing(root strict.Field, p *api.Pricing) {
	checkMetadata(root.Key("metadata"), api.KindPricing, &p.Metadata)
	if p.Spec.PerNode > maxPerNode {
		root.Key("spec", "perNode").Refuse(fmt.Sprintf("is over $%s an hour for each machine", maxPerNode), "write dollars an hour: divide a monthly fee by 730")
	}
	list, seen := root.Key("spec", "commitments"), map[string]bool{}
	for i, c := range p.Spec.Commitments {
		at := list.Index(i)
		if seen[c.Name] && c.Name != "" {
			at.Key("name").Refuse(fmt.Sprintf("%q names an earlier commitment too", c.Name), "rename one, or add their amounts together")
		}
		seen[c.Name] = true
		if amount := at.Key("hourlyCommitment"); amount.Set() && c.HourlyCommitment == 0 {
			amount.Refuse("is zero, so it would cover nothing", "write the part of it that this deployment may use, or remove the commitment")
		}
		checkSelecting(at.Key("requirements"), c.Requirements)
	}
}

// checkSelecting checks requirements that select among machines, and so may name their pool, but cannot ask for variety.
func checkSelecting(list strict.Field, requirements []api.Requirement) {
	for i, r := range requirements {
		at := list.Index(i)
		if r.Key != requirement.NodePool && checkMachineKey(at.Key("key"), r.Key) {
			warnOfCustomKey(at.Key("key"), r.Key)
		}
		if r.MinValues != nil {
			at.Key("minValues").Refuse("is only for a pool or a request", "remove it")
			r.MinValues = nil
		}
		if r.Operator == api.NotIn && len(r.Values) == 0 {
			at.Key("values").Refuse("is required with NotIn", "list the values, or remove the requirement")
		}
		checkOperands(at, r)
	}
	warnOfContradictions(list, requirement.Join(requirements))
}
