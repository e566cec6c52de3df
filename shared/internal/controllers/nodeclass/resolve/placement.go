package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// blockNotice is how long before its end a Capacity Block is given up. EC2 starts
// ending its machines 30 minutes before, and they get ten more to drain.
const blockNotice = 40 * time.Minute

// reservations is ready even with no match, since launches can go on without them.
func (p *resolution) reservations(ctx context.Context) (result, error) {
	var q query
	for _, term := range p.spec.CapacityReservationSelectorTerms {
		if term.ID != "" {
			q.ids = append(q.ids, term.ID)
		}
		if term.ID == "" || len(term.Tags) > 0 {
			s := compute.Selector{Tags: term.Tags, MatchCriteria: term.InstanceMatchCriteria}
			if term.OwnerID != "" {
				s.Owners = []string{term.OwnerID}
			}
			q.others = append(q.others, s)
		}
	}
	found, err := union(ctx, q, p.Cloud.Reservations, func(r api.Reservation) string { return r.ID })
	if err != nil {
		return result{}, err
	}
	p.status.CapacityReservations = nil
	for _, r := range found {
		if !r.EndTime.IsZero() {
			left := r.EndTime.Sub(p.now)
			if left <= 0 {
				continue
			}
			if r.ReservationType == "capacity-block" && left <= blockNotice {
				r.State = "expiring"
			}
		}
		p.status.CapacityReservations = append(p.status.CapacityReservations, r)
	}
	if len(p.spec.CapacityReservationSelectorTerms) > 0 && len(p.status.CapacityReservations) == 0 {
		return ready(fmt.Sprintf("no active capacity reservation in %s has %s, so none is used", p.Deployment.Region, q)), nil
	}
	return ready(""), nil
}

func (p *resolution) placementGroup(ctx context.Context) (result, error) {
	selector := p.spec.PlacementGroupSelector
	if selector == nil {
		p.status.PlacementGroup = nil
		return ready(""), nil
	}
	group, err := p.Cloud.PlacementGroup(ctx, *selector)
	switch {
	case errors.Is(err, compute.ErrNotFound):
		p.status.PlacementGroup = nil
		return failed("PlacementGroupNotFound", "no placement group %q is available in %s; create it, or change spec.placementGroupSelector",
			cmp.Or(selector.ID, selector.Name), p.Deployment.Region), nil
	case err != nil:
		return result{}, err
	}
	p.status.PlacementGroup = &group
	return ready(""), nil
}
