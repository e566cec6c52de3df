package command_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

func TestPlan(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	t.Setenv("FLEETWRIGHT_CLUSTER", "") // it is the workers' setting, which a user's shell need not have
	all := class + pool("default", "limits: {nodes: 2}") + request("name: job", "workloads: [{name: web, count: 3, resources: {cpu: 1}}]")

	planned := decode[struct {
		HourlyPrice float64
		Launches    []struct {
			InstanceType string
			Count        int
			Workloads    map[string]int
		}
	}](t, "plan -f -", all)
	replicas := 0
	for _, l := range planned.Launches {
		replicas += l.Count * l.Workloads["web"]
	}
	if replicas != 3 || planned.HourlyPrice <= 0 || len(s.Cloud.EC2.Instances()) > 0 {
		t.Fatalf("the plan is %+v, and EC2 has %d machines", planned, len(s.Cloud.EC2.Instances()))
	}
	run(t, 2, "plan -f - --detailed-exitcode", all)
	ok(t, "apply -f - --wait", all)
	has(t, ok(t, "plan -f - --detailed-exitcode", all), "Plan: no changes.")

	edited := strings.Replace(class, "hunter2", "hunter3", 1)
	text := ok(t, "plan -f -", edited+request("name: whale", "resources: {cpu: 9999}"))
	has(t, text, "~ EC2NodeClass/default", "spec.userData changed", "would drift", s.Cloud.EC2.Instances()[0].ID, "whale would wait: NoInstanceTypeFits")
	if strings.Contains(text+ok(t, "plan -o json -f -", edited), "hunter") {
		t.Error("the plan shows user data")
	}
	has(t, fails(t, "plan -f -", request("name: job", "count: 2")), "name is taken")
}
