package scheduling_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// mostOnOneMachine returns the largest number of an app's pods that a plan gives one new machine.
func mostOnOneMachine(plan scheduling.Plan, app string) (most int) {
	for _, d := range plan.Demands {
		for shape, count := range d.Replicas {
			if strings.HasPrefix(shape, app+"-") {
				most = max(most, count)
			}
		}
	}
	return most
}

func TestReplicasArePartedWhereThatCostsLittleOrNothing(t *testing.T) {
	soft := strings.Replace(podsim.Spread("web", hostname), "DoNotSchedule", "ScheduleAnyway", 1)
	averse := "affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: " + hostname + ", labelSelector: {matchLabels: {app: web}}}}]}}"
	for name, row := range map[string]struct {
		replicas    int
		cpu, fields string
		// others counts the single pods of otherCPU that are pending too.
		others         int
		otherCPU       string
		machines, most int
	}{
		"a soft spread buys two machines":        {replicas: 9, cpu: "50m", fields: soft, machines: 2, most: 5},
		"a preferred anti-affinity three":        {replicas: 9, cpu: "50m", fields: averse, machines: 3, most: 3},
		"which keeps a quorum apart":             {replicas: 3, cpu: "50m", fields: averse, machines: 3, most: 1},
		"a required spread buys all it needs":    {replicas: 9, cpu: "50m", fields: podsim.Spread("web", hostname), machines: 9, most: 1},
		"a preference uses the others' machines": {replicas: 6, cpu: "50m", fields: soft, others: 6, otherCPU: "1700m", machines: 6, most: 1},
		"a plain Deployment buys nothing":        {replicas: 4, cpu: "50m", machines: 1, most: 4},
		"but uses spare room":                    {replicas: 4, cpu: "50m", others: 2, otherCPU: "1700m", machines: 2, most: 2},
		"or changes places":                      {replicas: 2, cpu: "950m", others: 2, otherCPU: "950m", machines: 2, most: 1},
		"two for one":                            {replicas: 4, cpu: "475m", others: 2, otherCPU: "950m", machines: 2, most: 2},
		"unless its pods attract each other":     {replicas: 4, cpu: "50m", fields: podsim.Affinity("podAffinity", "web", hostname), others: 2, otherCPU: "1700m", machines: 2, most: 4},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Deploy("web", row.replicas, podsim.Spec("cpu: "+row.cpu, row.fields))
			for i := range row.others {
				w.Deploy(fmt.Sprint("other-", i), 1, podsim.Spec("cpu: "+row.otherCPU, ""))
			}
			plan := w.Schedule()
			wantPlan(t, plan, strings.Repeat(", m1.small", row.machines)[2:])
			if got := mostOnOneMachine(plan, "web"); got != row.most {
				t.Errorf("one machine has %d of the replicas, want %d", got, row.most)
			}
		})
	}
}
