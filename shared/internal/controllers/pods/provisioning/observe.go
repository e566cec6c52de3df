package provisioning

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// observe stores what the cluster shows of its DaemonSets, and what the joining Nodes show of their types.
func (r reconciler) observe() {
	r.retryUnsuitableAfterEdit()
	r.Config.Now = time.Now().UTC()
	r.Cluster().Observe(r.Config)
	for _, c := range r.ClaimsWhere(cycle.IsForPods) {
		// A replacement that was too small is ending already, and has the most to show.
		if n := r.NodeOf(c); n != nil && !c.Node.Initialized.IsZero() && c.Node.Opened.IsZero() {
			r.Cluster().ObserveNode(c, n)
		}
	}
	r.Status.Observed = r.Cluster().Observations()
}

// unusedDelays spaces out machines that go unused by the pods that they were launched for, one after another.
// The last bounds what piles up in a pool that does not consolidate.
var unusedDelays = []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour, 24 * time.Hour}

// observeUnbound looks at the pods that a Node opens without. If the machine is at fault, no other like it is launched for them.
// Whatever the cause, their next launch is delayed, since it may fare no better.
func (b *binder) observeUnbound(c *state.NodeClaim, expected registration.Expected) {
	n := b.NodeOf(c)
	bound := n.Shapes()
	maps.DeleteFunc(b.Status.Backoff, func(shape string, why state.Reason) bool {
		return why.Code == scheduling.NodeUnsuitable && bound[shape] > 0
	})
	unused := maps.Equal(n.Lacks(c.Workloads), c.Workloads)
	for _, shape := range slices.Sorted(maps.Keys(c.Workloads)) {
		pod := expected.Pending(shape)
		if pod == nil || bound[shape] > 0 {
			continue
		}
		if message, refused := b.refusals[pod.UID]; refused {
			b.delay(c, shape, state.Reasonf(BindingRefused, "%s", message), unusedDelays)
			continue
		}
		misfit := scheduling.Fits(b.Cluster(), pod, n)
		if misfit.Code != scheduling.DoesNotFit {
			continue
		}
		why := state.Reasonf(scheduling.NodeUnsuitable, "%s was launched for it and cannot take it (%s): compare that Node with its pool and class, and edit them", c.ID, misfit.Message)
		if b.Cluster().ObserveRefusal(c, n, pod) {
			b.delay(c, shape, why, append([]time.Duration{0}, unusedDelays...)) // the next machine is a different one
		} else if unused && !n.HasPodAbove(pod) { // a machine that a higher priority has taken was not wasted
			b.delay(c, shape, why, unusedDelays)
		}
	}
	b.Status.Observed = b.Cluster().Observations()
}

// delay backs off a shape's launches by the next of some delays. Machines that were launched together count once.
func (r reconciler) delay(c *state.NodeClaim, shape string, why state.Reason, delays []time.Duration) {
	previous, now := r.Status.Backoff[shape], time.Now().UTC()
	if previous.Code != why.Code {
		previous = state.Reason{}
	}
	if !c.Launched.Before(previous.RetryAt) {
		why.Retries, why.RetryAt = previous.Retries+1, now.Add(delays[min(previous.Retries, len(delays)-1)])
		r.Status.BackOff(shape, why, now)
	}
}

// retryUnsuitableAfterEdit ends those delays and refusals once a pool or a class has been edited.
func (r reconciler) retryUnsuitableAfterEdit() {
	var config []byte
	for _, pool := range r.Config.AllPools() {
		config = fmt.Appendln(config, pool.UID, pool.Generation, r.Config.ClassRecord(pool.ClassName()).Generation)
	}
	if digest := cycle.Digest(config); digest != r.Status.ConfigDigest {
		r.Status.ConfigDigest = digest
		maps.DeleteFunc(r.Status.Backoff, func(_ string, why state.Reason) bool { return why.Code == scheduling.NodeUnsuitable })
		r.Cluster().ForgetRefusals()
	}
}
