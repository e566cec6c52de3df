package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func standby(count int, more ...string) string {
	return fmt.Sprintf("standby: {count: %d, resources: {cpu: 2, memory: 4Gi}, %s}", count, slices.Concat(more, []string{""})[0])
}

// standbys returns the ids of the machines that wait to be adopted.
func (w world) standbys() (ids []string) {
	for _, c := range w.claims() {
		if c.Metadata.Labels[api.LabelStandby] == "true" && c.Metadata.DeletionTimestamp.IsZero() {
			ids = append(ids, c.Metadata.Name)
		}
	}
	return ids
}

func (w world) wantAdopted(request string, from []string, count int) {
	w.T.Helper()
	adopted := slices.DeleteFunc(w.wantFilled(request), func(id string) bool { return !slices.Contains(from, id) })
	want(w.T, "the number of standbys that "+request+" has", len(adopted), count)
}

func (w world) instance(id string) *ec2sim.Instance {
	all := w.launched()
	return &all[slices.IndexFunc(all, func(i ec2sim.Instance) bool { return i.ID == id })]
}

func TestARequestAdoptsAStandbyWhichIsRefilled(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class("tags: {team: shared}"), pool(fewTypes, standby(2)))
		before := w.standbys()
		w.wantMachines(2, 2)
		want(t, "whether they share a zone", w.live()[0].Zone == w.live()[1].Zone, false)
		w.Advance(30 * time.Minute)

		w.apply(request("job", "tags: {team: ml}", "lease: 1h"))
		w.wantAdopted("job", before, 1)
		id := w.wantFilled("job")[0]
		want(t, "the adopter", details[api.NodeClaim](w, api.NodeClaimAdopted)[0].Metadata.Labels[api.LabelRequest], "job")
		want(t, "the machine's tag", w.instance(id).Tags["team"], "ml")
		want(t, "the lease", time.Until(w.request("job").LeaseEnd).Round(time.Minute), time.Hour)
		w.wantMachines(3, 3)

		w.apply(request("large", "resources: {cpu: 16}"))
		want(t, "the status", *w.pool("default").Status.Standby, api.StandbyStatus{Nodes: 2, Ready: 2, Hits: 1, Misses: 1})

		w.apply(class("tags: {team: edited}", "userData: echo edited"))
		w.Advance(30 * time.Minute)
		want(t, "whether the adopted machine outlives an edit", w.instance(id).Live(), true)
		want(t, "its tag", w.instance(id).Tags["team"], "ml")

		w.apply(deletion(api.KindRequest, "job"))
		want(t, "whether a used machine is kept", w.instance(id).Live(), false)
		report := must(w.store.Cost(t.Context(), state.ByRequest, time.Now().Add(-state.Day)))
		hours := float64(report.DollarsByName()["job"]) / float64(w.instance(id).HourlyPrice)
		want(t, "the time that the request pays for", time.Duration(hours*float64(time.Hour)).Round(time.Minute), 30*time.Minute)
		w.wantCost(state.ByInstanceType, time.Now().Truncate(state.Day), func(i ec2sim.Instance) string { return i.Type })
	})
}

func TestRacingRequestsNeverShareAStandby(t *testing.T) {
	for _, c := range []struct{ standbys, requests, batch int }{{3, 10, 1}, {100, 100, 100}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(fewTypes, standby(c.standbys)))
				before, holders := w.standbys(), map[string]int{}
				for i := range c.requests {
					w.send(request(fmt.Sprint("job-", i), "tags: {for: jobs}"))
				}
				w.deliverTogether(c.batch)
				w.Settle()
				for i := range c.requests {
					for _, id := range w.wantFilled(fmt.Sprint("job-", i)) {
						holders[id]++
					}
				}
				want(t, "the number of machines held", len(holders), c.requests)
				for _, id := range before {
					want(t, "the holders of "+id, holders[id], 1)
				}
				w.wantMachines(c.standbys+c.requests, c.standbys+c.requests)
			})
		})
	}
}

func TestALargeRequestTakesEveryStandbyAndLaunchesTheRest(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(fewTypes, standby(50)))
		before := w.standbys()
		w.apply(request("job", "count: 60"))
		w.wantAdopted("job", before, 50)
		w.wantMachines(110, 110)
	})
}

func TestADriftedStandbyIsReplacedAndNeverAdopted(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(fewTypes, standby(2)))
		before := w.standbys()
		w.apply(class("userData: echo edited"), request("job"))
		w.wantAdopted("job", before, 0)
		w.wantMachines(3, 5)
		want(t, "the number of sweep calls", w.Count("sweep", ""), 0)
	})
}

func TestStandbysFollowTheirSpec(t *testing.T) {
	for name, c := range map[string]struct {
		change     string
		live, ever int
	}{
		"fewer":                {pool(fewTypes, standby(1)), 1, 2},
		"none":                 {pool(fewTypes), 0, 2},
		"larger":               {pool(fewTypes, "standby: {count: 2, resources: {cpu: 4}}"), 2, 4},
		"a maxAge":             {pool(fewTypes, standby(2, "maxAge: 10m")), 2, 4},
		"larger, and expiring": {pool(fewTypes, "standby: {count: 2, resources: {cpu: 4}}", ".expireAfter: 10m"), 2, 6},
		"an unrelated edit":    {pool(fewTypes, standby(2), "weight: 5"), 2, 2},
		"the pool is deleted":  {deletion(api.KindNodePool, "default"), 0, 2},
		"its class is deleted": {deletion(api.KindNodeClass, "default"), 0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(_ *testing.T, w world) {
				w.apply(class(), pool(fewTypes, standby(2)))
				w.apply(c.change)
				w.Advance(12 * time.Minute)
				w.wantMachines(c.live, c.ever)
			})
		})
	}
}

