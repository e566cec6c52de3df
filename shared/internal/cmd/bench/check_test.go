package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTheCheckerPassesOnlyValidPlans(t *testing.T) {
	var c checker
	if err := json.Unmarshal([]byte(`{
		"OnDemandPrices": {"new": 0.5, "old": 0.25},
		"Types": {
			"new": {"labels": {"generation": "6"}, "resources": {"cpu": "3920m", "memory": "8Gi", "pods": "4"}},
			"old": {"labels": {"generation": "2"}, "resources": {"cpu": "3920m", "memory": "8Gi", "pods": "4"}}
		}}`), &c); err != nil {
		t.Fatal(err)
	}
	const request = `
spec:
  requirements: [{key: generation, operator: Gt, values: ['2']}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
  workloads:
    - {name: web, count: 4, resources: {cpu: 1}}
    - {name: db, count: 2, resources: {memory: 5Gi}}
`
	type share = map[string]int
	for _, test := range []struct {
		name    string
		group   group
		price   float64
		refusal string
	}{
		{"a valid plan", group{"new", "on-demand", 2, share{"web": 2, "db": 1}}, 1, ""},
		{"too much CPU", group{"new", "on-demand", 1, share{"web": 4}}, 0.5, "of cpu"},
		{"too much memory", group{"new", "on-demand", 1, share{"db": 2}}, 0.5, "of memory"},
		{"a replica left out", group{"new", "on-demand", 2, share{"web": 1, "db": 1}}, 1, "2 of the 4 replicas of web"},
		{"a replica placed twice", group{"new", "on-demand", 2, share{"web": 3, "db": 1}}, 1, "6 of the 4 replicas of web"},
		{"an unknown workload", group{"new", "on-demand", 2, share{"web": 2, "db": 1, "x": 1}}, 1, "nobody asked"},
		{"an unmet requirement", group{"old", "on-demand", 2, share{"web": 2, "db": 1}}, 0.5, "does not meet"},
		{"spot", group{"new", "spot", 2, share{"web": 2, "db": 1}}, 1, "published price"},
		{"an understated price", group{"new", "on-demand", 2, share{"web": 2, "db": 1}}, 0.99, "its machines cost $1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			v, err := c.check(request, printed{HourlyPrice: test.price, Launches: []group{test.group}})
			if test.refusal == "" && (err != nil || v != verdict{dollars: 1, machines: 2}) {
				t.Errorf("got %+v, %v", v, err)
			}
			if test.refusal != "" && (err == nil || !strings.Contains(err.Error(), test.refusal)) {
				t.Errorf("got %v, want an error that says %q", err, test.refusal)
			}
		})
	}
	t.Run("too many pods", func(t *testing.T) {
		plan := printed{HourlyPrice: 0.5, Launches: []group{{"new", "on-demand", 1, share{"tiny": 5}}}}
		if _, err := c.check("spec: {workloads: [{name: tiny, count: 5}]}", plan); err == nil || !strings.Contains(err.Error(), "of pods") {
			t.Errorf("got %v", err)
		}
	})
}
