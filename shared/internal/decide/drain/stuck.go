package drain

import (
	"cmp"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// stuckAfter is how long a drain may evict nothing before it needs a person. It outlasts a boot, or a slow pod's start.
	stuckAfter = 10 * time.Minute
	// surelyStuckAfter takes its place if the cause is one that waiting does not lift.
	surelyStuckAfter = time.Minute
	// declinedRetry is how often room is found again for the pods of a stuck drain that were declined while they had it.
	declinedRetry = time.Hour
)

// Refusal is why a pod cannot be evicted now. The zero Refusal is none.
type Refusal struct {
	Message string
	// Lasting is set if that will not change by itself soon.
	Lasting bool
}

// Or returns the refusal to show of two: a lasting one, else the first.
func (r Refusal) Or(other Refusal) Refusal {
	if r.Message == "" || other.Lasting && !r.Lasting {
		return other
	}
	return r
}

// RefusalOf says what the PodDisruptionBudgets that cover a pod would answer to its eviction.
func RefusalOf(pod *scheduling.Pod, budgets []*policyv1.PodDisruptionBudget) Refusal {
	if len(budgets) == 0 {
		return Refusal{}
	}
	b, name := budgets[0], pod.Namespace+"/"+pod.Name
	switch policy := b.Spec.UnhealthyPodEvictionPolicy; {
	case len(budgets) > 1:
		return Refusal{fmt.Sprintf("pod %s cannot be evicted, as both PodDisruptionBudgets %s and %s cover it: narrow one of them", name, b.Name, budgets[1].Name), true}
	case b.Status.ObservedGeneration < b.Generation: // its status says nothing yet, and the API server refuses too
		return Refusal{Message: fmt.Sprintf("pod %s is held until Kubernetes has worked out what its PodDisruptionBudget %s allows", name, b.Name)}
	case b.Status.DisruptionsAllowed > 0, !pod.IsReady() && policy != nil && *policy == policyv1.AlwaysAllow:
		return Refusal{}
	case b.Status.DesiredHealthy >= b.Status.ExpectedPods:
		return Refusal{fmt.Sprintf("pod %s is held by its PodDisruptionBudget %s, which allows no eviction even with every pod healthy: add replicas, or loosen it", name, b.Name), true}
	}
	return Refusal{Message: fmt.Sprintf("pod %s is held by its PodDisruptionBudget %s, which allows no eviction until more of its pods are healthy", name, b.Name)}
}

// Status returns a claim's NodeStatus after a step, which evicted or deleted some pod or did not.
func (s Step) Status(was state.NodeStatus, removedPods bool, now time.Time) state.NodeStatus {
	status := was
	status.Waiting, status.Emptied = cmp.Or(s.Refusal.Message, s.Waiting), s.Emptied
	status.Blocked, status.Declined, status.Stuck = time.Time{}, time.Time{}, false
	if s.Refusal.Message == "" || removedPods {
		return status
	}
	status.Blocked = cmp.Or(was.Blocked, now)
	waited := now.Sub(status.Blocked)
	status.Stuck = !s.endsSoon && (waited >= stuckAfter || s.Refusal.Lasting && waited >= surelyStuckAfter)
	switch {
	case s.Declined && now.Sub(was.Declined) < declinedRetry:
		status.Declined = was.Declined
	case s.Declined:
		status.Declined = now
	case isBackingOff(was, now):
		status.Declined = was.Declined
		if !s.Refusal.Lasting {
			status.Waiting = was.Waiting // the lack of room is not the cause
		}
	}
	return status
}

// isBackingOff reports whether a drain's pods go without room until the next attempt. One refusal, which may be a passing fault, is not enough.
func isBackingOff(n state.NodeStatus, now time.Time) bool {
	declinedFor := now.Sub(n.Declined)
	return n.Stuck && now.Sub(n.Blocked) >= stuckAfter && declinedFor >= surelyStuckAfter && declinedFor < declinedRetry
}
