// Package health marks the machines that fail EC2's status checks, for which EC2 sends no event. Package disruption decides what follows.
package health

import (
	"context"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what the controller needs of EC2.
type Cloud interface {
	// Impaired lists the account's instances that fail a status check.
	Impaired(ctx context.Context) ([]string, error)
}

// callTimeout leaves the sweep time for its other work when EC2 does not answer.
const callTimeout = 10 * time.Second

// Reconcile compares the marks with EC2. It makes no call unless some pool may have a machine that would be repaired.
func Reconcile(ctx context.Context, run *reconcile.Run, cloud Cloud, config *state.Txn) error {
	var marked []string
	wanted := false
	for _, p := range config.AllPools() {
		u := config.UsageOf(p.Name)
		marked = append(marked, u.Impaired...)
		wanted = wanted || u.Active > 0 && (p.Static() || len(u.Standby.Machines)+len(u.Impaired) > 0 || config.PodsOn)
	}
	if !wanted {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	impaired, err := cloud.Impaired(call)
	if err != nil {
		return err
	}
	changed := slices.DeleteFunc(slices.Concat(marked, impaired), func(id string) bool {
		return slices.Contains(marked, id) && slices.Contains(impaired, id)
	})
	return run.UpdateClaims(ctx, changed, func(tx *state.Txn, m state.ClaimLookup) error {
		if c := m.Claim; c != nil && c.Active() {
			tx.SetImpaired(c, c.Owner != state.OwnedByRequest && slices.Contains(impaired, c.ID))
		}
		return nil
	})
}
