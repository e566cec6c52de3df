package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// priceMargin times the cheapest offering is the price cap. It leaves EC2 a choice, and lets on-demand stand in for Spot.
	priceMargin = 4
	// leastPriceCap applies where the cheapest offering is a reservation, which is free.
	leastPriceCap = 10_000
	// cleanupTimeout covers a slow shutdown, and the workers' asking EC2 when no event tells them.
	cleanupTimeout = 10 * time.Minute
)

// Trial is a launch that has been priced, and not yet made.
type Trial struct {
	request *api.CapacityRequest
	timeout time.Duration
	// forRunners is set if a RunnerProfile names the pool.
	forRunners bool
	// joins is set if pods are on, and Fleetwright writes the machine's boot data for the cluster.
	joins bool
	// Cost says, for people, what it may cost.
	Cost string
	// ReplayAfter is how old the client token must be for its last replay. The machine has ended before that wait.
	ReplayAfter time.Duration
}

// Estimate plans one small machine in a pool, which is given timeout to be ready. It changes nothing.
func (d *Doctor) Estimate(ctx context.Context, pool string, timeout time.Duration) (*Trial, error) {
	tx, err := d.store.Begin(ctx, state.Scope{All: true})
	if err != nil {
		return nil, err
	}
	catalog, err := d.store.Catalog(ctx, tx.Catalog())
	if err != nil {
		return nil, err
	}
	d.deployment.Cluster = tx.Catalog().Cluster
	planner := provisioning.New(d.deployment, catalog)

	// The smallest types cannot run a kubelet, so they are the second choice.
	var why state.Reason
	image, forRunners := runnerImageOf(tx.Snapshot, pool)
	for _, size := range []api.Resources{{"memory": "2Gi"}, nil} {
		demand := provisioning.Demand{Pool: pool, Owner: state.OwnedByRequest, Count: 1, Need: resources.Of(size), RunnerImage: image}
		var l *state.Launch
		if l, why = planner.Next(tx, demand); l == nil {
			continue
		}
		demand.MaxList = new(max(priceMargin*l.Candidates[0].Offerings[0].Price, leastPriceCap))
		if l, why = planner.Next(tx, demand); l != nil {
			trial, err := newTrial(l, api.RequestSpec{NodePool: pool, Count: 1, Resources: size, RunnerImage: image, MaxHourlyPrice: api.Price(*demand.MaxList)}, timeout)
			if err != nil {
				return nil, err
			}
			trial.forRunners = forRunners
			trial.joins = tx.Catalog().Pods && image == "" && amifamily.Of(&tx.Class(l.ClaimTemplate.Class()).Spec) != api.Custom
			return trial, nil
		}
	}
	return nil, cmp.Or(tx.Err(), fmt.Errorf("pool %q cannot launch a machine now: %s: %s", pool, why.Code, why.Message))
}

func newTrial(l *state.Launch, spec api.RequestSpec, timeout time.Duration) (*Trial, error) {
	for _, template := range l.Templates {
		for _, disk := range template.Disks {
			if deleted := disk.EBS.DeleteOnTermination; deleted != nil && !*deleted {
				return nil, fmt.Errorf("class %q keeps volume %s when a machine ends, so it would be left behind; name a pool of another class",
					l.ClaimTemplate.Class(), disk.Device)
			}
		}
	}
	// The deadline and the lease end the machine if this process is killed. The replay must come within the lease.
	lease := timeout + checkTimeout
	name := "doctor-" + strings.ToLower(rand.Text()[:10])
	spec.Deadline, spec.Lease = api.Duration(timeout.String()), api.Duration(lease.String())
	spec.Tags = map[string]string{state.DiagnosticTag: name}

	cheapest, longest := l.Candidates[0], lease+l.ClaimTemplate.Spec.TerminationGracePeriod.Value()
	return &Trial{
		request: &api.CapacityRequest{Metadata: api.ObjectMeta{Name: name}, Spec: spec}, timeout: timeout,
		Cost: fmt.Sprintf("Request %s launches one machine in pool %q for a few minutes, probably a %s %s at $%.4f an hour and never above $%.4f, "+
			"plus its disks and any license.\nIf this command is killed, the machine's lease ends it within %s, for at most $%.4f.",
			name, spec.NodePool, l.CapacityType(), cheapest.Name, api.Price(cheapest.Offerings[0].Price).Dollars(), spec.MaxHourlyPrice.Dollars(),
			longest, spec.MaxHourlyPrice.Dollars()*longest.Hours()),
	}, nil
}
