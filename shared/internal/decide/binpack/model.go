package binpack

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// shape is all the items of one size that have the same bins and caps.
type shape struct {
	// size includes extended.
	size     amounts
	extended resources.Extended
	items    []Replicas
	bins     *bitset.BitSet
	caps     []capRole
	// perMachine is how many replicas the caps allow on a machine that carries nothing else.
	perMachine int
}

// binType is a bin that is worth considering.
type binType struct {
	bin         int
	price       float64
	holds, uses amounts
	// accepts is, by shape, whether a replica fits and is allowed.
	accepts []bool
	// cost is the price, with what else counts against the bin type.
	cost float64
	// scarcity is how much each resource has lately limited what the bin type carries, up to 1.
	scarcity []float64
}

// model is a Problem without what cannot affect the answer.
type model struct {
	shapes   []shape
	binTypes []*binType // cheapest first
	demand   []int      // by shape
	room     amounts
	caps     int // how many there are
	// steps counts the steps taken so far, each of a nanosecond or two.
	steps int
	// turn counts the bin types that have been tried, so that each relaxation goes on where the last stopped.
	turn int
	// penalty is the cost of leaving a replica out: far more than any way of placing it.
	penalty float64
}

func newModel(p Problem) *model {
	var bins []int
	for b := range p.Bins {
		if !slices.ContainsFunc(p.Items, func(item Item) bool { return allowed(item.Bins, b) }) {
			continue
		}
		if n, _ := p.Headroom.Holds(p.Bins[b].Uses); n > 0 {
			bins = append(bins, b)
		}
	}
	slices.SortFunc(bins, func(a, b int) int { return cmp.Or(cmp.Compare(p.Bins[a].Price, p.Bins[b].Price), a-b) })

	m := &model{caps: len(p.Caps)}
	sizes := m.group(p, bins)
	var total resources.Vector // stops short of overflow
	var extended []string
	replicas := 0
	for s, count := range m.demand {
		replicas += count
		extended = slices.AppendSeq(extended, maps.Keys(m.shapes[s].extended))
		for n, size := range sizes[s] {
			if size > (resources.Unlimited-total[n])/int64(count) {
				total[n] = resources.Unlimited
			} else {
				total[n] += size * int64(count)
			}
		}
	}

	extended = slices.Compact(slices.Sorted(slices.Values(extended)))

	// A limit matters only if a machine for each replica could exceed it.
	var asked, limited []resources.Name
	for n := range resources.Count {
		if total[n] > 0 {
			asked = append(asked, n)
		}
		if slices.ContainsFunc(bins, func(b int) bool { use := p.Bins[b].Uses[n]; return use > 0 && p.Headroom[n]/use < int64(replicas) }) {
			limited = append(limited, n)
		}
	}
	m.room = pick(&p.Headroom, limited)
	for s := range sizes {
		m.shapes[s].size = pick(&sizes[s], asked).withExtended(m.shapes[s].extended, extended)
	}
	for _, b := range bins {
		bin := &p.Bins[b]
		k := binType{bin: b, price: float64(bin.Price), holds: pick(&bin.Holds, asked).withExtended(bin.Extended, extended), uses: pick(&bin.Uses, limited)}
		// Space beyond the whole request is no advantage, and without it more bins are dominated.
		for d, n := range asked {
			k.holds[d] = min(k.holds[d], total[n])
		}
		m.addUndominated(k)
	}
	return m
}

func allowed(bins *bitset.BitSet, b int) bool { return bins == nil || bins.Test(uint(b)) }

// group makes shapes of the items that one of the bins holds, and returns their sizes.
func (m *model) group(p Problem, bins []int) (sizes []resources.Vector) {
	roles := capRoles(p)
	unused := make(capUsage, m.caps)
	bySize := map[resources.Vector][]int{}
	for i, item := range p.Items {
		next := shape{extended: item.Extended, bins: item.Bins, caps: roles[i]}
		next.perMachine = unused.allows(&next, math.MaxInt)
		holdsItem := func(b int) bool {
			if !allowed(item.Bins, b) {
				return false
			}
			n, _ := p.Bins[b].Holds.Holds(item.Size)
			return n > 0 && p.Bins[b].Extended.Covers(item.Extended)
		}
		if item.Count <= 0 || next.perMachine == 0 || !slices.ContainsFunc(bins, holdsItem) {
			continue
		}
		s := len(sizes)
		if same := slices.IndexFunc(bySize[item.Size], func(s int) bool { return m.shapes[s].sameRules(&next) }); same >= 0 {
			s = bySize[item.Size][same]
		} else {
			bySize[item.Size] = append(bySize[item.Size], s)
			sizes = append(sizes, item.Size)
			m.shapes = append(m.shapes, next)
			m.demand = append(m.demand, 0)
		}
		m.shapes[s].items = append(m.shapes[s].items, Replicas{i, item.Count})
		m.demand[s] += item.Count
	}
	return sizes
}

func (s *shape) sameRules(o *shape) bool {
	return maps.Equal(s.extended, o.extended) && slices.Equal(s.caps, o.caps) && (s.bins == o.bins || s.bins != nil && s.bins.Equal(o.bins))
}

// addUndominated keeps k unless it holds nothing, or a bin type that is no more expensive is as good in every way.
func (m *model) addUndominated(k binType) {
	for _, cheaper := range slices.Backward(m.binTypes) {
		if cheaper.holds.covers(k.holds) && k.uses.covers(cheaper.uses) && m.acceptsAllOf(cheaper, &k) {
			return
		}
	}
	k.accepts = make([]bool, len(m.shapes))
	for s := range m.shapes {
		k.accepts[s] = m.shapes[s].fits(&k)
	}
	if slices.Contains(k.accepts, true) {
		k.scarcity = slices.Repeat([]float64{1}, len(k.holds))
		m.binTypes = append(m.binTypes, new(k))
	}
}

func (s *shape) fits(k *binType) bool { return allowed(s.bins, k.bin) && k.holds.covers(s.size) }

// acceptsAllOf reports whether kept accepts every shape that fits k.
func (m *model) acceptsAllOf(kept, k *binType) bool {
	for s, accepted := range kept.accepts {
		if !accepted && m.shapes[s].fits(k) {
			return false
		}
	}
	return true
}

// total adds up the sizes of parts. It can exceed an int64.
func (m *model) total(parts []part) []float64 {
	total := make([]float64, len(m.shapes[0].size))
	for _, q := range parts {
		for d, size := range m.shapes[q.shape].size {
			total[d] += float64(float64(size) * float64(q.count))
		}
	}
	return total
}

// epsilon is a cost too small to tell from rounding error.
func (m *model) epsilon() float64 { return 1e-6 * m.binTypes[0].price }
