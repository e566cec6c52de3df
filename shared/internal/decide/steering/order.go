package steering

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
)

// replica is a pod of a ReplicaSet that has a Node.
type replica struct {
	*scheduling.Pod
	node *scheduling.Node
	// machine is nil for a pod that we do not steer. That one has no cost, and so outlasts the others.
	machine *machine
	cost    int
}

func (r *replica) rank() int {
	if r.machine == nil {
		return 0
	}
	return r.machine.rank
}

// setCosts gives a ReplicaSet's pods the order in which they should be deleted.
func setCosts(pods []*replica) {
	slices.SortStableFunc(pods, func(x, y *replica) int { return cmp.Compare(y.rank(), x.rank()) })
	spreads := pods[0].Spec.TopologySpreadConstraints
	if i := slices.IndexFunc(spreads, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey != corev1.LabelHostname }); i >= 0 {
		takeTurns(pods, spreads[i].TopologyKey)
		return
	}
	for _, p := range pods {
		p.cost = p.rank() - 1
	}
	// The last two are on different Nodes, so that no scale-down leaves one Node with all the replicas.
	pods[0].cost = -1
	if i := slices.IndexFunc(pods, func(p *replica) bool { return p.node != pods[0].node }); i >= 0 {
		pods[i].cost = -1
	}
}

// takeTurns has the domains of a spread lose pods in turn, each from its lowest machine. Kubernetes heeds no spread when it scales down.
func takeTurns(pods []*replica, topologyKey string) {
	turn, inDomain := map[*replica]int{}, map[string]int{}
	for _, p := range pods {
		domain := p.node.Labels[topologyKey]
		turn[p] = inDomain[domain]
		inDomain[domain]++
	}
	slices.SortStableFunc(pods, func(x, y *replica) int { return cmp.Compare(turn[x], turn[y]) })
	for i, p := range pods {
		// One pod that comes or goes shifts all that follow it, so a cost that is within a twentieth stays.
		p.cost = -1 - i
		if was := ownNumber(p.Pod.Pod, costKey); max(was-p.cost, p.cost-was) <= i/20 {
			p.cost = was
		}
	}
}
