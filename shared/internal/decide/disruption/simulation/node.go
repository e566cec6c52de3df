package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/steering"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// tolerated is how long a Node may fail each condition. They are Karpenter's figures. All but Ready come from EKS's monitoring agent.
var tolerated = []struct {
	condition corev1.NodeConditionType
	span      time.Duration
}{
	{"AcceleratedHardwareReady", 10 * time.Minute},
	{corev1.NodeReady, 30 * time.Minute},
	{"ContainerRuntimeReady", 30 * time.Minute},
	{"KernelReady", 30 * time.Minute},
	{"NetworkingReady", 30 * time.Minute},
	{"StorageReady", 30 * time.Minute},
}

// strandedWait lets preemption, or a pod that is ending, make room for a DaemonSet's pod.
const strandedWait = time.Minute

// Node implements disruption.Cluster.
func (s *Simulator) Node(c *state.NodeClaim) *disruption.Node {
	node := s.Cluster.NodeOf(c.ID)
	if node == nil {
		return nil
	}
	n := s.describe(node)
	if n.StrandedDaemonSet != "" {
		// Karpenter keeps such a Node, so a takeover must not replace it.
		if _, daemon := s.Cluster.StrandedDaemonSet(node); daemon.CreationTimestamp.Time.Before(c.TakenOver) {
			n.StrandedDaemonSet = ""
		}
	}
	n.Protected = n.Protected || c.Annotations[scheduling.DoNotDisrupt] == "true"
	n.Unused = c.Owner == state.OwnedByPods && n.Empty && n.LastPodExit.IsZero() && s.wasLaunchedForStuckDrain(c)
	n.Empty, n.Refill = n.Empty && !s.holdsBuffer(node), s.isRefill(c)
	return n
}

// Nodes implements disruption.Cluster.
func (s *Simulator) Nodes(pool string) map[string]*disruption.Node {
	nodes := map[string]*disruption.Node{}
	for _, n := range s.Cluster.Nodes() {
		if n.Labels[api.LabelNodePool] == pool && s.Cluster.NodeOf(n.InstanceID()) == n {
			nodes[n.InstanceID()] = s.describe(n)
		}
	}
	return nodes
}

func (s *Simulator) describe(node *scheduling.Node) *disruption.Node {
	n := &disruption.Node{
		Zone: node.Labels[corev1.LabelTopologyZone], Ready: isReady(node), Deleting: node.DeletionTimestamp != nil,
		Protected: node.Annotations[scheduling.DoNotDisrupt] == "true", Empty: true,
		LastPodEvent: node.LastPodEvent(), Fault: Fault(node), StrandedDaemonSet: s.strandedDaemonSet(node),
	}
	for _, pod := range node.Pods() {
		if pod.Reschedulable() {
			n.Pods++
			n.Empty = n.Empty && !costsToEvict(pod)
		}
		if pod.DeletionTimestamp != nil && !pod.IsDaemon() && pod.DeletionTimestamp.After(n.LastPodExit) {
			n.LastPodExit = pod.DeletionTimestamp.Time
		}
	}
	// Kubernetes deletes the pods of a Node that it cannot reach, and they may well be running still.
	n.Empty = n.Empty && (n.Ready || n.LastPodExit.IsZero())
	return n
}

func isReady(n *scheduling.Node) bool {
	return n.Condition(corev1.NodeReady).Status == corev1.ConditionTrue
}

// Fault returns what is wrong with a Node.
func Fault(n *scheduling.Node) (f disruption.Fault) {
	for _, t := range tolerated {
		found := n.Condition(t.condition)
		if found.Status == corev1.ConditionFalse || found.Status == corev1.ConditionUnknown && t.condition == corev1.NodeReady {
			f = f.Or(disruption.Fault{What: fmt.Sprintf("its Node's condition %s is %s", t.condition, found.Status), Due: found.LastTransitionTime.Add(t.span)})
		}
	}
	return f
}

// costsToEvict is false for a pod whose deletion cost and priority are so low that Karpenter counts its Node as empty.
func costsToEvict(pod *scheduling.Pod) bool {
	return steering.UsersCost(pod.Pod)+int64(priority(pod))*4 > -1<<27
}

