package provisioning

import (
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// MaxStandbyChanges is how many standby machines one decision adopts or ends, which leaves room in its transaction.
const MaxStandbyChanges = 20

// NextStandby is Next for the standby machines that a pool lacks. They are spread over its zones.
func (p *Planner) NextStandby(tx *state.Txn, pool *state.Pool, history History) (*state.Launch, state.Reason) {
	d := standbyDemand(pool, tx.StandbyMissing(pool))
	if d.Count <= 0 {
		return nil, state.Reason{}
	}
	d.History = history
	zones := map[string]int{}
	for _, c := range tx.Standbys(pool.Name) {
		if c.Active() {
			zones[c.Zone()]++
		}
	}
	l, why := p.nextInEmptiestZone(tx, pool, d, zones)
	if l != nil {
		l.ClaimTemplate.StandbyNeed = d.Need
		l.ClaimTemplate.StandbyFor = tx.Class(pool.ClassName()).Runners.Pools[pool.Name]
	}
	return l, why
}

func standbyDemand(pool *state.Pool, count int) Demand {
	d := Demand{Pool: pool.Name, Owner: state.OwnedByStandby, Count: count, Allocations: []state.Allocation{{Count: count}}}
	if pool.Spec.Standby != nil {
		d.Need = resources.Of(pool.Spec.Standby.Resources)
	}
	return d
}

// StandbyPrice returns the list price of all of a pool's standby machines, each at the cheapest
// offering of its zone, whatever the pool's limits and schedule say now.
func (p *Planner) StandbyPrice(tx *state.Txn, pool *state.Pool) (api.Price, state.Reason) {
	return inFirstPool(p, tx, standbyDemand(pool, 1), func(s *search) (api.Price, state.Reason) {
		options, why := s.options()
		if why.Code != "" {
			return 0, why
		}
		cheapest := map[string]offering{}
		for _, o := range s.tiers(s.withoutExotic(options))[0] {
			for _, f := range o.offerings {
				if best, found := cheapest[f.subnet.Zone]; !found || f.Rank < best.Rank {
					cheapest[f.subnet.Zone] = f
				}
			}
		}
		zones, total := slices.Sorted(maps.Keys(cheapest)), price.List(0)
		for i := range pool.Spec.Standby.Count {
			total += cheapest[zones[i%len(zones)]].List
		}
		return api.Price(total), why
	})
}

// Adoption is a standby machine, and who should get it.
type Adoption struct {
	Claim *state.NodeClaim
	By    state.Adopter
}

// Adoptions returns the standby machines that requests with one BatchKey should take, instead of launching.
func (c *LaunchSequence) Adoptions(p *Planner, tx *state.Txn, requests []*state.Request) (adoptions []Adoption) {
	d := demandOf(requests)
	d.HeadOf = c.HeadOf
	if work := requests[0].UnplannedWorkloads(); len(work) > 0 {
		d = d.replicaOf(work[0])
		return packInto(p.adoptable(tx, d), requests[0], work)
	}
	standbys := p.adoptable(tx, d)
	for _, r := range requests {
		for range min(r.Unplanned(), len(standbys)-len(adoptions)) {
			adoptions = append(adoptions, Adoption{standbys[len(adoptions)], state.Adopter{Kind: state.OwnedByRequest, Request: r}})
		}
	}
	return adoptions
}

// packInto fills each standby in turn with the replicas that still fit.
func packInto(standbys []*state.NodeClaim, r *state.Request, work []api.Workload) (adoptions []Adoption) {
	for _, c := range standbys {
		room, extendedRoom, share := c.Allocatable, c.Extended, map[string]int{}
		for i, w := range work {
			extended := resources.ExtendedOf(w.Resources)
			fit, _ := room.Holds(sizeOf(w))
			if n := min(fit, extendedRoom.Holds(extended), w.Count); n > 0 {
				share[w.Name] = n
				room, extendedRoom = room.Minus(sizeOf(w).Times(n)), extendedRoom.Minus(extended.Times(n))
				work[i].Count -= n
			}
		}
		if len(share) > 0 {
			adoptions = append(adoptions, Adoption{c, state.Adopter{Kind: state.OwnedByRequest, Request: r, Workloads: share}})
		}
	}
	return adoptions
}

// adoptable returns the standby machines that a demand may take instead of launching, oldest first, from the first pool
// that has any. It ignores the demand's Count. The caller gives those that it takes to Txn.Adopt.
func (p *Planner) adoptable(tx *state.Txn, d Demand) []*state.NodeClaim {
	names := []string{d.Pool}
	if d.Pool == "" {
		names = tx.OpenPoolsWithStandby()
	}
	for _, name := range names {
		pool := tx.Pool(name)
		if pool == nil || d.Pool == "" && !pool.Listing().Open || pool.FromCluster() && d.Owner == state.OwnedByRequest {
			continue
		}
		standbys := tx.AdoptableStandbys(pool)
		if len(standbys) == 0 {
			continue
		}
		s := p.search(tx, pool, d)
		if standbys = s.suitable(standbys); len(standbys) > 0 && !s.behindOthers() && !s.heavierPoolServes() {
			return standbys[:min(len(standbys), MaxStandbyChanges)]
		}
	}
	return nil
}

// heavierPoolServes reports whether the demand would be launched in a pool of a higher weight, which a standby does not override.
func (s *search) heavierPoolServes() bool {
	weight := s.pool.Listing().Weight
	if s.demand.Pool != "" || s.tx.PoolRecord(s.tx.OpenPools()[0]).Listing().Weight <= weight {
		return false
	}
	l, _ := s.Next(s.tx, s.demand)
	return l != nil && s.tx.Pool(l.ClaimTemplate.Pool).Listing().Weight > weight
}

// suitable returns those of the pool's standby machines that are what the demand asks for.
func (s *search) suitable(standbys []*state.NodeClaim) []*state.NodeClaim {
	d := s.demand
	merged := tags.For(s.deployment, s.class.Name, s.pool.Name, s.class.Spec.Tags, d.Tags)
	if len(standbys) == 0 || d.AllOrNothing || len(merged)+1 > tags.Max {
		return nil
	}
	options, _ := s.options()
	if d.Pool == "" {
		options = s.withoutExotic(options) // a request that names neither a pool nor a GPU does not get one
	}
	return slices.DeleteFunc(slices.Clone(standbys), func(c *state.NodeClaim) bool {
		_, unmet := requirement.Join(d.Requirements).Unmet(c.Labels)
		return unmet || !s.suitsRunner(c) || d.MaxList != nil && c.ListPrice() > *d.MaxList || c.Size[resources.EFA] < d.Need[resources.EFA] ||
			!c.Extended.Covers(d.Extended) || !slices.ContainsFunc(options, func(o option) bool { return o.Name == c.Labels[requirement.InstanceType] })
	})
}

// inTheWay names the standby machines whose room under a limit would let more of the demand's machines, of a size, launch.
func (s *search) inTheWay(l state.Limit, size resources.Vector) *state.Preemption {
	if s.demand.Owner == state.OwnedByStandby || l.IsSpent() || s.behindOthers() || s.awaitsStandby() {
		return nil
	}
	var candidates []*state.NodeClaim
	room := l.Room.Minus(s.demand.ReservedHeadroom)
	for _, u := range l.Usages {
		for _, c := range s.tx.Standbys(u.Pool) {
			if c.Active() {
				candidates = append(candidates, c)
			} else {
				room = release(room, c.Size)
			}
		}
	}
	var ended []*state.NodeClaim
	useful := 0 // how many of them lead up to the last machine gained
	for _, c := range state.ByUsefulness(candidates) {
		before, scarce := room.Holds(size)
		if before >= s.demand.Count {
			break
		}
		if c.Size[scarce] == 0 {
			continue
		}
		ended, room = append(ended, c), release(room, c.Size)
		if fit, _ := room.Holds(size); fit > before && fit >= s.minBatch() {
			useful = len(ended)
		}
	}
	if useful == 0 {
		return nil
	}
	return &state.Preemption{Standbys: ended[:min(useful, MaxStandbyChanges)]}
}

// release adds a machine's size back to the room that counts it.
func release(room, size resources.Vector) resources.Vector {
	return room.Min(resources.Limits(nil).Minus(size)).Plus(size)
}

// awaitsStandby reports whether a standby that the demand can adopt is still booting. That is sooner than a new machine.
func (s *search) awaitsStandby() bool {
	booting := slices.DeleteFunc(s.tx.Standbys(s.pool.Name), func(c *state.NodeClaim) bool { return !c.Active() || c.IsReady() })
	return len(s.suitable(booting)) > 0
}
