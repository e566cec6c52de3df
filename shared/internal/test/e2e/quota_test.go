package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// quota returns quota "research", which selects the pools of that team.
func quota(spec ...string) string {
	return document(api.KindQuota, "research", overlay(spec, "poolSelector: {team: research}"))
}

func teamPool(name string, spec ...string) string {
	return strings.Replace(namedPool(name, overlay(spec, oneType)...), "}\nspec:", ", labels: {team: research}}\nspec:", 1)
}

const oneType = ".requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}, " +
	"{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]"

func (w world) quota() api.QuotaStatus {
	snapshot := w.config()
	return view.Quota(snapshot, snapshot.Quota("research")).Status
}

func TestABurstOverManyPoolsFillsAQuotaAndNeverPassesIt(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		const pools = 30 // more than one commit enrolls, and than hold allowances
		w.apply(class())
		for i := range pools {
			w.send(teamPool(fmt.Sprint("p", i)))
		}
		w.Settle()
		w.apply(quota("limits: {cpu: 80}"))
		want(t, "the number of pools", len(w.quota().Pools), pools)
		for i := range 60 {
			w.send(request(fmt.Sprint("job-", i), fmt.Sprint("nodePool: p", i%pools)))
		}
		w.deliverTogether(5)
		w.Advance(2 * time.Minute)
		w.wantMachines(40, 40)
		want(t, "the quota's CPUs", w.quota().Resources["cpu"], "80")

		w.apply(quota("limits: {cpu: 2}"))
		w.Advance(2 * time.Minute)
		w.wantMachines(40, 40)
		want(t, "the number of dead letters", len(w.DeadLetters()), 0)
	})
}

func TestAQuotaHoldsEveryKindOfOwner(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), quota("limits: {nodes: 1}"), teamPool("jobs"), namedPool("outside"), request("holder", "nodePool: jobs"))
		w.apply(teamPool("static", "replicas: 1"), teamPool("warm", "standby: {count: 1}"), request("job", "nodePool: jobs"))
		w.apply(request("other", "nodePool: outside"))
		const why = `quota "research": limits.nodes is 1`
		w.wantFilled("other")
		w.wantRequest("job", api.Pending, "LimitReached", why, "raise it")
		wantCondition(t, w.pool("static").Status.Conditions, api.Progressing, api.False, "LimitReached", why)
		wantCondition(t, w.pool("warm").Status.Conditions, api.StandbyFilled, api.False, "LimitReached", why)
		w.wantMachines(2, 2)
	})
}

func TestWhatWaitsForAQuotaGoesOnWithoutTheSweep(t *testing.T) {
	for name, change := range map[string]string{
		"it is raised":           quota("limits: {nodes: 3}"),
		"it is deleted":          deletion(api.KindQuota, "research"),
		"it selects other pools": quota("limits: {nodes: 0}", "poolSelector: {team: web}"),
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(_ *testing.T, w world) {
				w.apply(class(), quota("limits: {nodes: 0}"))
				w.apply(teamPool("jobs"), teamPool("static", "replicas: 1"), teamPool("warm", "standby: {count: 1}"), request("job", "nodePool: jobs"))
				w.wantRequest("job", api.Pending, "LimitReached", "can never fit")
				w.wantMachines(0, 0)
				w.apply(change)
				w.wantMachines(3, 3)
			})
		})
	}
}

func TestAQuotasRoomGoesToTheOldestInAnyPool(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), quota("limits: {nodes: 2}"), teamPool("a"), teamPool("b"), request("holder", "nodePool: a", "count: 2"))
		held := w.wantFilled("holder")
		w.apply(request("never", "nodePool: a", "count: 3", "allOrNothing: true"))
		w.apply(request("pair", "nodePool: b", "count: 2", "allOrNothing: true"))
		w.apply(teamPool("static", "replicas: 1"))
		w.apply(signal(held[0], api.SignalDone))
		w.apply(request("newcomer", "nodePool: a"))
		w.wantRequest("newcomer", api.Pending, "LimitReached", `quota "research"`, "go first")
		w.wantMachines(1, 2)

		w.apply(signal(held[1], api.SignalDone))
		pair := w.wantFilled("pair")
		w.apply(signal(pair[0], api.SignalDone))
		want(t, "the static pool's machines", w.pool("static").Status.Nodes, 1)
		w.apply(signal(pair[1], api.SignalDone))
		w.wantFilled("newcomer")
		want(t, "the number of sweep calls", w.Count("sweep", ""), 0)
	})
}

