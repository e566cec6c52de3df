package provisioning

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxVacant leaves time for what a pod may need on a new Node, such as a volume driver.
const maxVacant = time.Minute

// vacancies returns the replacements of launching moves that have room which their move no longer needs, and a waiting pod does.
// If a pod is deleted during its move, its successor takes the place that was bought for it, and no second machine is launched.
func (r reconciler) vacancies() (machines []scheduling.Machine) {
	launching := slices.DeleteFunc(slices.Clone(r.Moves), func(m *state.Move) bool { return m.Stage != state.Launching || m.Replacements == 0 })
	if len(launching) == 0 || r.Status.BindDenied { // the Node stays unschedulable, so only we could put the pod there
		return nil
	}
	pods := slices.Concat(r.Cluster().Pending(), r.Cluster().Orphans(), podsOf(r.NodesWhere(cycle.IsEnding)))
	waiting := countByShape(slices.DeleteFunc(pods, func(pod *scheduling.Pod) bool { return !r.Cluster().CanBind(pod) }))
	for _, m := range launching {
		nodes := r.NodesWhere(func(c *state.NodeClaim) bool { return c.Active() && slices.Contains(m.Claims, c.ID) })
		replacements := r.Machines(func(t *state.ClaimTemplate) bool { return t.Move == m.ID })
		for _, each := range r.spareRoom(replacements, nodes) {
			r.dropRefusedShapes(each)
			if machine, vacant := each.vacate(waiting); vacant {
				machines = append(machines, machine)
			}
		}
	}
	return machines
}

// replacement counts, by shape, the planned pods that a machine lacks, and those of them that no moving pod is left to be.
type replacement struct {
	scheduling.Machine
	lacks, spare map[string]int
}

// spareRoom keeps room for the pods of the moving Nodes. It tries each pod's own zone first, since a pod that spreads cannot leave that.
func (r reconciler) spareRoom(machines []scheduling.Machine, moving []*scheduling.Node) (replacements []replacement) {
	for _, machine := range machines {
		lacks := machine.Planned
		if n := r.Cluster().NodeOf(machine.InstanceID); n != nil {
			lacks = n.Lacks(machine.Planned)
		}
		replacements = append(replacements, replacement{machine, lacks, maps.Clone(lacks)})
	}
	keep := func(pod *scheduling.Pod, zone string) bool {
		i := slices.IndexFunc(replacements, func(to replacement) bool {
			return to.spare[pod.Shape] > 0 && (zone == "" || zone == to.Labels[corev1.LabelTopologyZone])
		})
		if i >= 0 {
			replacements[i].spare[pod.Shape]--
		}
		return i >= 0
	}
	var changingZone []*scheduling.Pod
	for _, n := range moving {
		for _, pod := range n.ReschedulablePods() {
			if !keep(pod, n.Labels[corev1.LabelTopologyZone]) {
				changingZone = append(changingZone, pod)
			}
		}
	}
	for _, pod := range changingZone {
		keep(pod, "")
	}
	return replacements
}

// dropRefusedShapes takes back the room that pending pods cannot use, though the replacement has long been ready.
// They would wait for its move to end, while a PodDisruptionBudget has the move wait for them.
func (r reconciler) dropRefusedShapes(to replacement) {
	c := r.Claims[to.InstanceID]
	if c == nil || len(r.Cluster().Pending()) == 0 || !r.IsReadyForPods(c) || time.Since(c.Node.Initialized) < maxVacant {
		return
	}
	pending := countByShape(r.Cluster().Pending())
	bindable := countByShape(scheduling.Bindable(r.Cluster(), r.NodeOf(c), to.Planned, r.Machines(r.IsRoom)))
	maps.DeleteFunc(to.spare, func(shape string, _ int) bool { return pending[shape] > 0 && bindable[shape] == 0 })
}

// vacate cuts a replacement's planned pods down to the pods that it has, and the waiting ones that it has spare room for.
// It takes those off the count, and reports whether there are any.
func (to replacement) vacate(waiting map[string]int) (machine scheduling.Machine, vacant bool) {
	machine = to.Machine
	machine.Planned, machine.OnlyPlanned = maps.Clone(machine.Planned), true
	for shape, count := range to.lacks {
		given := min(to.spare[shape], waiting[shape])
		waiting[shape] -= given
		machine.Planned[shape] -= count - given
		vacant = vacant || given > 0
	}
	return machine, vacant
}

func podsOf(nodes []*scheduling.Node) (pods []*scheduling.Pod) {
	for _, n := range nodes {
		pods = append(pods, n.ReschedulablePods()...)
	}
	return pods
}

func countByShape(pods []*scheduling.Pod) map[string]int {
	shapes := map[string]int{}
	for _, pod := range pods {
		shapes[pod.Shape]++
	}
	return shapes
}

// bindVacancies does not wait for the move to drain: a PodDisruptionBudget may hold that up until these very pods are ready.
func (b *binder) bindVacancies(ctx context.Context, vacancies []scheduling.Machine) error {
	for _, machine := range vacancies {
		if c := b.Claims[machine.InstanceID]; c != nil && b.IsReadyForPods(c) && !b.awaitsNodeClaim(c) {
			if _, err := b.bindPlannedTo(ctx, b.NodeOf(c), machine.Planned); err != nil {
				return err
			}
		}
	}
	return nil
}
