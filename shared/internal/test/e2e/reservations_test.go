package e2e

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// reserve adds a reservation of m5.2xlarge, and returns the line with which a class selects it.
func (w world) reserve(r ec2sim.Reservation) string {
	r.InstanceType, r.Zone = "m5.2xlarge", w.Cloud.Zones[0]
	return "capacityReservationSelectorTerms: [{id: " + w.Cloud.EC2.AddReservation(r) + "}]"
}

func TestAFullReservationSaysSoAndIsUsedAsSoonAsItFrees(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(w.reserve(ec2sim.Reservation{Count: 1})), pool("."+anyCapacity), request("first"))
		w.Advance(6 * time.Minute) // the class now shows it full
		w.apply(request("second", only(requirement.CapacityType, "reserved")))
		w.wantRequest("second", api.Pending, "InsufficientCapacity", "is full", "enlarge it")

		w.apply(deletion(api.KindRequest, "first"))
		w.wantFilled("second")
		w.apply(deletion(api.KindRequest, "second"))
		w.apply(request("third"))
		want(t, "the capacity type of a request that could have bought another", w.machineOf("third").CapacityType, ec2sim.Reserved)
	})
}

func TestAMachineOfALapsedReservationCountsAtItsPrice(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		selector := w.reserve(ec2sim.Reservation{Count: 2, End: time.Now().Add(10 * time.Minute)})
		w.apply(class(selector), pool("."+anyCapacity, "limits: {hourlyPrice: 0.5}"), request("job", "count: 2"))
		want(t, "the price while reserved", w.request("job").HourlyPrice, 0)

		w.Advance(12 * time.Minute)
		for _, claim := range w.claims() {
			want(t, "the capacity type", claim.Metadata.Labels[requirement.CapacityType], "on-demand")
		}
		price := must(w.Cloud.Catalog.Only("m5.2xlarge")).Types()[0].OnDemand
		want(t, "the price", int64(w.request("job").HourlyPrice), 2*price)
		w.apply(request("more"))
		w.wantRequest("more", api.Pending, "LimitReached", "hourlyPrice")
		w.wantMachines(2, 2)
	})
}

func TestALapsedReservationCountsAgainstItsQuotaInOtherPools(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		selector := w.reserve(ec2sim.Reservation{Count: 2, End: time.Now().Add(10 * time.Minute)})
		w.apply(class(selector), teamPool("reserved", "."+anyCapacity), teamPool("other"), quota("limits: {hourlyPrice: 0.7}"))
		w.apply(request("job", "nodePool: reserved", "count: 2"), request("before", "nodePool: other"))
		w.wantMachines(3, 3)
		w.Advance(12 * time.Minute)
		w.apply(request("after", "nodePool: other"))
		w.wantRequest("after", api.Pending, "LimitReached", `quota "research"`)
	})
}

func TestCapacityBlockMachinesAreWarnedWhateverBecomesOfTheirClass(t *testing.T) {
	for name, change := range map[string][]string{
		"it is being deleted":       {deletion(api.KindNodeClass, "default")},
		"their pool uses a new one": {namedClass("next"), pool("."+anyCapacity, ".nodeClassRef: {name: next}")},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				selector := w.reserve(ec2sim.Reservation{Count: 2, Type: "capacity-block", End: time.Now().Add(time.Hour)})
				w.apply(class(selector), pool("."+anyCapacity), request("job", "count: 2", "allOrNothing: true", only(requirement.CapacityType, "reserved")))
				want(t, "the number of allocation strategies", len(fleetValues(w.Calls("capacity", "CreateFleet")[0], ".AllocationStrategy")), 0)
				w.apply(change...)
				w.Advance(25 * time.Minute) // EC2 starts on a block 30 minutes before its end
				want(t, "the number draining", len(w.draining()), 2)
				w.Advance(6 * time.Minute)
				w.wantRequest("job", api.Ended, "ReservationInterrupted", "Capacity Block")
			})
		})
	}
}
