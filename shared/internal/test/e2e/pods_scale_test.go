package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestManyDifferentSharesShareACall(t *testing.T) {
	for name, trouble := range map[string]func(world){
		"that is filled":        func(world) {},
		"whose worker crashes":  func(w world) { w.crashAfter("CreateFleet") },
		"that is partly filled": func(w world) { w.Cloud.EC2.SetQuota(ec2sim.OnDemand, 30) },
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				const apps = 20
				w.apply(pool(twoCPUs, neverMoved))
				trouble(w)
				for i := range apps {
					w.kubectl(app(fmt.Sprint("app-", i), 1, fmt.Sprint(1200+10*i, "m")))
				}
				w.Advance(time.Minute)
				w.Cloud.EC2.SetQuota(ec2sim.OnDemand, ec2sim.Unlimited)
				w.Advance(2 * boot)
				w.wantAtRest()
				w.wantMachines(apps, apps)
				shapes := map[string]bool{}
				for _, c := range details[api.NodeClaim](w, api.NodeClaimLaunched) {
					shapes[fmt.Sprint(c.Status.Workloads)] = true
				}
				want(t, "the number of different shares", len(shapes), apps)
				if calls := w.Count("pods", "CreateFleet"); name == "that is filled" && calls != 1 {
					t.Errorf("%d calls", calls)
				}
			})
		})
	}
}

func TestPodsThatWaitOnAQuotaGetMachinesOnceItIsRaised(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(), document(api.KindQuota, "all", []string{"monthlySpend: 0"}))
		w.deploy(app("web", 2, "1"), app("large", 1, "7"))
		w.wantPending("LimitReached", `quota "all"`)
		w.apply(document(api.KindQuota, "all", []string{"monthlySpend: 1000"}))
		w.Advance(5 * time.Second)
		want(t, "whether a machine was launched", len(w.launched()) > 0, true)
	})
}
