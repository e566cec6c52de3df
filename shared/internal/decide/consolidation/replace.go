package consolidation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// endEmpty ends the machines that have no pod worth keeping them for, the dearest first.
func (l *look) endEmpty(p *pool) {
	empty := l.candidates(p, Empty, (*machine).isEmpty)
	slices.SortStableFunc(empty, func(x, y *machine) int { return cmp.Compare(y.price(), x.price()) })
	l.moveAll(p, Empty, empty, func(*machine) string { return "it is empty" })
}

func (m *machine) isEmpty() bool { return !slices.ContainsFunc(m.pods, costsToEvict) }

// costsToEvict is false for a pod whose deletion cost and priority are so low that Karpenter counts its Node as empty.
func costsToEvict(pod *scheduling.Pod) bool {
	cost, _ := strconv.ParseInt(pod.Annotations[corev1.PodDeletionCost], 10, 32) // one that is malformed counts as none
	if pod.Spec.Priority != nil {
		cost += int64(*pod.Spec.Priority) * 4
	}
	return cost > -1<<27
}

// replaceOutdated replaces the machines that have expired or drifted, the longest first, and those that a DaemonSet has no room on.
func (l *look) replaceOutdated(p *pool) {
	longestFirst := func(machines []*machine) []*machine {
		return slices.SortedStableFunc(slices.Values(machines), func(x, y *machine) int { return x.DriftedSince().Compare(y.DriftedSince()) })
	}
	expired := l.candidates(p, Expired, func(m *machine) bool { return m.Expired })
	l.moveAll(p, Expired, longestFirst(expired), func(m *machine) string {
		return fmt.Sprintf("it has outlived its expireAfter of %s", m.Spec.ExpireAfter)
	})

	drifted := l.candidates(p, Drifted, func(m *machine) bool { return l.isDrifted(p, m) })
	l.moveAll(p, Drifted, longestFirst(drifted), func(m *machine) string { return "it has drifted: " + m.Drift.Message })

	crowded := l.candidates(p, DaemonSetDoesNotFit, func(m *machine) bool { return l.strandedDaemonSet(m) != "" })
	l.moveAll(p, DaemonSetDoesNotFit, crowded, func(m *machine) string { return "it has no room for DaemonSet " + l.strandedDaemonSet(m) })
}

// isDrifted waits until the machines have been compared with the latest edit, as their marks may be out of date before.
func (l *look) isDrifted(p *pool, m *machine) bool {
	return m.Drift.Reason != "" && p.Spec.Disruption.OnDrift != api.Report && p.Checked == l.tx.ConfigVersionOf(p.Pool)
}

// strandedWait lets preemption, or a pod that is ending, make room for a DaemonSet's pod.
const strandedWait = time.Minute

func (l *look) strandedDaemonSet(m *machine) string {
	name, pod := l.Cluster.StrandedDaemonSet(m.node)
	if pod == nil || l.lookAgainAt(pod.CreationTimestamp.Add(strandedWait)) {
		return ""
	}
	return name
}

// maxEffort bounds the machines whose pods one call of moveAll plans for. Its moves bring on the next look, which does the rest.
const maxEffort = 300

// moveAll moves machines in their order, as far as budgets allow. Those that go together are packed together.
func (l *look) moveAll(p *pool, reason Reason, machines []*machine, describe func(*machine) string) {
	together := MaxClaims
	for effort := 0; len(machines) > 0 && l.allowed(p, reason) > 0 && effort < maxEffort; {
		set := machines[:min(len(machines), l.allowed(p, reason), together)]
		t := l.try(set, scheduling.Options{NoLaunch: reason == Empty, Quick: l.Preview || len(machines) > MaxClaims})
		effort += min(t.pods, len(set))
		switch why := l.obstacle(t); {
		case why.Code == "":
			l.start(p, reason, t, describe(set[0]))
			together = min(together*2, MaxClaims)
		case len(set) > 1: // find the one that is in the way
			together = len(set) / 2
			continue
		default:
			set[0].block(why)
		}
		machines = machines[len(set):]
	}
	l.postpone(p, reason, machines)
}

// postpone notes why a look did not get to some machines.
func (l *look) postpone(p *pool, reason Reason, machines []*machine) {
	why := state.Reasonf(Busy, "other machines of the pool go first")
	if l.allowed(p, reason) <= 0 {
		why = p.budgetClosed(reason)
	}
	for _, m := range machines {
		m.block(why)
	}
}
