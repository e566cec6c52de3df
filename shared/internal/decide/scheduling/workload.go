package scheduling

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// workload is the pods of one shape that are still to be placed, oldest first.
type workload struct {
	shape    *shape
	pods     []*Pod
	required *rules
	// relaxations are the rules that are left to try. The first is in force.
	relaxations []*rules
	// topologyKeys are the labels, but the hostname, by which its own or others' rules count its pods.
	topologyKeys []string
	// group is equal for workloads that are tied together, and zero for the others.
	group int
}

// workloadsOf groups pods by shape, in the order of their first.
func workloadsOf(pods []*Pod, requiredRules func(*shape) *rules) (all []*workload) {
	byShape := map[*shape]*workload{}
	for _, p := range pods {
		w := byShape[p.shape]
		if w == nil {
			w = &workload{shape: p.shape, required: requiredRules(p.shape)}
			byShape[p.shape], all = w, append(all, w)
		}
		w.pods = append(w.pods, p)
	}
	return all
}

func (w *workload) rules() *rules { return w.relaxations[0] }

func (w *workload) take() *Pod {
	p := w.pods[0]
	w.pods = w.pods[1:]
	return p
}

// takeFor returns the first pod that a machine is meant for or, if there is none, the first.
func (w *workload) takeFor(m *Machine) *Pod {
	if i := slices.IndexFunc(w.pods, m.isMeantFor); i > 0 {
		p := w.pods[i]
		w.pods = slices.Concat(w.pods[:i], w.pods[i+1:])
		return p
	}
	return w.take()
}

// meantFor returns a workload of the pods that a machine, which may be nil, is meant for.
func (w *workload) meantFor(m *Machine) *workload {
	if m == nil || m.DrainBegan.IsZero() {
		return w
	}
	return &workload{shape: w.shape, required: w.required, pods: slices.DeleteFunc(slices.Clone(w.pods), func(p *Pod) bool { return !m.isMeantFor(p) })}
}

func (w *workload) done() bool { return len(w.pods) == 0 }

func (w *workload) priority() int32 { return w.pods[0].priority() }

// untilStuck calls place for each workload that has pods left, again and again while any is placed: one may need another's company.
func untilStuck(workloads []*workload, place func(*workload)) {
	for progress := true; progress; {
		progress = false
		for _, w := range workloads {
			if before := len(w.pods); before > 0 {
				place(w)
				progress = progress || len(w.pods) < before
			}
		}
		// Without terms, what other pods do can only take room away.
		workloads = slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return len(w.topologyKeys) == 0 && !w.hasTerms() })
	}
}

func (w *workload) hasTerms() bool {
	return w.shape.spec.Affinity != nil || len(w.required.affinity) > 0 || len(w.shape.spec.TopologySpreadConstraints) > 0
}

// findTopologyKeys fills in each workload's topologyKeys.
func (c *Cluster) findTopologyKeys(workloads []*workload) {
	byShape := map[*shape]*workload{}
	for _, w := range workloads {
		byShape[w.shape] = w
	}
	note := func(s *shape, t term) {
		if w := byShape[s]; w != nil && t.key != corev1.LabelHostname && !slices.Contains(w.topologyKeys, t.key) {
			w.topologyKeys = append(w.topologyKeys, t.key)
		}
	}
	noteSelected := func(t term) {
		if t.key != corev1.LabelHostname {
			for _, s := range c.selected(t) {
				note(s, t)
			}
		}
	}
	for _, w := range workloads {
		for _, t := range w.rules().terms() {
			note(w.shape, t)
			noteSelected(t)
		}
	}
	for _, repeller := range c.shapes.repellers {
		for _, t := range repeller.antiAffinity {
			noteSelected(t)
		}
	}
	for _, w := range workloads {
		slices.Sort(w.topologyKeys)
	}
}

// largerFirst orders workloads as first-fit decreasing does. It takes a core to be worth 8 GiB, as in EC2's prices.
func largerFirst(x, y *workload) int {
	size := func(w *workload) int64 {
		return w.shape.requests[resources.CPU]*8 + w.shape.requests[resources.Memory]>>20
	}
	return cmp.Compare(size(y), size(x))
}
