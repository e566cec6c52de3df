package provisioning

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// vacancies returns the replacements of launching moves that have room which their move no longer needs, and a waiting pod does.
// If a pod is deleted during its move, its successor takes the place that was bought for it, and no second machine is launched.
func (r reconciler) vacancies() (machines []scheduling.Machine) {
	launching := slices.DeleteFunc(slices.Clone(r.Moves), func(m *state.Move) bool { return m.Stage != state.Launching || m.Replacements == 0 })
	if len(launching) == 0 || r.Status.BindDenied { // the Node stays unschedulable, so only we could put the pod there
		return nil
	}
	waiting := countByShape(slices.Concat(r.Cluster().Pending(), r.Cluster().Orphans(), podsOf(r.NodesWhere(cycle.IsEnding))), r.Cluster().CanBind)
	for _, m := range launching {
		nodes := r.NodesWhere(func(c *state.NodeClaim) bool { return c.Active() && slices.Contains(m.Claims, c.ID) })
		moving := countByShape(podsOf(nodes), func(*scheduling.Pod) bool { return true })
		for _, machine := range r.Machines(func(t *state.ClaimTemplate) bool { return t.Move == m.ID }) {
			if r.vacate(&machine, moving, waiting) {
				machines = append(machines, machine)
			}
		}
	}
	return machines
}

// vacate cuts a replacement's planned pods down to the pods that it has, and those waiting ones that the moving ones leave room for.
// It takes what it has counted off both, and reports whether any waiting pod has a place.
func (r reconciler) vacate(machine *scheduling.Machine, moving, waiting map[string]int) (vacant bool) {
	lacks := machine.Planned
	if n := r.Cluster().NodeOf(machine.InstanceID); n != nil {
		lacks = n.Lacks(machine.Planned)
	}
	machine.Planned, machine.OnlyPlanned = maps.Clone(machine.Planned), true
	for shape, count := range lacks {
		kept := min(count, moving[shape])
		given := min(count-kept, waiting[shape])
		moving[shape] -= kept
		waiting[shape] -= given
		machine.Planned[shape] -= count - given
		vacant = vacant || given > 0
	}
	return vacant
}

func podsOf(nodes []*scheduling.Node) (pods []*scheduling.Pod) {
	for _, n := range nodes {
		pods = append(pods, n.ReschedulablePods()...)
	}
	return pods
}

func countByShape(pods []*scheduling.Pod, counts func(*scheduling.Pod) bool) map[string]int {
	shapes := map[string]int{}
	for _, pod := range pods {
		if counts(pod) {
			shapes[pod.Shape]++
		}
	}
	return shapes
}

// bindVacancies does not wait for the move to drain: a PodDisruptionBudget may hold that up until these very pods are ready.
func (b *binder) bindVacancies(ctx context.Context, vacancies []scheduling.Machine) error {
	for _, machine := range vacancies {
		if c := b.Claims[machine.InstanceID]; c != nil && b.IsReadyForPods(c) {
			if _, err := b.bindPlannedTo(ctx, b.NodeOf(c), machine.Planned); err != nil {
				return err
			}
		}
	}
	return nil
}