func TestStandbysAreKeptOnlyWithinTheirSchedule(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		opens := time.Now().UTC().Add(5 * time.Minute)
		w.apply(class(), pool(fewTypes, standby(2, fmt.Sprintf(`schedule: "%d %d * * *", duration: 10m`, opens.Minute(), opens.Hour()))))
		w.wantMachines(0, 0)
		w.Advance(7 * time.Minute)
		w.apply(request("job"))
		w.wantMachines(3, 3)
		w.Advance(10 * time.Minute)
		w.wantMachines(1, 3)
	})
}

func TestStandbysGiveWayToDemandThatWaits(t *testing.T) {
	for name, config := range map[string][]string{
		"for their pool": {pool(fewTypes, standby(3), "limits: {cpu: 8}")},
		"for a quota":    {quota("limits: {cpu: 8}"), teamPool("default", fewTypes), teamPool("warm", standby(3))},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(append([]string{class()}, config...)...)
				w.wantMachines(3, 3)
				w.apply(request("job", "nodePool: default", "resources: {cpu: 4}"))
				w.wantFilled("job")
				w.wantMachines(3, 4)
				want(t, "the reason", details[api.NodeClaim](w, api.NodeClaimDraining)[0].Status.Conditions.Get(api.Draining).Reason, "GaveWay")
				w.apply(deletion(api.KindRequest, "job"))
				want(t, "the number of standbys", len(w.standbys()), 3)
				want(t, "the number of sweep calls", w.Count("sweep", ""), 0)
			})
		})
	}
}

func TestRequestsAtALimitWaitForStandbysThatAreBooting(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		const n = 30
		w.apply(class(), pool(fewTypes, standby(n), fmt.Sprintf("limits: {nodes: %d}", n), ".readyTimeout: 10m"))
		before, ready := w.standbys(), ""
		for i, id := range before {
			w.send(request(fmt.Sprint("job-", i), "tags: {for: jobs}"))
			ready += signal(id, api.SignalReady) + "---\n"
		}
		w.Settle()
		w.wantRequest("job-0", api.Pending, "LimitReached")
		w.apply(ready)
		for i := range n {
			w.wantAdopted(fmt.Sprint("job-", i), before, 1)
		}
		w.wantMachines(n, n)
	})
}

func TestAnInterruptedStandbyIsReplacedAndNeverAdopted(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(fewTypes, standby(1), ".terminationGracePeriod: 5m"))
		before := w.standbys()
		w.Cloud.EC2.InterruptSpot(before[0])
		w.Settle()
		refilled := w.standbys()
		w.apply(request("job"))
		w.wantAdopted("job", before, 0)
		w.wantAdopted("job", refilled, 1)
	})
}

func TestStandbysThatEndThemselvesAtOncePauseTheirPool(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(fewTypes, standby(1)))
		for range 3 {
			w.apply(signal(w.standbys()[0], api.SignalDone))
		}
		w.wantMachines(0, 3)
		wantCondition(t, w.pool("default").Status.Conditions, api.StandbyFilled, api.False, "NodePoolPaused", "signalled done")
	})
}

func TestAnAdoptionSurvivesACrashAtAnyCall(t *testing.T) {
	crashAtEachCall(t,
		func(w world) { w.apply(class(), pool(oneType, standby(1))) },
		func(w world) { w.apply(request("job", "tags: {team: ml}")) },
		func(w world) {
			first := w.launched()[0]
			w.wantAdopted("job", []string{first.ID}, 1)
			w.wantMachines(2, 2)
			want(w.T, "the machine's tag", first.Tags["team"], "ml")
			want(w.T, "whether Adopted was sent", len(w.Events(api.NodeClaimAdopted)) > 0, true)
		})
}

func TestAStandbyGivesWayToPodsAndIsNotRefilledInTheirPlace(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.apply(pool(fewTypes, standby(1), neverMoved, "limits: {nodes: 1}"))
		w.Advance(boot)
		w.deploy(app("large", 1, "7"))
		w.Advance(10 * time.Minute)
		w.wantAtRest()
		w.wantMachines(1, 2)
	})
}

func TestAStandbyWhoseLaunchIsUnansweredForHoursGetsNoPod(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			switch {
			case call.Action == "CreateFleet" && !bytes.Contains(call.Body, []byte("DryRun")):
				return loseReply(call, serve)
			case call.Action == "DescribeInstances" && bytes.Contains(call.Body, []byte("=tag")):
				return throttle(call, serve)
			}
			return serve(), nil
		}
		w.Send(deployment.NodeClassQueue, pool(standby(1)))
		w.RunUntil(time.Now().Add(2 * time.Hour))
		want(t, "the number of claims", len(w.claims()), 0)
		if nodes := w.Cluster.Nodes(); len(nodes) != 1 || !registration.IsClosed(nodes[0]) {
			t.Errorf("want one Node that keeps pods off, got %v", nodes)
		}
	})
}
