package consolidation

import (
	"cmp"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// firstPodsWait is how long kube-scheduler gets to use a Node that has just opened. It retries a pod within ten seconds.
const firstPodsWait = 15 * time.Second

// blocker says what keeps a machine from going for a reason, budgets aside. The zero Reason is nothing.
func (l *look) blocker(p *pool, m *machine, reason Reason) state.Reason {
	if reason.isForced() {
		return state.Reason{}
	}
	if m.node.Annotations[scheduling.DoNotDisrupt] == "true" || m.Annotations[scheduling.DoNotDisrupt] == "true" {
		return state.Reasonf(DoNotDisrupt, "it has the annotation %s: remove that to let it go", scheduling.DoNotDisrupt)
	}
	switch {
	case reason == Empty || reason == Underutilized:
		return cmp.Or(l.policyBlocker(p, m, reason), l.podBlocker(m))
	case m.Spec.TerminationGracePeriod.Value() > 0:
		return state.Reason{} // as in Karpenter: the drain will end, whatever its pods say
	}
	return l.podBlocker(m)
}

func (l *look) policyBlocker(p *pool, m *machine, reason Reason) state.Reason {
	d := &p.Spec.Disruption
	switch settled := m.settledAt(d.ConsolidateAfter.Value()); {
	case d.ConsolidateAfter == api.Never:
		return state.Reasonf(Policy, "the pool's consolidateAfter is Never")
	case reason == Underutilized && d.ConsolidationPolicy == "WhenEmpty":
		return state.Reasonf(Policy, "it has pods, and the pool's consolidationPolicy is WhenEmpty")
	case !l.Preview && l.lookAgainAt(settled):
		return state.Reasonf(NotSettled, "it is new, or a pod has come or gone within consolidateAfter, so it stays until %s", settled.UTC().Format("15:04:05 MST"))
	}
	return state.Reason{}
}

// settledAt returns when the machine will have been left alone for long enough.
func (m *machine) settledAt(consolidateAfter time.Duration) time.Time {
	opened, quiet := m.Node.Opened.Add(max(consolidateAfter, firstPodsWait)), m.node.LastPodEvent().Add(consolidateAfter)
	if consolidateAfter > 0 && quiet.After(opened) { // with none, an API server whose clock is ahead must not cause a wait
		return quiet
	}
	return opened
}

// podBlocker names the first pod that may not be evicted now.
func (l *look) podBlocker(m *machine) state.Reason {
	for _, pod := range m.node.Pods() {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if l.isProtected(pod) {
			return state.Reasonf(DoNotDisrupt, "pod %s/%s has the annotation %s: remove that, or wait for the pod to end", pod.Namespace, pod.Name, scheduling.DoNotDisrupt)
		}
		if !pod.Reschedulable() {
			continue
		}
		switch budgets := l.Cluster.Budgets(pod); {
		case len(budgets) > 1:
			return state.Reasonf(PodBudget, "pod %s/%s cannot be evicted, as both PodDisruptionBudgets %s and %s cover it: narrow one of them",
				pod.Namespace, pod.Name, budgets[0].Name, budgets[1].Name)
		case len(budgets) == 1 && drain.IsTolerated(pod.Pod):
			return state.Reasonf(PodBudget, "pod %s/%s tolerates the taint karpenter.sh/disrupted, so it would end with its machine whatever PodDisruptionBudget %s allows: narrow its tolerations",
				pod.Namespace, pod.Name, budgets[0].Name)
		case len(budgets) == 1 && !allowsEviction(budgets[0], pod):
			return state.Reasonf(PodBudget, "PodDisruptionBudget %s/%s allows no eviction of pod %s now: wait, add replicas, or loosen it",
				pod.Namespace, budgets[0].Name, pod.Name)
		}
	}
	return state.Reason{}
}

func allowsEviction(b *policyv1.PodDisruptionBudget, pod *scheduling.Pod) bool {
	policy := b.Spec.UnhealthyPodEvictionPolicy
	return b.Status.DisruptionsAllowed > 0 || !pod.IsReady() && policy != nil && *policy == policyv1.AlwaysAllow
}

func (l *look) isProtected(pod *scheduling.Pod) bool {
	protected, until := scheduling.Protection(pod.Pod, l.tx.Now)
	l.lookAgainAt(until)
	return protected
}
