package podsim

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// runScheduler gives each pending pod the Node that passes the filters and scores best, as kube-scheduler's defaults do.
func (w *World) runScheduler() {
	nodes, stuck := w.nodes(), map[*App]bool{}
	pending := w.Pending()
	slices.SortStableFunc(pending, func(x, y *Pod) int { return x.CreationTimestamp.Compare(y.CreationTimestamp.Time) })
	for _, p := range pending {
		var best *Machine
		if !stuck[p.app] {
			best = w.bestNode(p, nodes)
		}
		if best == nil {
			stuck[p.app] = true
			w.markUnschedulable(p)
		} else {
			w.bind(p, best)
		}
	}
}

func (w *World) bestNode(p *Pod, nodes []*Machine) (best *Machine) {
	feasible := slices.DeleteFunc(slices.Clone(nodes), func(m *Machine) bool {
		return !m.free.holds(p.app.size) || !tolerates(&p.Spec, m.node.Spec.Taints) || w.objection(p, m) != "" || w.skews(p, m, nodes)
	})
	onHost, inZone := map[*Machine]float64{}, map[string]float64{}
	for _, sibling := range p.app.Pods {
		if m := sibling.On; m != nil {
			onHost[m]++
			inZone[m.Zone()]++
		}
	}
	// A ReplicaSet's pods that ask for no spread get a soft one by default, with a maxSkew of 3 by host and 5 by zone.
	crowding := func(m *Machine) float64 {
		if len(p.Spec.TopologySpreadConstraints) > 0 || p.app.RunTime > 0 {
			return 1
		}
		return onHost[m]*math.Log(float64(len(feasible)+2)) + 2 + inZone[m.Zone()]*math.Log(5) + 4
	}
	least, most := math.Inf(1), 0.0
	for _, m := range feasible {
		least, most = min(least, crowding(m)), max(most, crowding(m))
	}
	top := math.Inf(-1)
	for _, m := range feasible {
		all, left := sizeOf(m.node.Status.Allocatable), m.free.plus(p.app.size, -1)
		cpu, memory := float64(left.millicores)/float64(all.millicores), float64(left.bytes)/float64(all.bytes)
		leastAllocated, balanced, spread := (cpu+memory)/2, 1-math.Abs(cpu-memory)/2, (most+least-crowding(m))/most
		if score := leastAllocated + balanced + 2*spread; score > top {
			best, top = m, score
		}
	}
	return best
}

// skews reports whether a pod on a machine would break one of its required spreads.
func (w *World) skews(p *Pod, m *Machine, nodes []*Machine) bool {
	return slices.ContainsFunc(p.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		counts, least := w.spreadCounts(p, c, nodes)
		domain, labelled := m.node.Labels[c.TopologyKey]
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && (!labelled || counts[domain]+1-least > int(c.MaxSkew))
	})
}

// spreadCounts counts the pods of a spread in each domain that its pod could use.
func (w *World) spreadCounts(p *Pod, c corev1.TopologySpreadConstraint, nodes []*Machine) (counts map[string]int, least int) {
	counts = map[string]int{}
	for _, m := range nodes {
		if domain, labelled := m.node.Labels[c.TopologyKey]; labelled && selects(&p.Spec, m.node) {
			counts[domain] = 0
		}
	}
	for _, other := range w.matching(c.LabelSelector) {
		if selects(&p.Spec, other.On.node) {
			counts[other.On.node.Labels[c.TopologyKey]]++
		}
	}
	least = math.MaxInt
	for _, n := range counts {
		least = min(least, n)
	}
	return counts, least
}
