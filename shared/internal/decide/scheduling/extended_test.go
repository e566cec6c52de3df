package scheduling_test

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func TestTheMachinesForHugePages(t *testing.T) {
	const fourGi = "#!/bin/sh\nsysctl -w vm.nr_hugepages=2048"
	for _, row := range []struct {
		name, requests, fields, daemon string
		replicas                       int
		inFlight                       bool
		want                           string
	}{
		{name: "they come off memory", requests: "memory: 6Gi", replicas: 1, want: "m1.medium"},
		{name: "pods share them", requests: "memory: 100Mi, hugepages-2Mi: 1Gi", replicas: 4, want: "m1.small"},
		{name: "until they run out", requests: "memory: 100Mi, hugepages-2Mi: 1Gi", replicas: 5, want: "m1.small, m1.small"},
		{name: "a DaemonSet takes its part", requests: "hugepages-2Mi: 1Gi", daemon: "hugepages-2Mi: 1Gi", replicas: 4, want: "m1.small, m1.small"},
		{name: "more than a machine has", requests: "hugepages-2Mi: 5Gi", replicas: 1, want: "; 1 NoInstanceTypeFits"},
		{name: "another size", requests: "hugepages-1Gi: 1Gi", replicas: 1, want: "; 1 NoInstanceTypeFits"},
		{name: "a machine in flight holds its pods", requests: "hugepages-2Mi: 1Gi", replicas: 5, inFlight: true, want: ""},
		{
			name: "a machine that grows gets no more of them", requests: "cpu: 1, hugepages-2Mi: 2Gi", replicas: 3,
			fields: podsim.Affinity("podAffinity", "web", hostname), want: "m1.medium; 1 NoInstanceTypeFits",
		},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.Class("default").Spec.UserData = fourGi
			w.AddPool("default", "", "")
			if row.daemon != "" {
				w.AddDaemonSet("agent", podsim.Spec(row.daemon, ""))
			}
			w.Deploy("web", row.replicas, podsim.Spec(row.requests, row.fields))
			if row.inFlight {
				w.LaunchPlanned()
			}
			if got := describe(w.Schedule()); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}
