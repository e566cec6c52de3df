package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/arcsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

const inFirstZone = "nodeSelector: {topology.kubernetes.io/zone: us-east-1a}"

// shiftAway takes the cluster out of the first zone, and lets a sweep notice. With no end it is an autoshift.
func (w world) shiftAway(end time.Time) {
	w.Cloud.EKS.EnableZonalShift(account.Cluster)
	w.Cloud.ARC.Start(arcsim.Shift{Cluster: account.Cluster, AwayFrom: w.Cloud.ZoneIDs[0], End: end})
	w.Advance(time.Minute)
}

func (w world) liveInFirstZone() int {
	return len(slices.DeleteFunc(w.live(), func(i ec2sim.Instance) bool { return i.Zone != w.Cloud.Zones[0] }))
}

func TestZonalShiftKeepsLaunchesAndMovesOutOfAZoneUntilItExpires(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(atOnce))
		w.deploy(app("old", 1, "1", inFirstZone))
		first := w.live()[0].ID
		w.shiftAway(time.Now().Add(10 * time.Minute))
		w.scale("old", 0)
		w.apply(request("job", "count: 6"))
		w.deploy(app("web", 1, "8"), app("db", 1, "30", inFirstZone))
		w.wantFilled("job")
		want(t, "the pods that may run anywhere", w.readyPods("web"), 1)
		w.wantPending("ZonalShift", "us-east-1a")
		want(t, "the machines in the zone", w.liveInFirstZone(), 1)
		want(t, "the empty machine's phase", string(w.claim(first).Status.Phase), "Ready")

		w.Advance(10 * time.Minute)
		want(t, "the pods that need the zone", w.readyPods("db"), 1)
		want(t, "whether the empty machine is left", slices.ContainsFunc(w.live(), func(i ec2sim.Instance) bool { return i.ID == first }), false)
	})
}

func TestZonalAutoshiftLastsUntilItIsEndedAndOutlastsSilence(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.shiftAway(time.Time{})
		w.Advance(time.Hour)
		w.Cloud.ARC.Deny("GetManagedResource")
		w.deploy(app("db", 1, "1", inFirstZone))
		w.wantMachines(0, 0)
		wantText(t, w.config().Heartbeat().ShiftProblem, "AccessDenied")

		w.Cloud.ARC.Allow("GetManagedResource")
		w.Cloud.ARC.Cancel(account.Cluster)
		w.Advance(time.Minute + boot)
		want(t, "the ready pods", w.readyPods("db"), 1)
		want(t, "the problem", w.config().Heartbeat().ShiftProblem, "")
	})
}
