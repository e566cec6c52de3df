package view

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Request returns a request as users read it. Nodes are the ids of its claims.
func Request(r *state.Request, nodes []string) *api.CapacityRequest {
	reason, message := r.Progress()
	return &api.CapacityRequest{
		TypeMeta: api.TypeOf(api.KindRequest), Metadata: metadata(&r.Identity, r.Versioned), Spec: r.Spec,
		Status: api.RequestStatus{
			Phase: r.Phase, Reason: reason, Message: message, Nodes: nodes, HourlyPrice: api.Price(r.Used[resources.HourlyPrice]),
			Cost: finalCost(r), NodePools: r.Pools,
			ReadyNodes: r.Ready, LeaseEnd: runningLeaseEnd(r),
		},
	}
}

func runningLeaseEnd(r *state.Request) time.Time {
	if r.Termination != nil || !r.Finished.IsZero() {
		return time.Time{}
	}
	return seconds(r.LeaseEnd())
}

// finalCost is zero until the request's last machine has gone.
func finalCost(r *state.Request) api.Price {
	if r.Finished.IsZero() {
		return 0
	}
	return r.Spent
}
