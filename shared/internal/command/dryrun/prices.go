package dryrun

import (
	"context"
	"maps"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// PriceParts divides what the launches add to the bill, in dollars an hour.
type PriceParts struct {
	// Instances is at list prices, as overlays adjust them.
	Instances float64 `json:"instances"`
	price.Extras[float64]
	// Covered is what commitments take off.
	Covered float64 `json:"covered,omitempty"`
}

// launchedPrices totals the launches so far.
type launchedPrices struct {
	instances, covered int64
	extras             price.Extras[int64]
}

// addLaunched takes in the machines of one launch, which have been recorded.
func (r *dryRun) addLaunched(claims []*state.NodeClaim) {
	if len(claims) == 0 {
		return
	}
	appraiser, count := r.planner.Appraiser(r.tx), int64(len(claims))
	each, with := appraiser.PriceOf(claims[0]), appraiser.Coverage()
	without := with.Without()
	without.Add(each.Use, -len(claims))
	r.launched.instances += count * each.Instance
	r.launched.extras = r.launched.extras.Plus(each.Extras, count)
	r.launched.covered += with.Covered() - without.Covered()
}

func (r *dryRun) reportPrices() {
	total := &r.launched
	r.EffectiveHourlyPrice = api.Price(max(total.instances+total.extras.Total()-total.covered, 0))
	r.PriceParts = PriceParts{api.Price(total.instances).Dollars(), price.InDollars(total.extras), api.Price(total.covered).Dollars()}
	r.Commitments = r.planner.Appraiser(r.tx).Coverage().Statuses()
}

// reviewPrices does what the workers do after an edit of a Pricing, an overlay, a pool or a class.
func (r *dryRun) reviewPrices(ctx context.Context, _ []manifest.Document) error {
	tx := r.tx
	for _, pool := range tx.PoolsToCount() {
		claims, err := store.Collect(r.store.Claims(ctx, pool))
		if err != nil {
			return err
		}
		tx.RebuildOnDemandIndex(pool, claims)
	}
	before := maps.Clone(tx.OverlayIndex().Entries)
	tx.RecordOverlayCheck(r.planner.OverlayConflicts(tx))
	for _, o := range tx.AllOverlays() {
		if validation := tx.OverlayValidation(o); validation.Status != api.True && before[o.Name].Conflict == "" {
			r.Unready = append(r.Unready, Wait{api.Ref{Kind: api.KindNodeOverlay, Name: o.Name}, validation.Reason, validation.Message})
		}
	}
	tx.Flush()
	return nil
}
