package operator

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
)

// RetryCatalog refreshes the catalog if its last refresh failed.
func (op *Operator) RetryCatalog(ctx context.Context) error {
	run := op.start(ctx)
	defer run.Flush(ctx)
	return catalog.Retry(ctx, run, op.cloud)
}
