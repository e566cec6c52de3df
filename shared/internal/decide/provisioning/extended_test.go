package provisioning_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/state/view"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func TestRequestsForExtendedResources(t *testing.T) {
	for _, row := range []struct {
		spec     string
		machines int
		says     string
	}{
		{spec: "resources: {hugepages-2Mi: 4Gi}", machines: 1},
		{spec: "workloads: [{name: db, count: 6, resources: {hugepages-2Mi: 2Gi}}]", machines: 3},
		{spec: "resources: {hugepages-2Mi: 5Gi}", says: "0 have hugepages-2Mi 5Gi"},
		{spec: "workloads: [{name: db, resources: {example.com/widget: 1}}]", says: "0 have example.com/widget 1"},
	} {
		w := fixture.New(t)
		w.Class("default").Spec.UserData = "#!/bin/sh\nsysctl -w vm.nr_hugepages=2048"
		w.AddPool("default", "", "")
		l, why := w.Plan(w.AddRequest("job", row.spec))
		if (l == nil) != (row.machines == 0) || !strings.Contains(why.Message, row.says) {
			t.Fatalf("%s: launch %v, because %q", row.spec, l, why.Message)
		}
		if l == nil {
			continue
		}
		claims := w.Fill(l, why)
		if has := view.NodeClaim(claims[0]).Status.Allocatable["hugepages-2Mi"]; len(claims) != row.machines || has != "4Gi" {
			t.Errorf("%s: %d machines with %q of huge pages", row.spec, len(claims), has)
		}
	}
}
