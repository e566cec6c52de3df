package reconcile

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Planner returns a planner for the catalog that a pointer names. The process keeps the latest one.
func (r *Run) Planner(ctx context.Context, pointer *state.CatalogPointer) (*provisioning.Planner, error) {
	if r.planner == nil || r.planner.CatalogID() != pointer.ID {
		catalog, err := r.Store.Catalog(ctx, pointer)
		if err != nil {
			return nil, err
		}
		r.planner = provisioning.New(r.Deployment, catalog)
	}
	return r.planner, nil
}
