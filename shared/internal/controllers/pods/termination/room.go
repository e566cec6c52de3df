package termination

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// confirmRoom reads the Nodes that pods are about to be moved to, and reports by name whether each is as the view has it.
// A watch that lags looks like one with nothing to say, so the view alone may show room that has been taken.
func (r reconciler) confirmRoom(ctx context.Context, plan *scheduling.Plan, draining []*state.NodeClaim) (confirmed map[string]bool, _ error) {
	sources, destinations := map[string]bool{}, map[string]*scheduling.Node{}
	for _, c := range draining {
		sources[c.Node.Name] = c.Termination.RoomFirst
	}
	for _, where := range plan.Placed {
		if n := r.Cluster().Node(where.Node); n != nil && sources[where.Pod.Spec.NodeName] && r.isReadyRoom(where) {
			destinations[n.Name] = n
		}
	}
	nodes := slices.SortedFunc(maps.Values(destinations), cycle.ByName)
	current := make([]bool, len(nodes))
	err := r.UnderLease(ctx, len(nodes), func(ctx context.Context, i int) (err error) {
		current[i], err = r.isCurrent(ctx, nodes[i])
		return err
	})
	confirmed = map[string]bool{}
	for i, n := range nodes {
		confirmed[n.Name] = current[i]
	}
	return confirmed, err
}

// isCurrent is false if the API server has other taints on a Node than the view has, or a pod there that the view lacks.
func (r reconciler) isCurrent(ctx context.Context, known *scheduling.Node) (bool, error) {
	n, err := r.Client.Node(ctx, known.Name)
	if err != nil || n == nil || n.DeletionTimestamp != nil || !equality.Semantic.DeepEqual(drain.ForPlanning(n).Spec, known.Spec) {
		return false, err
	}
	pods, err := r.Client.PodsOn(ctx, known.Name)
	if err != nil {
		return false, err
	}
	knownPods := known.Pods()
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		return !finished && !slices.ContainsFunc(knownPods, func(k *scheduling.Pod) bool { return k.UID == pod.UID })
	}), nil
}

// roomFinder returns a function that tells from the cycle's plan whether a pod's successor could start now.
func (r reconciler) roomFinder(ctx context.Context, draining []*state.NodeClaim) (func(*corev1.Pod) drain.Room, error) {
	plan := cmp.Or(r.Plan, &scheduling.Plan{}) // if planning has failed, no pod is known to have room
	confirmed, err := r.confirmRoom(ctx, plan, draining)
	rooms := map[types.UID]drain.Room{}
	for _, u := range plan.Unplaced {
		rooms[u.Pod.UID] = drain.Room{WhyNot: fmt.Sprintf("%.200s", u.Reason.Message), Unplaced: true}
	}
	var waiting []*scheduling.Pod
	for _, where := range plan.Placed {
		if !r.isReadyRoom(where) {
			waiting = append(waiting, where.Pod)
		}
	}
	awaited := r.Cluster().Awaited(waiting)
	for _, where := range plan.Placed {
		switch {
		case where.Pod.Spec.NodeName == "":
		case !r.isReadyRoom(where):
			rooms[where.Pod.UID] = drain.Room{WhyNot: "a machine for it is on its way"}
		case awaited(where.Pod) != nil:
			other := awaited(where.Pod)
			rooms[where.Pod.UID] = drain.Room{WhyNot: "its place depends on pod " + other.Namespace + "/" + other.Name + ", whose machine is on its way"}
		case !confirmed[where.Node]:
			rooms[where.Pod.UID] = drain.Room{WhyNot: "Node " + where.Node + " has just changed, and is read again"}
		default:
			rooms[where.Pod.UID] = drain.Room{}
		}
	}
	return func(pod *corev1.Pod) drain.Room {
		if room, planned := rooms[pod.UID]; planned {
			return room
		}
		return drain.Room{WhyNot: "it has not been planned for yet"}
	}, err
}

// isReadyRoom reports whether a place could take its pod now.
func (r reconciler) isReadyRoom(where scheduling.Placement) bool {
	if where.Machine == "" {
		return where.Node != ""
	}
	c := r.Claims[where.Machine]
	return c != nil && c.Joining() && r.IsReadyForPods(c) && !where.Misfit
}
