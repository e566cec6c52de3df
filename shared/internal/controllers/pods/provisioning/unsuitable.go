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

// NodeUnsuitable is the reason of pods that the machine which was launched for them could not take.
const NodeUnsuitable = "NodeUnsuitable"

// unsuitableDelays spaces out machines that are bought in vain, one after another. The first may be bad luck, as
// when another pod has taken its room. The last bounds what piles up in a pool that does not consolidate.
var unsuitableDelays = []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour, 24 * time.Hour}

// backOffIfInVain slows launches down if a Node can take none of its share. The next machine would most likely be the same.
func (r reconciler) backOffIfInVain(c *state.NodeClaim, expected registration.Expected) {
	n, now := r.NodeOf(c), time.Now().UTC()
	bound := n.Shapes()
	maps.DeleteFunc(r.Status.Backoff, func(shape string, why state.Reason) bool { return why.Code == NodeUnsuitable && bound[shape] > 0 })
	if !maps.Equal(n.Lacks(c.Workloads), c.Workloads) {
		return
	}
	for _, shape := range slices.Sorted(maps.Keys(c.Workloads)) {
		pod, previous := expected.Pending(shape), r.Status.Backoff[shape]
		if previous.Code != NodeUnsuitable {
			previous = state.Reason{}
		}
		if pod == nil || now.Before(previous.RetryAt) { // machines that were bought together count once
			continue
		}
		if misfit := scheduling.Fits(r.Cluster(), pod, n); misfit.Code == scheduling.DoesNotFit {
			why := state.Reasonf(NodeUnsuitable, "%s was launched for it and cannot take it (%s): compare that Node with its pool and class, and edit them", c.ID, misfit.Message)
			why.Retries, why.RetryAt = previous.Retries+1, now.Add(unsuitableDelays[min(previous.Retries, len(unsuitableDelays)-1)])
			r.Status.BackOff(shape, why, now)
		}
	}
}

// retryUnsuitableAfterEdit ends those delays once a pool or a class has been edited.
func (r reconciler) retryUnsuitableAfterEdit() {
	var config []byte
	for _, pool := range r.Config.AllPools() {
		config = fmt.Appendln(config, pool.UID, pool.Generation, r.Config.ClassRecord(pool.ClassName()).Generation)
	}
	if digest := cycle.Digest(config); digest != r.Status.ConfigDigest {
		r.Status.ConfigDigest = digest
		maps.DeleteFunc(r.Status.Backoff, func(_ string, why state.Reason) bool { return why.Code == NodeUnsuitable })
	}
}
