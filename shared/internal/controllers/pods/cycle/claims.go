package cycle

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxClaimsAge bounds how long a pool's claims are trusted to be as they were read.
const maxClaimsAge = 10 * time.Minute

// poolClaims is all of a pool's claims, as of a version of its usage.
type poolClaims struct {
	claims  []*state.NodeClaim
	version int64
	checked state.ConfigVersion
	read    time.Time
}

// AllClaims returns every claim by id. It reads only the pools for pods that have changed, and the others after an edit, and now and then.
func (cy *Cycle) AllClaims(ctx context.Context) (map[string]*state.NodeClaim, error) {
	pools, all := map[string]poolClaims{}, map[string]*state.NodeClaim{}
	for _, pool := range cy.Config.AllPools() {
		u, known := cy.Config.UsageOf(pool.Name), cy.pools[pool.Name]
		if u.Machines == 0 {
			continue
		}
		if time.Since(known.read) > maxClaimsAge || known.checked != pool.Checked || known.version != u.Version && cy.MovesPods(pool) {
			claims, err := store.Collect(cy.Run.Store.Claims(ctx, pool.Name))
			if err != nil {
				return nil, err
			}
			known = poolClaims{claims, u.Version, pool.Checked, time.Now()}
		}
		pools[pool.Name] = known
		for _, c := range known.claims {
			all[c.ID] = c
		}
	}
	cy.pools = pools
	maps.Copy(all, cy.Claims)
	return all, nil
}

// MovesPods reports whether a pool's moves need room for pods. That includes one that no longer takes pending pods, as long as it has machines for them.
func (cy *Cycle) MovesPods(pool *state.Pool) bool {
	return pool.Listing().Pods || pool.Deleting() || slices.ContainsFunc(cy.pools[pool.Name].claims, IsForPods)
}

// IsForPods reports whether a machine was launched or adopted for pods.
func IsForPods(c *state.NodeClaim) bool { return c.Owner == state.OwnedByPods }

// ScanGap spaces out the work whose cost grows with the cluster, so that it takes a small part of the time in which pods could be served.
func (cy *Cycle) ScanGap() time.Duration {
	return 10*time.Second + 50*time.Millisecond*time.Duration(len(cy.Cluster().Nodes()))
}
