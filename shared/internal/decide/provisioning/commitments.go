package provisioning

import (
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// CommitmentWorth is what it is worth to leave an amount of a commitment for other work: about what that work would cost on spot.
// A covered machine costs nothing today, so without this any size would be as good as another.
func CommitmentWorth(amount int64) int64 { return amount / 3 }

// Fills returns how many more machines of the offering a packer should put under a commitment: those that it would wholly
// cover, but none so small that their disks and fees cost more than the spot capacity that they would stand in for.
func (p *Prices) Fills(coverage *commitment.Coverage, one commitment.Set) int {
	use := p.Use()
	if use.Eligible&one == 0 || int64(p.Price)-use.Amount() > CommitmentWorth(use.Amount()) {
		return 0
	}
	return coverage.Fills(one, use)
}

// Turn is a pool's turn to launch.
type Turn struct {
	Pool string
	// PrepaidOnly allows only reservations, and machines that a commitment wholly covers.
	PrepaidOnly bool
}

// Turns takes pools in their order. If there are commitments, pools of equal weight each get a turn to fill them before any gets more.
func Turns(tx *state.Txn, pools []string) (turns []Turn) {
	for len(pools) > 0 {
		peers := 1
		for peers < len(pools) && len(tx.Pricing().Spec.Commitments) > 0 && tx.WeightOf(pools[peers]) == tx.WeightOf(pools[0]) {
			peers++
		}
		for _, prepaidOnly := range []bool{true, false} {
			for _, pool := range pools[:peers] {
				if peers > 1 || !prepaidOnly {
					turns = append(turns, Turn{pool, prepaidOnly})
				}
			}
		}
		pools = pools[peers:]
	}
	return turns
}

// tier is offerings of one capacity type, in order, and the most machines that one call should ask of them.
type tier struct {
	options []option
	most    int
}

// withCommitted puts the on-demand offerings that commitments make the cheapest after the reservations, and before the rest.
func (s *search) withCommitted(byCapacity [][]option, all []option) (tiers []tier) {
	for len(byCapacity) > 0 && byCapacity[0][0].offerings[0].capacity == compute.Reserved {
		tiers, byCapacity = append(tiers, tier{byCapacity[0], s.demand.Count}), byCapacity[1:]
	}
	if len(byCapacity) > 0 && len(s.coverage().WithRoom()) > 0 {
		tiers = append(tiers, s.committedTiers(all, byCapacity[0][0].offerings[0].Price)...)
	}
	for _, options := range byCapacity {
		if !s.prepaidOnly {
			tiers = append(tiers, tier{options, s.demand.Count})
		}
	}
	return tiers
}

// committedTiers returns a tier for each commitment that wholly covers some offering, and then one for the machine that would use
// up what they leave. Each holds only offerings whose machines then cost less than they would otherwise.
func (s *search) committedTiers(options []option, otherwise price.Effective) (tiers []tier) {
	coverage := s.coverage()
	pays := func(f offering, n int) bool {
		return coverage.Gain(f.Use(), n) > 0 && f.Net(coverage, n) < otherwise*price.Effective(n)
	}
	for _, one := range coverage.WithRoom() {
		covered := narrow(options, func(_ *instancetype.Type, f offering) bool {
			return coverage.Fills(one, f.Use()) >= s.minBatch() && pays(f, 1)
		})
		if len(covered) == 0 {
			continue
		}
		rerank(covered, func(f offering) int64 { return f.Coverable.Rank })
		most := max(min(coverage.Fills(one, covered[0].offerings[0].Use()), s.demand.Count), 1)
		if paying := narrow(covered, func(_ *instancetype.Type, f offering) bool { return pays(f, most) }); len(paying) > 0 {
			tiers = append(tiers, tier{paying, most})
		}
	}
	if s.prepaidOnly {
		return tiers
	}
	rest := narrow(options, func(_ *instancetype.Type, f offering) bool { return pays(f, s.minBatch()) })
	if len(rest) == 0 {
		return tiers
	}
	rerank(rest, func(f offering) int64 { return f.RankAfter(coverage, s.minBatch()) })
	return append(tiers, tier{rest, s.howManyPay(rest[0].offerings[0])})
}

// RankAfter returns the Rank of each of n more machines, given how much of them commitments would cover.
func (p *Prices) RankAfter(coverage *commitment.Coverage, n int) int64 {
	if p.Coverable == nil || p.Coverable.Amount() == 0 {
		return p.Rank
	}
	share := float64(coverage.Gain(p.Use(), n)) / float64(p.Coverable.Amount()*int64(n))
	return p.Rank - int64(share*float64(p.Rank-p.Coverable.Rank))
}

// howManyPay returns how many machines of an offering one call should ask for, if at least the first is worth its cover.
func (s *search) howManyPay(f offering) int {
	whole := int(s.coverage().Gain(f.Use(), s.demand.Count) / f.Use().Amount())
	return max(whole, s.minBatch())
}

// rerank sorts options, which it changes, by another Rank.
func rerank(options []option, rank func(offering) int64) {
	for _, o := range options {
		for i, f := range o.offerings {
			o.offerings[i].Rank = rank(f)
		}
	}
	sortByPrice(options)
}
