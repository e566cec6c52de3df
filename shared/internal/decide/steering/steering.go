// Package steering gives pods deletion costs, so that falling demand empties the newest machines first and needs no eviction. It is pure.
//
// A ReplicaSet that shrinks deletes the pods with the lowest cost. Each machine has a rank, from -1 down, which the costs of its pods
// follow as far as their spread allows (order.go). The ranks are kept only on the pods. A machine keeps its own for as long as it has one of them.
package steering

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// costKey repeats a cost that is ours. A cost that differs from it is the user's.
	costKey = "fleetwright/deletion-cost"
	rankKey = "fleetwright/machine-rank"
)

// Edit gives a pod a cost and its machine's rank, or with zeros takes ours away.
type Edit struct {
	Pod        *scheduling.Pod
	Cost, Rank int
}

// Apply makes the edit.
func (e Edit) Apply(p *corev1.Pod) {
	if Unmark(p); e.Rank != 0 {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, corev1.PodDeletionCost, strconv.Itoa(e.Cost))
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, costKey, strconv.Itoa(e.Cost))
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, rankKey, strconv.Itoa(e.Rank))
	}
}

// IsMarked reports whether Unmark would change a pod.
func IsMarked(p *corev1.Pod) bool { return p.Annotations[costKey] != "" }

// Unmark removes our cost, and leaves one that the user has set.
func Unmark(p *corev1.Pod) {
	if !hasUsersCost(p) {
		delete(p.Annotations, corev1.PodDeletionCost)
	}
	delete(p.Annotations, costKey)
	delete(p.Annotations, rankKey)
}

func hasUsersCost(p *corev1.Pod) bool {
	cost, set := p.Annotations[corev1.PodDeletionCost]
	return set && cost != p.Annotations[costKey]
}

// UsersCost returns a pod's deletion cost, or zero if that is ours or malformed.
func UsersCost(p *corev1.Pod) int64 {
	if !hasUsersCost(p) {
		return 0
	}
	cost, _ := strconv.ParseInt(p.Annotations[corev1.PodDeletionCost], 10, 32)
	return cost
}

// ownNumber returns one of our annotations, or zero.
func ownNumber(p *corev1.Pod, key string) int {
	number, _ := strconv.Atoi(p.Annotations[key])
	return min(number, 0)
}

// machine is one whose emptying would end it.
type machine struct {
	*state.NodeClaim
	// pods are those that we steer.
	pods []*replica
	rank int
}

// Decide returns the edits that are due, those of the machines that should empty first at the front.
// Pods on other Nodes get no cost, and so outlast ours: those Nodes are paid for in any case.
func Decide(cluster *scheduling.Cluster, config *state.Txn, claims []*state.NodeClaim, now time.Time) (edits []Edit) {
	sets, replicas := replicaSetsOf(cluster)
	var machines []*machine
	for _, c := range claims {
		n, pool := cluster.NodeOf(c.ID), config.Pool(c.Pool)
		if n == nil || pool == nil || c.Owner != state.OwnedByPods || !c.Active() || !config.Serves(pool) {
			continue
		}
		m := &machine{NodeClaim: c}
		for _, p := range n.Pods() {
			protected, _ := scheduling.Protection(p.Pod, now)
			switch set := sets[replicaSetOf(p)]; {
			case p.DeletionTimestamp != nil:
			case protected, set.hasUsersCost, pool.Spec.Disruption.ConsolidateAfter == api.Never:
				if IsMarked(p.Pod) {
					edits = append(edits, Edit{Pod: p})
				}
			case len(set.pods) > 1:
				replicas[p].machine = m
				m.pods, m.rank = append(m.pods, replicas[p]), cmp.Or(m.rank, ownNumber(p.Pod, rankKey))
			}
		}
		if len(m.pods) > 0 {
			machines = append(machines, m)
		}
	}
	rankNew(machines)
	for _, set := range sets {
		setCosts(set.pods)
	}
	slices.SortStableFunc(machines, func(x, y *machine) int { return cmp.Compare(x.rank, y.rank) })
	for _, m := range machines {
		for _, p := range m.pods {
			current := ownNumber(p.Pod.Pod, costKey) == p.cost && ownNumber(p.Pod.Pod, rankKey) == m.rank && p.Annotations[corev1.PodDeletionCost] != ""
			// A patch would race with a starting pod's other writes, and a ReplicaSet deletes such a pod first anyway.
			if !current && p.Status.Phase != corev1.PodPending {
				edits = append(edits, Edit{p.Pod, p.cost, m.rank})
			}
		}
	}
	return edits
}

// replicaSet holds the pods of one that have Nodes.
type replicaSet struct {
	pods []*replica
	// hasUsersCost keeps ours off all its pods, as they would change the order that the user has chosen.
	hasUsersCost bool
}

// replicaSetOf is zero for a pod that has none.
func replicaSetOf(p *scheduling.Pod) types.NamespacedName {
	if name, _ := scheduling.ReplicaSetOf(p.Pod); name != "" && !scheduling.IsReleased(p.Pod) {
		return types.NamespacedName{Namespace: p.Namespace, Name: name}
	}
	return types.NamespacedName{}
}

func replicaSetsOf(cluster *scheduling.Cluster) (map[types.NamespacedName]replicaSet, map[*scheduling.Pod]*replica) {
	sets, replicas := map[types.NamespacedName]replicaSet{}, map[*scheduling.Pod]*replica{}
	for _, n := range cluster.Nodes() {
		for _, p := range n.Pods() {
			if name := replicaSetOf(p); name.Name != "" && p.DeletionTimestamp == nil {
				replicas[p] = &replica{Pod: p, node: n}
				sets[name] = replicaSet{append(sets[name].pods, replicas[p]), sets[name].hasUsersCost || hasUsersCost(p.Pod)}
			}
		}
	}
	return sets, replicas
}

// rankNew puts the machines that have no rank below all others. Highest is the one with most pods for its price, since
// giving that up would take most evictions. Zones take turns, so that falling demand does not empty one of them.
func rankNew(machines []*machine) {
	lowest := 0
	for _, m := range machines {
		lowest = min(lowest, m.rank)
	}
	unranked := slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return m.rank != 0 })
	pricePerPod := func(m *machine) int64 { return int64(m.ListPrice()) / int64(len(m.pods)) }
	slices.SortFunc(unranked, func(x, y *machine) int {
		return cmp.Or(cmp.Compare(pricePerPod(x), pricePerPod(y)), cmp.Compare(x.ID, y.ID))
	})
	turn, inZone := map[*machine]int{}, map[string]int{}
	for _, m := range unranked {
		turn[m] = inZone[m.Zone()]
		inZone[m.Zone()]++
	}
	slices.SortStableFunc(unranked, func(x, y *machine) int { return cmp.Compare(turn[x], turn[y]) })
	for i, m := range unranked {
		m.rank = lowest - 1 - i
	}
}