func priority(pod *scheduling.Pod) int32 { return *cmp.Or(pod.Spec.Priority, new(int32)) }

// strandedDaemonSet leaves out one that holds headroom, or that has been preempted. Its priority says that it should give way.
func (s *Simulator) strandedDaemonSet(n *scheduling.Node) string {
	name, daemon := s.Cluster.StrandedDaemonSet(n)
	if daemon == nil || priority(daemon) < 0 || s.changesAt(daemon.CreationTimestamp.Add(strandedWait)) {
		return ""
	}
	for _, pod := range n.Pods() {
		for _, c := range pod.Status.Conditions {
			boundSince := c.Type == corev1.PodScheduled && c.LastTransitionTime.After(daemon.CreationTimestamp.Add(-strandedWait))
			if boundSince && !pod.IsDaemon() && priority(pod) > priority(daemon) {
				return ""
			}
		}
	}
	return name
}

func (s *Simulator) wasLaunchedForStuckDrain(c *state.NodeClaim) bool {
	for _, stuck := range s.stuck {
		replaces := slices.ContainsFunc(s.Moves, func(m *state.Move) bool { return m.ID == c.Move && slices.Contains(m.Claims, stuck.ID) })
		if replaces || s.hasRoomForPodsOf(c, stuck) || s.mayBeForEvictedPods(c, stuck) {
			return !s.Scheduler().Expects(s.Cluster.NodeOf(c.ID))
		}
	}
	return false
}

// mayBeForEvictedPods reports whether a machine is from the first minutes of a drain in its pool, and has never had a pod. Which pods that drain evicted is no longer known.
func (s *Simulator) mayBeForEvictedPods(c, draining *state.NodeClaim) bool {
	n, after := s.Cluster.NodeOf(c.ID), c.Launched.Sub(draining.Termination.At)
	return c.Pool == draining.Pool && after > 0 && after < state.SlowDrain && n.LastPodEvent().IsZero() && !s.holdsBuffer(n)
}

// hasRoomForPodsOf reports whether a machine was launched about when another began to drain, or later, for a pod like one of that one's.
func (s *Simulator) hasRoomForPodsOf(c, draining *state.NodeClaim) bool {
	n := s.Cluster.NodeOf(draining.ID)
	return n != nil && c.Launched.After(draining.Termination.At.Add(-state.MaxLaunching)) && c.Launched.After(draining.Launched) &&
		slices.ContainsFunc(n.ReschedulablePods(), func(p *scheduling.Pod) bool { return c.Workloads[p.Shape] > 0 })
}

// PodBlocker implements disruption.Cluster. Of several pods, it names first one that will go on blocking.
func (s *Simulator) PodBlocker(instanceID string) (first state.Reason, passing bool) {
	for _, pod := range s.Cluster.NodeOf(instanceID).Pods() {
		protected, until := scheduling.Protection(pod.Pod, s.Txn.Now)
		if s.changesAt(until); protected {
			return state.Reasonf(disruption.DoNotDisrupt, "pod %s/%s has the annotation %s: remove that, or wait for the pod to end", pod.Namespace, pod.Name, scheduling.DoNotDisrupt), false
		}
		if pod.DeletionTimestamp != nil || !pod.Reschedulable() {
			continue
		}
		budgets := s.Cluster.Budgets(pod)
		if len(budgets) == 1 && drain.IsTolerated(pod.Pod) {
			return state.Reasonf(disruption.PodBudget, "pod %s/%s tolerates the taint karpenter.sh/disrupted, so it would end with its machine whatever PodDisruptionBudget %s allows: narrow its tolerations",
				pod.Namespace, pod.Name, budgets[0].Name), false
		}
		refusal := drain.RefusalOf(pod, budgets)
		if c := s.claims[instanceID]; refusal.Lasting && c != nil && surge.ObstacleOf(s.Cluster, s.Txn, c, pod.Pod, s.Txn.Now) == "" {
			continue // the budget is met once its successor runs beside it
		}
		if refusal.Lasting {
			return state.Reasonf(disruption.PodBudget, "%s", refusal.Message), false
		} else if refusal.Message != "" {
			first = cmp.Or(first, state.Reasonf(disruption.PodBudget, "%s", refusal.Message))
		}
	}
	return first, first.Code != ""
}
