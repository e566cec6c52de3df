package state

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Limit is one set of limits that a pool's launches are held to: its own, or a quota's.
type Limit struct {
	// Queue names the pending queue of those that wait for it.
	Queue string
	// Quota is nil for the pool's own.
	Quota *Quota
	Spec  api.Resources
	// Usages is that of each pool that it counts. Room is what it leaves, counting launches in flight.
	Usages []*Usage
	Room   resources.Vector
}

// LimitsOn returns a pool's own limits, and then those of its quotas.
func (s *Snapshot) LimitsOn(p *Pool) []Limit {
	limits := []Limit{{Queue: p.Name, Spec: p.Spec.Limits, Usages: []*Usage{s.UsageOf(p.Name)}}}
	for _, q := range s.QuotasOver(p.Name) {
		limits = append(limits, Limit{Queue: q.Queue(), Quota: q, Spec: q.Spec.Limits, Usages: s.UsagesUnder(q)})
	}
	for i := range limits {
		l := &limits[i]
		l.Room = resources.Limits(l.Spec)
		for _, u := range l.Usages {
			l.Room = l.Room.Minus(u.Committed())
		}
		if l.IsSpent() {
			l.Room[resources.Nodes] = 0
		}
	}
	return limits
}

// IsSpent reports whether the limit is a quota's whose monthlySpend is used up.
func (l Limit) IsSpent() bool { return l.Quota != nil && l.Quota.IsSpent() }

// Headroom is what a pool's limits and quotas leave, counting launches in flight. Every launch is held to this alone.
func (s *Snapshot) Headroom(p *Pool) resources.Vector {
	room := resources.Limits(nil)
	for _, l := range s.LimitsOn(p) {
		room = room.Min(l.Room)
	}
	return room
}
