package audit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// bill is what a cluster costs.
type bill struct {
	// prices is before commitments, and gross is its sum. total is what commitments leave of that.
	prices       map[*machine]api.Price
	gross, total api.Price
	// committed is the most that commitments could take off.
	committed api.Price
}

func (a *auditor) billOf(o outcome) bill {
	machines := o.machines()
	appraiser, b := a.planner.Appraiser(a.begin(o.now, nil, machines)), bill{prices: map[*machine]api.Price{}}
	for _, m := range machines {
		b.prices[m] = api.Price(appraiser.PriceOf(m.claim).Price())
		b.gross += b.prices[m]
	}
	coverage := appraiser.Coverage()
	b.total, b.committed = max(b.gross-api.Price(coverage.Covered()), 0), api.Price(coverage.Covered()+coverage.Room())
	return b
}

func (b bill) of(machines []*machine) (total api.Price) {
	for _, m := range machines {
		total += b.prices[m]
	}
	return total
}

// describe fills in the report's figures, Nodes and namespaces.
func (a *auditor) describe(rest outcome) {
	today := a.today
	r, before, after := &a.report, a.billOf(today), a.billOf(rest)
	r.Evictions, r.NodeCount = a.extrapolate(rest, before, &after)
	for i, part := range rest.parts {
		r.Evictions, r.NodeCount = r.Evictions+rest.evictions[i], r.NodeCount+len(part)
	}
	if a.migrates && r.Evictions > 0 {
		r.Evictions = a.movablePods()
	}
	r.CurrentHourlyPrice, r.HourlyPrice = before.total, after.total
	r.LowerBound = a.lowerBound(today, before)
	r.CurrentNodes, r.Nodes = before.nodes(today.machines()), after.nodes(slices.Concat(rest.parts[:a.simulated]...))
	if r.Sampled = a.simulated < len(today.parts); r.Sampled {
		a.notef("A sample of %d Nodes was simulated, and the result scaled up. --exhaustive simulates all.", len(slices.Concat(today.parts[:a.simulated]...)))
	}
	for _, n := range r.CurrentNodes {
		r.Pods += n.Pods
	}

	now, then := before.byNamespace(today), after.byNamespace(rest)
	names := slices.AppendSeq(slices.Collect(maps.Keys(now)), maps.Keys(then))
	r.Namespaces = []Namespace{}
	for _, name := range distinct(names) {
		r.Namespaces = append(r.Namespaces, Namespace{name, api.Price(math.Round(now[name])), api.Price(math.Round(then[name]))})
	}
	slices.SortStableFunc(r.Namespaces, func(x, y Namespace) int { return cmp.Compare(y.CurrentHourlyPrice, x.CurrentHourlyPrice) })
}

// movablePods counts those on the Nodes that nothing keeps.
func (a *auditor) movablePods() (pods int) {
	for _, m := range a.today.machines() {
		if a.movablePrice(m) > 0 {
			pods += len(a.cluster.Node(m.claim.ID).ReschedulablePods())
		}
	}
	return pods
}

// lowerBound prices the pools' pods as though they could be divided and had no rules. The Nodes that we would not move, or whose pods no pool suits, count as they are.
func (a *auditor) lowerBound(today outcome, b bill) api.Price {
	cluster := a.cluster
	if len(a.pinned) > 0 {
		cluster = a.newWorld(nil, today.machines(), scenario{}).cluster
	}
	var movable []*scheduling.Node
	var machines []*machine
	bound := -b.committed
	for _, m := range today.machines() {
		if m.claim.Owner == state.OwnedByPods {
			movable, machines = append(movable, cluster.Node(m.claim.ID)), append(machines, m)
		} else {
			bound += b.prices[m]
		}
	}
	scheduler := scheduling.NewScheduler(a.planner, a.begin(a.Now, nil, nil), scheduling.Input{Cluster: cluster})
	worth := scheduler.WorthOf(movable, scheduling.Options{})
	if slices.Contains(worth.Each, math.MaxInt64) {
		var suited []*scheduling.Node
		for i, each := range worth.Each {
			if each == math.MaxInt64 {
				bound += b.prices[machines[i]]
			} else {
				suited = append(suited, movable[i])
			}
		}
		worth = scheduler.WorthOf(suited, scheduling.Options{})
	}
	return max(bound+min(api.Price(worth.Together), b.gross), 0)
}

func (b bill) nodes(machines []*machine) []Node {
	slices.SortFunc(machines, func(x, y *machine) int {
		return cmp.Or(cmp.Compare(b.prices[y], b.prices[x]), cmp.Compare(x.claim.ID, y.claim.ID))
	})
	nodes, planned := []Node{}, 0
	for _, m := range machines {
		c := m.claim
		n := Node{
			Name: c.ID, InstanceType: c.Labels[requirement.InstanceType], CapacityType: c.Labels[requirement.CapacityType], Zone: c.Zone(),
			HourlyPrice: b.prices[m], Pods: len(m.pods), New: m.planned,
			CPU: math.Round(m.use(resources.CPU)*1000) / 1000, Memory: math.Round(m.use(resources.Memory)*1000) / 1000,
		}
		if c.Pool != noPool {
			n.NodePool = c.Pool
		}
		if m.planned {
			planned++
			n.Name = fmt.Sprint("new-", planned)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// EmptyNodes stands among the namespaces for the Nodes that run only DaemonSets.
const EmptyNodes = "(empty Nodes)"

// byNamespace divides each Node's whole price among its pods, by the largest of each one's shares of CPU, memory, GPUs and pod slots.
func (b bill) byNamespace(o outcome) map[string]float64 {
	shares := map[string]float64{}
	for _, m := range o.machines() {
		price := float64(b.prices[m]) * float64(b.total) / float64(max(b.gross, 1))
		if !slices.ContainsFunc(m.pods, (*scheduling.Pod).Reschedulable) {
			shares[EmptyNodes] += price
			continue
		}
		sizes, total := make([]float64, len(m.pods)), 0.0
		for i, p := range m.pods {
			for _, r := range []resources.Name{resources.CPU, resources.Memory, resources.NvidiaGPU, resources.Pods} {
				sizes[i] = max(sizes[i], float64(p.Requests()[r])/float64(max(m.claim.Allocatable[r], 1)))
			}
			total += sizes[i]
		}
		for i, p := range m.pods {
			shares[p.Namespace] += price * sizes[i] / total
		}
	}
	return shares
}
