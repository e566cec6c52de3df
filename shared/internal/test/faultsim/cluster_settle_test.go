package faultsim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// atRest is how long a cluster must have been left alone to count as settled. It is longer than any pool's consolidateAfter.
const atRest = 2 * time.Minute

// joinTimeout is the readyTimeout of a machine for pods whose pool sets none.
const joinTimeout = 15 * time.Minute

// unserved returns an app that lacks running pods, though machines exist that could hold them. The oldest pods
// go first, so it returns none while the pool's limit leaves no room for the pods of any.
func (w *world) unserved() *app {
	c := w.cluster
	lacking := those(c.apps, func(a *app) bool {
		running := those(c.pods, func(p *pod) bool { return p.app == a && p.gone.IsZero() && kubesim.IsReady(p.Pod) })
		return len(running) < a.replicas && a.millicores != tooLarge
	})
	if len(lacking) == 0 || slices.ContainsFunc(lacking, func(a *app) bool { return !w.limitAllows(1, a.millicores, a.mebibytes, true) }) {
		return nil
	}
	return lacking[0]
}

// These are about what a kubelet keeps from pods.
const reservedMillicores, reservedMebibytes = 80, 1000

// limitAllows reports whether the pool's limit leaves room for a number of machines that each hold some requests.
func (w *world) limitAllows(machines, millicores, mebibytes int64, standbysGiveWay bool) bool {
	spec := w.cluster.pool.last().spec
	if spec.limited == nil {
		return true
	}
	left := spec.limit
	for _, m := range those(w.machinesOf(w.cluster.pool), func(m *machine) bool { return m.running() && (!standbysGiveWay || !m.onStandby()) }) {
		left -= spec.limited.of(m)
	}
	for _, daemon := range w.cluster.daemonMillicores {
		millicores += daemon
	}
	return slices.ContainsFunc(w.cloud.Catalog.Types(), func(t *ec2sim.InstanceType) bool {
		m := &machine{Instance: ec2sim.Instance{VCPUs: t.VCPUs, MemoryMiB: t.MemoryMiB, HourlyPrice: t.OnDemand}}
		holds := cpu.of(m)*1000-reservedMillicores >= millicores && memory.of(m)-reservedMebibytes >= mebibytes
		return holds && t.GPUs == 0 && machines*spec.limited.of(m) <= left
	})
}

// limitAllowsReplacing reports whether the limit leaves room for a machine that holds all of another's pods.
// Replicas that must spread over zones need one each, as they may have come together only while the cluster had no Node in another zone.
func (w *world) limitAllowsReplacing(m *machine) bool {
	var millicores, mebibytes int64
	machines, spread := int64(1), map[*app]int64{}
	for _, p := range w.cluster.podsOn(m) {
		millicores, mebibytes = millicores+p.app.millicores, mebibytes+p.app.mebibytes
		if p.app.spread {
			spread[p.app]++
			machines = max(machines, min(spread[p.app], int64(len(w.cloud.Subnets))))
		}
	}
	return w.limitAllows(machines, millicores, mebibytes, false) // only pods that are pending displace a standby
}

// checkPodsStartPromptly gives the pods a fixed time from the end of the faults. A machine that was bought for them may first have to time out.
func (w *world) checkPodsStartPromptly(s *stack) {
	for w.violation == nil && w.unserved() != nil {
		if time.Since(w.deadline(s)) > joinTimeout {
			w.fail(prompt, "the pods of %s are not all running %s after the faults stopped", w.unserved().name, time.Since(w.calmSince))
		}
		w.sweep()
		w.run(time.Minute)
	}
}

// clusterLeft compares the cluster with EC2, and with the table.
func (w *world) clusterLeft(s *stack) *violation {
	c := w.cluster
	if c == nil {
		return nil
	}
	for _, n := range those(c.Nodes(), func(n *corev1.Node) bool { return n.Name != foreignNode }) {
		switch m := w.machineOf(n); {
		case !m.running():
			return undone(noLeak, "Node %s has outlived %s", n.Name, m.ID)
		case m.onStandby():
		case hasTaint(n, api.TaintUnbound) || hasTaint(n, disruptedTaint) || n.Spec.Unschedulable:
			return undone(taintLifted, "the Node of %s is still tainted: %v", m.ID, n.Spec.Taints)
		case !isReady(n):
			return undone(settles, "the Node of %s is not Ready, and is not replaced", m.ID)
		}
	}
	if a := w.unserved(); a != nil {
		return undone(settles, "the pods of %s are not all running", a.name)
	}
	for _, p := range those(c.pods, func(p *pod) bool { return p.gone.IsZero() && p.app.millicores == tooLarge }) {
		if !slices.ContainsFunc(c.Events(), func(e *corev1.Event) bool { return e.InvolvedObject.UID == p.UID && e.Type == corev1.EventTypeWarning }) {
			return undone(explained, "no event says why pod %s has no machine", p.Name)
		}
	}
	if m := find(w.podMachines(), func(m *machine) bool { return m.running() && !m.onStandby() && len(c.podsOn(m)) == 0 }); m != nil {
		return undone(noLeak, "%s has no pod, and still runs: %s", m.ID, w.whyKept(s, m.ID))
	}
	for _, claim := range must(store.Collect(s.table.Claims(w.ctx, c.pool.name))) {
		m := find(w.machines, func(m *machine) bool { return m.ID == claim.ID })
		if claim.Drifted() && w.limitAllowsReplacing(m) {
			return undone(settles, "%s has drifted, and is not replaced: %s", claim.ID, w.whyKept(s, claim.ID))
		}
	}
	if moves := must(s.table.Moves(w.ctx)); len(moves) > 0 {
		return undone(settles, "a move is still stored: %+v", *moves[0])
	}
	if time.Since(c.changed) < atRest {
		return undone(settles, "the cluster has not come to rest")
	}
	return nil
}

// whyKept returns what the last look for savings said of a machine.
func (w *world) whyKept(s *stack, id string) string {
	var report state.SavingsReport
	if err := s.table.Fill(w.ctx, &report); err != nil {
		panic(err)
	}
	for _, group := range report.Groups {
		if slices.Contains(group.Machines, id) {
			return group.Reason + ": " + group.Message
		}
	}
	return "no reason is given"
}
