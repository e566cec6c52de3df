package provisioning

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// available drops the offerings that EC2 has lately refused, and says why if none is left.
func (s *search) available(options []option) ([]option, state.Reason) {
	if len(s.tx.Unavailable().Entries)+len(s.tx.Unavailable().Shifts)+len(s.demand.History.Failed)+len(s.class.Status.CapacityReservations) == 0 {
		return options, state.Reason{}
	}
	var cause compute.Failure
	overQuota := map[compute.CapacityType]int64{} // the lowest price that a quota has refused
	left := narrow(options, func(t *instancetype.Type, f offering) bool {
		failure, blocked := s.blocked(t, f)
		if lowest, ok := overQuota[f.capacity]; failure.Cause == compute.Quota && (!ok || f.Rank < lowest) {
			overQuota[f.capacity] = f.Rank
		}
		if blocked && causeRank(failure.Cause) > causeRank(cause.Cause) {
			cause = failure
		}
		return !blocked
	})
	// More expensive types are under the same quota. As it frees up, they would be launched in place of the cheap ones.
	left = narrow(left, func(_ *instancetype.Type, f offering) bool {
		lowest, ok := overQuota[f.capacity]
		return !ok || f.Rank <= lowest
	})
	if len(left) > 0 {
		return left, state.Reason{}
	}
	if cause.Cause == compute.ZoneShifted {
		return nil, state.Reasonf(string(cause.Cause), "a zonal shift keeps machines out of %s: allow other zones, or wait until it ends", cause.Message)
	}
	if cause.Cause == compute.SubnetFull {
		var full []string
		for _, subnet := range s.class.Status.Subnets {
			if s.full(subnet) {
				full = append(full, subnet.ID)
			}
		}
		cause.Message = "no free address in " + strings.Join(full, ", ")
	}
	cause.Message = cmp.Or(cause.Message, "for all "+strconv.Itoa(len(options))+" types that fit")
	return nil, Refused(cause)
}

// causeRank ranks causes by how much the user can do about them.
func causeRank(c compute.Cause) int {
	if i := slices.Index([]compute.Cause{"", compute.ZoneShifted, compute.InsufficientCapacity, compute.SpotNotEnabled, compute.SubnetFull, compute.Quota}, c); i >= 0 {
		return i
	}
	return 100
}

func (s *search) blocked(t *instancetype.Type, f offering) (compute.Failure, bool) {
	if s.tx.Unavailable().IsShifted(f.subnet.ZoneID, s.tx.Now) {
		return compute.Failure{Cause: compute.ZoneShifted, Message: f.subnet.Zone}, true
	}
	if failure, ok := s.demand.History.Failed[Route{s.pool.Name, f.capacity}]; ok {
		return failure, true
	}
	keys := []state.UnavailableKey{state.SubnetKey(f.subnet.ID), state.OfferingKey(f.capacity, t.Name, f.subnet.Zone, f.labels[requirement.PlacementGroupID])}
	if f.capacity == compute.Spot {
		keys = append(keys, state.AllSpot)
	} else if f.reservation != nil {
		if s.tx.Unavailable().ReservationFull(f.reservation, s.minBatch(), s.tx.Now) {
			return reservationFull(f.reservation), true
		}
		keys = append(keys, state.ReservationKey(f.reservation.ID))
	}
	if s.demand.AllOrNothing {
		keys = append(keys, state.RejectedKey(s.tx.ConfigVersionOf(s.pool), t.Name, f.subnet.Zone))
	}
	for _, key := range keys {
		if mark, ok := s.tx.Unavailable().Blocks(key, s.minBatch(), s.tx.Now); ok {
			if f.reservation != nil && mark.Code == compute.ReservationFull {
				return reservationFull(f.reservation), true
			}
			return compute.Failure{Cause: mark.Cause, Code: mark.Code, Message: mark.Message}, true
		}
	}
	return compute.Failure{}, false
}

func reservationFull(r *api.Reservation) compute.Failure {
	return compute.Failure{Cause: compute.InsufficientCapacity, Code: compute.ReservationFull, Message: "reservation " + r.ID + " is full"}
}
