package scheduling_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func TestAtALimitPriorityComesBeforeAge(t *testing.T) {
	for name, row := range map[string]struct{ batchCPU, urgent string }{
		"of one size":                        {"1500m", ""},
		"behind a pod that is still waiting": {"3", ""},
		"with a preference that is not met":  {"1500m", "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: absent, operator: Exists}]}}]}}"},
		"with an affinity":                   {"1500m", podsim.Affinity("podAffinity", "urgent", hostname)},
	} {
		t.Run(name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.AddPool("default", "limits: {cpu: 4}", "")
			w.Place(w.Deploy("resident", 0, podsim.Spec("cpu: 1900m", "")), w.AddNode("default", "m1.small", "a"), 1)
			w.Deploy("batch", 1, podsim.Spec("cpu: "+row.batchCPU, ""))
			w.Schedule()
			w.Advance(time.Minute)
			w.Deploy("urgent", 1, podsim.Spec("cpu: 1500m", "priority: 1000, "+row.urgent))
			plan := w.Schedule()
			wantPlan(t, plan, "m1.small; 1 LimitReached")
			if got := plan.Placed[0].Pod.Name; !strings.HasPrefix(got, "urgent") {
				t.Errorf("%s gets the machine", got)
			}
		})
	}
}

func TestInBindingPriorityComesBeforePlannedPods(t *testing.T) {
	for name, row := range map[string]struct {
		priority            string
		ownMachine, unbound bool
		want                string
	}{
		"a higher priority":                 {priority: "1000", want: "late"},
		"the same":                          {priority: "0", want: "batch"},
		"one that has its own machine":      {priority: "1000", ownMachine: true, want: "batch"},
		"one that kube-scheduler must bind": {priority: "1000", unbound: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Deploy("batch", 1, podsim.Spec("cpu: 1500m", ""))
			w.LaunchPlanned()
			w.JoinAll()
			fields := "priority: " + row.priority + ", "
			if row.unbound {
				fields += disks(w, "data")
			}
			w.Deploy("late", 1, podsim.Spec("cpu: 1500m", fields))
			if w.Schedule(); row.ownMachine {
				w.LaunchPlanned()
			}
			var got string
			for _, p := range scheduling.Bindable(w.Cluster, w.Cluster.NodeOf(w.Machines[0].ID), w.Machines[0].Workloads, w.SchedulingInput().Machines) {
				got += p.Labels["app"]
			}
			if got != row.want {
				t.Errorf("%q is bound, want %q", got, row.want)
			}
		})
	}
}

func TestAReasonSpeaksOfThePoolsThatThePodCouldUse(t *testing.T) {
	for name, row := range map[string]struct{ requests, fields, says string }{
		"the one that it selects": {"cpu: 99", "nodeSelector: {karpenter.sh/nodepool: a}", `pool "a": no instance type`},
		"or several":              {"cpu: 99", "", "and 2 other pools cannot take it either"},
		"and does not tolerate":   {"", "nodeSelector: {karpenter.sh/nodepool: a-tainted}", `pool "a-tainted": the pod does not tolerate`},
	} {
		t.Run(name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			for _, pool := range []string{"a", "b", "c", "d", "e"} {
				w.AddPool(pool, "", "")
			}
			w.AddPool("a-tainted", "", "taints: [{key: team, effect: NoSchedule}]")
			w.AddPool("z-unready", "", "requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [x9.large]}]")
			w.Deploy("web", 1, podsim.Spec(row.requests, row.fields))
			if got := w.Schedule().Unplaced[0].Reason.Message; !strings.HasPrefix(got, row.says) && !strings.HasSuffix(got, row.says) {
				t.Errorf("the reason is %q", got)
			}
		})
	}
}