func TestAPoolsLabelsTakeItIntoAQuotaAndOut(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), quota("limits: {nodes: 4}"), teamPool("a"), namedPool("b", oneType))
		w.apply(request("first", "nodePool: a"), request("outside", "nodePool: b", "count: 3"))
		w.apply(teamPool("b"))
		w.apply(request("second", "nodePool: a")) // pool a's allowance was granted without b's machines
		w.wantRequest("second", api.Pending, "LimitReached", `quota "research"`)
		w.apply(namedPool("b", oneType))
		w.wantFilled("second")
	})
}

func TestAPoolUnderTwoQuotasIsHeldToBoth(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		all := document(api.KindQuota, "all", []string{"limits: {nodes: 3}"})
		w.apply(class(), quota("limits: {nodes: 2}"), all, teamPool("a"), namedPool("b"))
		w.apply(request("inside", "nodePool: a", "count: 3"))
		w.wantRequest("inside", api.Pending, "LimitReached", `quota "research"`)
		w.apply(request("outside", "nodePool: b", "count: 2"))
		w.wantRequest("outside", api.Pending, "LimitReached", `quota "all"`)
		w.wantMachines(3, 3)
	})
}

func TestASpentQuotaHoldsLaunchesBackAndEndsNothing(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), teamPool("a"), teamPool("b"), namedPool("outside"))
		w.apply(request("a", "nodePool: a", "count: 30"), request("b", "nodePool: b", "count: 30"), request("other", "nodePool: outside"))
		first := w.claim(w.wantFilled("a")[0])
		eachMinute := first.Status.HourlyPrice // of sixty machines
		w.apply(quota(fmt.Sprint("monthlySpend: ", 10*eachMinute)))
		w.Advance(12 * time.Minute)
		for event, after := range map[api.EventType]time.Duration{api.QuotaNearlySpent: 8 * time.Minute, api.QuotaSpent: 10 * time.Minute} {
			sent := w.Events(event)
			if len(sent) != 1 || (sent[0].Time.Sub(w.launched()[0].Launched)-after).Abs() > 3*time.Second {
				t.Errorf("%s should be sent once, %s after %s: %+v", event, after, w.launched()[0].Launched, sent)
			}
		}
		wantCondition(t, w.quota().Conditions, api.WithinBudget, api.False, "MonthlySpendReached", "raise it")
		w.wantMachines(61, 61)

		w.apply(deletion(api.KindRequest, "b"), deletion(api.KindNodePool, "b"))
		w.Advance(time.Minute)
		w.apply(request("late", "nodePool: a"))
		w.wantRequest("late", api.Pending, "LimitReached", `quota "research"`, "monthlySpend")
		want(t, "whether the deleted pool's cost still counts", w.quota().Spent > 12*eachMinute, true)
		w.apply(quota(fmt.Sprint("monthlySpend: ", 100*eachMinute)))
		w.wantFilled("late")
	})
}

func TestANewMonthOpensASpentQuota(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		time.Sleep(time.Until(state.StartOfMonth(time.Now()).AddDate(0, 1, 0).Add(-20 * time.Minute)))
		w.Advance(time.Minute)
		w.apply(class(), quota("monthlySpend: 0.01"), teamPool("a"), request("first"))
		w.Advance(10 * time.Minute)
		w.apply(request("second"))
		w.wantRequest("second", api.Pending, "LimitReached", "monthlySpend")
		w.Advance(11 * time.Minute)
		w.wantFilled("second")
		w.Advance(5 * time.Minute)
		var months []string
		for _, q := range details[api.Quota](w, api.QuotaSpent) {
			months = append(months, q.Status.Month)
		}
		want(t, "the number of months that were spent", len(slices.Compact(months)), 2)
	})
}

func TestPodsAndRequestsShareALimitOldestFirst(t *testing.T) {
	for name, config := range map[string][]string{
		"a pool's":  {pool(oneType, neverMoved, "limits: {nodes: 1}")},
		"a quota's": {quota("limits: {nodes: 1}"), teamPool("default", neverMoved)},
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(config...)
				w.apply(request("holder"))
				w.Advance(boot)
				w.apply(request("older"))
				w.Advance(time.Minute)
				w.deploy(app("web", 1, "1", avoidsRequests))
				w.apply(request("younger"))
				w.Advance(10 * time.Minute) // longer than the pods' place lasts unless it is renewed
				w.wantPending("LimitReached")

				w.apply(deletion(api.KindRequest, "holder"))
				w.Advance(boot)
				w.wantFilled("older")
				w.apply(deletion(api.KindRequest, "older"))
				w.Advance(boot)
				want(t, "the number of ready pods", w.readyPods("web"), 1)
				w.wantRequest("younger", api.Pending, "LimitReached")
			})
		})
	}
}

// avoidsRequests keeps a pod off the Nodes of requests' machines, which are room for it like any other.
const avoidsRequests = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
	"{nodeSelectorTerms: [{matchExpressions: [{key: fleetwright/request, operator: DoesNotExist}]}]}}}"
