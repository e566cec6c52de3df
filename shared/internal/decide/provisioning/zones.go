package provisioning

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// NextStatic is Next for the machines that a static pool lacks, counting those in a move as gone. It launches in the emptiest zone that can take them.
func (p *Planner) NextStatic(tx *state.Txn, pool *state.Pool, history History) (*state.Launch, state.Reason) {
	u := tx.UsageOf(pool.Name)
	missing := pool.Replicas() - u.Staying()
	if missing <= 0 || len(u.InFlight) > 0 {
		return nil, state.Reason{}
	}
	d := Demand{Pool: pool.Name, Owner: state.OwnedByStaticPool, Count: missing, Allocations: []state.Allocation{{Count: missing}}, History: history}
	appraiser := p.Appraiser(tx)
	for _, m := range u.Static.Moves {
		if m.OnDemandType != "" {
			d.Replaces = append(d.Replaces, appraiser.useOf(pool.Name, m.OnDemandType, m.Zone))
		}
	}
	return p.nextInEmptiestZone(tx, pool, d, u.Static.StayingZones())
}

// nextInEmptiestZone is Next for a demand that is spread over zones, which have some machines already.
func (p *Planner) nextInEmptiestZone(tx *state.Txn, pool *state.Pool, d Demand, have map[string]int) (*state.Launch, state.Reason) {
	// The zones' own calls cannot meet a minValues on the zone, so it is checked for all of them together.
	if slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r api.Requirement) bool { return r.MinValues != nil }) {
		if _, why := p.Next(tx, d); why.Code == MinValuesNotMet {
			return nil, why
		}
	}
	var zones []string
	if class := tx.Class(pool.ClassName()); class != nil {
		for _, subnet := range class.Status.Subnets {
			zones = append(zones, subnet.Zone)
		}
	}
	emptier := func(x, y string) int { return cmp.Or(cmp.Compare(have[x], have[y]), strings.Compare(x, y)) }
	slices.SortFunc(zones, emptier)
	for zones = slices.Compact(zones); len(zones) > 0; zones = zones[1:] {
		inZone := d.with(requirement.Zone, zones[0])
		inZone.Count, inZone.zonePinned = evenShare(zones, have, d.Count), true
		if l, why := p.Next(tx, inZone); why.Code == "" {
			return l, why
		}
	}
	return p.Next(tx, d)
}

// evenShare is how many of count machines go to zones[0] if each goes to the emptiest zone.
func evenShare(zones []string, have map[string]int, count int) int {
	levels := make([]int, len(zones))
	for i, zone := range zones {
		levels[i] = have[zone]
	}
	for range count {
		levels[slices.Index(levels, slices.Min(levels))]++
	}
	return levels[0] - have[zones[0]]
}
