package standby

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Tagger changes machines' tags in EC2.
type Tagger interface {
	Retag(ctx context.Context, ids []string, set tags.Set, remove []string) error
}

// TagAdopted gives the adopted machines of the named pools their requests' tags in EC2, and only then notes that.
func TagAdopted(ctx context.Context, run *reconcile.Run, cloud Tagger, pools []string) {
	run.ReconcileEach(ctx, reconcile.AdoptedTags, pools, func(pool string) error { return tagAdopted(ctx, run, cloud, pool) })
}

func tagAdopted(ctx context.Context, run *reconcile.Run, cloud Tagger, pool string) error {
	scope := state.Scope{Pools: []string{pool}}
	tx, err := run.Store.Begin(ctx, scope)
	if err != nil {
		return err
	}
	done := tx.UsageOf(pool).Standby.Untagged
	claims, err := run.Store.ClaimsByID(ctx, done)
	if err != nil {
		return err
	}
	var errs []error
	for _, group := range groupByTags(claims) {
		if err := cloud.Retag(ctx, group.ids, group.set, nil); err != nil {
			errs = append(errs, err)
			done = slices.DeleteFunc(done, func(id string) bool { return slices.Contains(group.ids, id) })
		}
	}
	return errors.Join(append(errs, run.Update(ctx, scope, func(tx *state.Txn) error {
		tx.MarkTagged(pool, done)
		return nil
	}))...)
}

// tagGroup is machines that one call can tag.
type tagGroup struct {
	set tags.Set
	ids []string
}

func groupByTags(claims []*state.NodeClaim) (groups []tagGroup) {
	for _, c := range claims {
		set := c.TagsOfRequest()
		if i := slices.IndexFunc(groups, func(g tagGroup) bool { return maps.Equal(g.set, set) }); i >= 0 {
			groups[i].ids = append(groups[i].ids, c.ID)
		} else {
			groups = append(groups, tagGroup{set, []string{c.ID}})
		}
	}
	return groups
}
