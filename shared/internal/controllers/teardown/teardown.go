// Package teardown removes what a deployment has made in EC2 and IAM, while its
// workers and its table are still there. Every step can be repeated.
package teardown

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what the teardown needs of EC2 and IAM.
type Cloud interface {
	reconcile.Terminator
	reconcile.ResourceDeleter
	Owned(ctx context.Context) ([]compute.Instance, error)
	Instances(ctx context.Context, ids []string) ([]compute.Instance, error)
}

const (
	// frozenFor outlasts the rest of a stack's deletion.
	frozenFor = time.Hour
	poll      = 5 * time.Second
)

// Run refuses while machines run, unless it may terminate them. Its errors say what to do next.
func Run(ctx context.Context, run *reconcile.Run, cloud Cloud, terminate bool) error {
	if err := HandBack(ctx, run); err != nil {
		return err
	}
	// Launches are frozen first, or a launch could slip in behind the count.
	err := setFreeze(ctx, run, frozenFor)
	if err == nil {
		err = remove(ctx, run, cloud, terminate)
	}
	if err == nil {
		if run.Deployment.Pods {
			ReleaseNodes(ctx, run)
		}
		return nil
	}
	// CloudFormation now keeps the stack, so the deployment has to work again.
	if thawErr := setFreeze(ctx, run, 0); thawErr != nil {
		return fmt.Errorf("%w. Launches may be refused for up to an hour, or until the next destroy ends: %w", err, thawErr)
	}
	run.Requeue(reconcile.PendingRequests, reconcile.AllPending)
	return err
}

func remove(ctx context.Context, run *reconcile.Run, cloud Cloud, terminate bool) error {
	for purged := false; ; {
		machines, open, err := remaining(ctx, run, cloud)
		switch {
		case err != nil:
			return resumable(err)
		case len(machines.running) > 0 && !terminate:
			return fmt.Errorf("machines are running: %s. Delete their requests and static pools, then destroy again", list(machines.running))
		case len(machines.running)+len(machines.shuttingDown)+open == 0 && purged:
			return nil
		case len(machines.running)+len(machines.shuttingDown)+open == 0:
			if err := purge(ctx, run, cloud); err != nil {
				return resumable(err)
			}
			// They are counted once more, since a launch can be seen to have closed before its claims can be read.
			purged = true
			continue
		case reconcile.NearDeadline(ctx):
			return resumable(fmt.Errorf("%d launches are open and these machines are not terminated yet: %s",
				open, list(slices.Concat(machines.running, machines.shuttingDown))))
		}
		if _, err := cloud.Terminate(ctx, machines.running); err != nil {
			return resumable(err)
		}
		if err := retry.Sleep(ctx, poll); err != nil {
			return resumable(err)
		}
	}
}

// resumable adds the way out to an error that is not nil.
func resumable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w. Destroy again to go on; until then the deployment works as before", err)
}

// setFreeze stores the freeze, and then copies it to each pool. A pool that is created in between copies it itself.
func setFreeze(ctx context.Context, run *reconcile.Run, d time.Duration) error {
	err := run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		tx.Freeze().Until = tx.Now.Add(d)
		tx.Put(tx.Freeze())
		return nil
	})
	if err != nil {
		return err
	}
	snapshot, err := run.Store.Snapshot(ctx)
	if err != nil {
		return err
	}
	for _, pool := range snapshot.PoolNames() {
		err = errors.Join(err, run.Update(ctx, state.Scope{Pools: []string{pool}}, func(tx *state.Txn) error {
			if tx.Pool(pool) != nil {
				tx.CopyFreeze(pool)
			}
			return nil
		}))
	}
	return err
}

// instanceLists lists the machines that are not terminated. Those leaving still hold their network and profile.
type instanceLists struct{ running, shuttingDown []string }

// remaining asks both the table and EC2: a new machine may be hidden in one, and an orphan is missing from the other.
func remaining(ctx context.Context, run *reconcile.Run, cloud Cloud) (c instanceLists, open int, err error) {
	tx, err := run.Store.Begin(ctx, state.Scope{All: true})
	if err != nil {
		return c, 0, err
	}
	for _, pool := range tx.PoolNames() {
		open += len(tx.UsageOf(pool).InFlight)
	}
	states := map[string]compute.State{}
	for claim, err := range run.Store.Claims(ctx, tx.PoolNames()...) {
		if err != nil {
			return c, 0, err
		}
		states[claim.ID] = compute.Pending // until EC2 says otherwise, or the workers give it up
	}
	claimed, err := cloud.Instances(ctx, slices.Sorted(maps.Keys(states)))
	if err != nil {
		return c, 0, err
	}
	owned, err := stillOwned(ctx, run, cloud)
	if err != nil {
		return c, 0, err
	}
	for _, instance := range slices.Concat(owned, claimed) {
		states[instance.ID] = instance.State
	}
	for _, id := range slices.Sorted(maps.Keys(states)) {
		if states[id] == compute.ShuttingDown {
			c.shuttingDown = append(c.shuttingDown, id)
		} else if states[id] != compute.Terminated {
			c.running = append(c.running, id)
		}
	}
	return c, open, nil
}

// purge repeats until a listing is empty, since a worker may have been creating something when the freeze began.
func purge(ctx context.Context, run *reconcile.Run, cloud Cloud) error {
	for !reconcile.NearDeadline(ctx) {
		if err := retry.Sleep(ctx, poll); err != nil {
			return err
		}
		templates, err := reconcile.DeleteAll(ctx, "", cloud.Templates, cloud.DeleteTemplate)
		if err != nil {
			return err
		}
		profiles, err := reconcile.DeleteAll(ctx, "", run.DeletableProfiles(cloud), cloud.DeleteProfile)
		if err != nil || templates+profiles == 0 {
			return err
		}
	}
	return errors.New("templates or profiles are left")
}

// list stays within the 4 KB that CloudFormation takes for a response.
func list(ids []string) string {
	const most = 40
	if len(ids) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:most], ", "), len(ids)-most)
	}
	return strings.Join(ids, ", ")
}
