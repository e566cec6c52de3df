package reconcile

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// DeletableProfiles returns a listing of instance profiles that leaves out those which machines took with them in a handback.
func (r *Run) DeletableProfiles(cloud ResourceDeleter) func(context.Context, string) ([]compute.Resource, error) {
	return func(ctx context.Context, classUID string) ([]compute.Resource, error) {
		profiles, err := cloud.Profiles(ctx, classUID)
		if err != nil || len(profiles) == 0 {
			return nil, err
		}
		var takeover state.Takeover
		if err := r.Store.Fill(ctx, &takeover); err != nil {
			return nil, err
		}
		return slices.DeleteFunc(profiles, func(p compute.Resource) bool { return takeover.Lends(p.Name) }), nil
	}
}
