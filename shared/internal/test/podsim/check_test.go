package podsim

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func judge(w *World) (j Judge) {
	for _, m := range w.Machines {
		j.Nodes = append(j.Nodes, m.node)
	}
	for _, a := range w.Apps {
		for _, p := range a.Pods {
			j.Pods = append(j.Pods, p.Pod)
		}
	}
	return j
}

func TestEachFilterObjects(t *testing.T) {
	for want, row := range map[string]struct{ template, resident, requests, fields string }{
		"":                           {},
		"does not fit":               {requests: "cpu: 2"},
		"selects other Nodes":        {fields: "nodeSelector: {" + Zone + ": b}"},
		"does not tolerate":          {template: "taints: [{key: k, effect: NoSchedule}]"},
		"its affinity":               {fields: Affinity("podAffinity", "absent", Zone)},
		"its anti-affinity":          {fields: Affinity("podAntiAffinity", "resident", Hostname)},
		"anti-affinity of resident-": {resident: Affinity("podAntiAffinity", "web", Zone)},
	} {
		w := New(t, fixture.Catalog())
		w.AddPool("default", "", row.template)
		m := w.AddNode("default", "m1.small", "a")
		w.Place(w.Deploy("resident", 0, Spec("", row.resident)), m, 1)
		got := judge(w).Objection(w.createPod(w.Deploy("web", 1, Spec(row.requests, row.fields))).Pod, m.node)
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEachFaultIsFound(t *testing.T) {
	w := New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	crowded := w.Deploy("crowded", 0, Spec("", Spread("crowded", Zone)))
	w.Place(crowded, w.AddNode("default", "m1.small", "a"), 2)
	w.AddNode("default", "m1.small", "a")
	w.createPod(w.Deploy("whale", 1, Spec("cpu: 99", "")))
	got := strings.Join(judge(w).Faults(fixture.Zones), "; ")
	for _, want := range []string{"crowded is spread as map[a:2 b:0 c:0]", "is pending", "is empty"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
