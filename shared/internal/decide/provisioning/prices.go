package provisioning

import (
	"cmp"
	"maps"
	"math"
	"strconv"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/overlay"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Prices is what an offering costs, for each purpose.
type Prices struct {
	// List is what it counts against limits.
	List price.List
	// Price is its effective price while no commitment covers it.
	Price price.Effective
	// Rank is what choices minimize. It is Price with preferences that are not on the bill, and is above zero.
	Rank int64
	// Coverable is nil unless a commitment could cover it.
	Coverable *Coverable
}

// Coverable is an offering's side of the commitments that could cover it.
type Coverable struct {
	commitment.Use
	// Rank stands in for that of Prices while it is covered.
	Rank int64
}

// Use returns what a machine of the offering would take from commitments.
func (p *Prices) Use() commitment.Use {
	if p.Coverable == nil {
		return commitment.Use{}
	}
	return p.Coverable.Use
}

// Net returns the effective price of n more machines together, less what commitments would cover.
func (p *Prices) Net(coverage *commitment.Coverage, n int) price.Effective {
	return max(p.Price*price.Effective(n)-price.Effective(coverage.Gain(p.Use(), n)), 0)
}

const (
	defaultUtilization api.Percent = "50%"
	// baseGeneration is the one whose Rank is its price. Any other would give the same order.
	baseGeneration = 6
)

// pricer prices the offerings of one pool.
type pricer struct {
	rates *price.Rates
	class *state.Class
	spec  *api.PricingSpec
	// utilization and premium are the spec's, as fractions.
	utilization, premium float64
	// overlays and eligible hold the overlays and commitments that the pool's labels match.
	overlays    overlay.List
	commitments *commitment.Coverage
	eligible    commitment.Set
	// images caches costs by image id.
	images map[string]imageCosts
}

// imageCosts is what an image adds to each machine of a class.
type imageCosts struct {
	disks   int64
	license api.License
}

func (p *Planner) pricer(tx *state.Txn, pool *state.Pool, class *state.Class) *pricer {
	spec, labels := &tx.Pricing().Spec, selectableLabels(pool)
	commitments := commitment.New(spec.Commitments)
	return &pricer{
		rates: &p.catalog.Rates, class: class, spec: spec, images: map[string]imageCosts{},
		utilization: cmp.Or(spec.BurstableUtilization, defaultUtilization).Fraction(), premium: spec.GenerationPremium.Fraction(),
		overlays: overlaysInForce(tx).ForPool(labels), commitments: commitments,
		eligible: commitments.Eligible(func(s requirement.Split) bool { return s.OfPool.Matches(labels) }),
	}
}

// selectableLabels returns those of a pool's labels that overlays and commitments are matched with.
func selectableLabels(pool *state.Pool) requirement.Labels {
	labels := requirement.Labels{requirement.NodePool: pool.Name}
	maps.Copy(labels, pool.Spec.Template.Metadata.Labels)
	return labels
}

// typePricer prices the offerings of one type.
type typePricer struct {
	*pricer
	*instancetype.Type
	// extras leaves out the address, which depends on the subnet.
	extras price.Extras[int64]
	// matching and covering narrow the pricer's overlays and eligible commitments to the type.
	matching overlay.List
	covering commitment.Set
	// A price becomes the Rank markup × (price + handicap). handicap is the credits that a type would need, if it is slowed down instead.
	markup   float64
	handicap int64
}

func (p *pricer) of(t *instancetype.Type) typePricer {
	costs, known := p.images[t.Image]
	if !known {
		image := amifamily.ImageByID(&p.class.Status, t.Image)
		costs = imageCosts{p.rates.Disks(&p.class.Spec, image), image.License}
		p.images[t.Image] = costs
	}
	prices := typePricer{
		pricer: p, Type: t, matching: p.overlays.ForType(t.Labels), markup: p.markupOf(t),
		covering: p.eligible & p.commitments.Eligible(func(s requirement.Split) bool { return s.OfType.Matches(t.Labels) }),
		extras: price.Extras[int64]{
			Disks: costs.disks, License: p.rates.Licenses[costs.license][t.Name], PerNode: int64(p.spec.PerNode),
			CPUCredits: p.rates.SurplusCredits(t.Name, t.VCPUs, costs.license, p.utilization),
		},
	}
	if !price.BuysCredits(t.Name) {
		prices.handicap, prices.extras.CPUCredits = prices.extras.CPUCredits, 0
	}
	return prices
}

// markupOf is above 1 for the older generations, which are worth less.
func (p *pricer) markupOf(t *instancetype.Type) float64 {
	if p.premium == 0 {
		return 1
	}
	generation, err := strconv.Atoi(t.Labels[requirement.Generation])
	if err != nil {
		return 1
	}
	return math.Pow(1+p.premium, float64(baseGeneration-generation))
}

// offerings returns the type's in those of the places that sell it at a known price.
func (t *typePricer) offerings(places []*placement) []offering {
	offerings := make([]offering, 0, len(places))
	for _, p := range places {
		if !p.offers(t.Type) {
			continue
		}
		if list, adjusted, known := t.instancePrice(p); known {
			offerings = append(offerings, offering{p, t.pricesOf(p, list, adjusted+t.extrasIn(p.subnet).Total())})
		}
	}
	return offerings
}

func (t *typePricer) pricesOf(p *placement, list price.List, effective int64) Prices {
	rank := func(amount int64) int64 { return max(int64(t.markup*float64(amount+t.handicap)), 1) }
	prices := Prices{List: list, Price: price.Effective(effective), Rank: rank(effective)}
	if p.reservation != nil { // it is paid for already, and still not to be wasted
		prices.Rank = rank(effective + t.OnDemand)
	}
	if use := t.useIn(p, list); use.Eligible != 0 {
		prices.Coverable = &Coverable{use, rank(max(effective-use.Amount(), 0) + CommitmentWorth(use.Amount()))}
	}
	return prices
}

// instancePrice returns the list price in a place, and what overlays make of it. known is false
// if it has none. An overlay's price stands in for one that AWS does not publish.
func (t *typePricer) instancePrice(p *placement) (list price.List, adjusted int64, known bool) {
	list, known = publishedPrice(t.Info, p)
	switch o := t.matching.Pricing(p.labels); {
	case o == nil:
		return list, int64(list), known
	case known:
		return list, o.Adjust(list), true
	default:
		soldThisWay := p.capacity == compute.OnDemand || t.OnDemand == 0 && len(t.Spot) == 0
		return price.List(o.Adjust(0)), o.Adjust(0), o.Replaces() && soldThisWay
	}
}

// publishedPrice reads the catalog, which leaves out what it does not know: AWS sells no instance for nothing.
func publishedPrice(t *instancetype.Info, p *placement) (_ price.List, known bool) {
	switch p.capacity {
	case compute.Reserved:
		return 0, true
	case compute.Spot:
		return price.List(t.Spot[p.subnet.Zone]), t.Spot[p.subnet.Zone] > 0
	default:
		return price.List(t.OnDemand), t.OnDemand > 0
	}
}

// extrasIn adds a public address, if machines get one. The subnet decides that, unless the class does.
func (t *typePricer) extrasIn(subnet api.Subnet) price.Extras[int64] {
	extras := t.extras
	if *cmp.Or(t.class.Spec.AssociatePublicIPAddress, &subnet.MapPublicIPOnLaunch) {
		extras.PublicAddress = t.rates.PublicAddress
	}
	return extras
}

// useIn returns what a machine in a place takes from commitments.
func (t *typePricer) useIn(p *placement, list price.List) commitment.Use {
	if t.covering == 0 || p.capacity != compute.OnDemand {
		return commitment.Use{}
	}
	inPlace := t.commitments.Eligible(func(s requirement.Split) bool { return s.OfOffering.Matches(p.labels) })
	return commitment.Use{Eligible: t.covering & inPlace, List: list, License: t.extras.License}
}
