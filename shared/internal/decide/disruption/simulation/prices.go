package simulation

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// priceOf looks a machine's price up once.
func (s *Simulator) priceOf(c *state.NodeClaim) provisioning.MachinePrice {
	today, known := s.prices[c.ID]
	if !known {
		today = s.appraiser.PriceOf(c)
		s.prices[c.ID] = today
	}
	return today
}

// Price implements disruption.Cluster.
func (s *Simulator) Price(c *state.NodeClaim) api.Price { return api.Price(s.priceOf(c).Price()) }

// usesOf returns what the active ones of some machines take from commitments.
func (s *Simulator) usesOf(ids ...string) (uses []commitment.Use) {
	for _, id := range ids {
		if c := s.claims[id]; c != nil && c.Active() && s.priceOf(c).Use.Eligible != 0 {
			uses = append(uses, s.priceOf(c).Use)
		}
	}
	return uses
}

// Covered returns how much less commitments would cover, were a trial's machines to go with no replacement.
func (s *Simulator) Covered(t *Trial) api.Price {
	coverage := s.Scheduler().Coverage()
	return api.Price(coverage.Covered() - coverage.Without(t.uses...).Covered())
}

// price works out what a trial's plan would cost.
func (s *Simulator) price(t *Trial) {
	before := s.Scheduler().Coverage()
	after := before.Without(t.uses...)
	for i, o := range t.Offerings {
		after.Add(o.Use(), t.Demands[i].Count-1)
		t.Dearest = append(t.Dearest, o.Net(after, 1))
		after.Add(o.Use(), 1)
	}
	t.Uncovered = api.Price(before.Covered() - after.Covered())
	t.After = max(api.Price(t.HourlyPrice())+t.Uncovered, 0)
}

// PriceAfter returns a move's After, given the replacements that EC2 launched. It takes the other moves that
// can still be undone as undone, so that none claims a saving which depends on another.
func (s *Simulator) PriceAfter(m *state.Move, replacements []*state.NodeClaim) (total api.Price) {
	before := s.appraiser.Coverage()
	for _, c := range s.Claims {
		if c.Joining() && slices.ContainsFunc(s.Moves, func(other *state.Move) bool { return other.ID == c.Move && other.Stage != state.Draining }) {
			before = before.Without(s.usesOf(c.ID)...)
		}
	}
	after := before.Without(s.usesOf(m.Claims...)...)
	for _, c := range replacements {
		total += s.Price(c)
		after.Add(s.priceOf(c).Use, 1)
	}
	return max(total+api.Price(before.Covered()-after.Covered()), 0)
}
