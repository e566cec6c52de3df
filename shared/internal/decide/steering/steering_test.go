package steering_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/steering"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func TestDecide(t *testing.T) {
	for _, row := range []struct {
		name, pool string
		// machines has the type and zone of each, and a "+" for each pod after its first. Those before "|" get their ranks first.
		machines string
		// spread is the key of the pods' topology spread.
		spread string
		// annotation is then put on the first pod.
		annotation [2]string
		// want has each pod's cost, or "_".
		want string
	}{
		{name: "most pods for the price stay longest", machines: "large:a small:a medium:a+++ medium:a", want: "-5 -1 -1 -2 -2 -2 -4"},
		{name: "zones take turns", machines: "small:a small:a medium:b", want: "-1 -4 -1"},
		{name: "a later machine goes first, whatever its size", machines: "medium:a large:a | small:a", want: "-1 -1 -4"},
		{name: "the last two pods are on different Nodes", machines: "small:a++ small:a+", want: "-1 -2 -2 -1 -3"},
		{name: "a spread loses pods from each zone in turn", machines: "small:a++ small:b+ small:b", spread: podsim.Zone, want: "-1 -3 -5 -2 -4 -6"},
		{name: "one over Nodes is no obstacle", machines: "small:a+ small:a+", spread: podsim.Hostname, want: "-1 -2 -1 -3"},
		{name: "a lone pod needs none", machines: "small:a", want: "_"},
		{name: "nor does a pool that keeps its machines", pool: "disruption: {consolidateAfter: Never}", machines: "small:a small:a", want: "_ _"},
		{name: "a user's cost stays, and ours go", machines: "medium:a small:a |", annotation: [2]string{corev1.PodDeletionCost, "5"}, want: "5 _"},
		{name: "a protected pod loses ours", machines: "medium:a small:a |", annotation: [2]string{"karpenter.sh/do-not-disrupt", "true"}, want: "_ -1"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.AddPool("default", row.pool, "")
			fields := ""
			if row.spread != "" {
				fields = podsim.Spread("web", row.spread)
			}
			web := w.Deploy("web", 0, podsim.Spec("cpu: 100m", fields))
			var claims []*state.NodeClaim
			edit := func(name string, change func(*corev1.Pod)) {
				p := w.Cluster.Pod("default", name).DeepCopy()
				change(p)
				w.Cluster.Set(p)
			}
			steer := func() int {
				edits := steering.Decide(w.Cluster, w.Txn, claims, w.Now)
				for _, e := range edits {
					edit(e.Pod.Name, e.Apply)
				}
				return len(edits)
			}
			for _, word := range strings.Fields(row.machines) {
				if size, zone, isMachine := strings.Cut(word, ":"); isMachine {
					m := w.AddNode("default", "m1."+size, zone[:1])
					claims = append(claims, m.NodeClaim)
					w.Place(web, m, len(zone))
				} else {
					steer()
				}
			}
			if row.annotation[0] != "" {
				edit(web.Pods[0].Name, func(p *corev1.Pod) { p.Annotations[row.annotation[0]] = row.annotation[1] })
			}
			steer()
			var got []string
			for _, p := range web.Pods {
				got = append(got, cmp.Or(w.Cluster.Pod("default", p.Name).Annotations[corev1.PodDeletionCost], "_"))
			}
			if again := steer(); again > 0 || !slices.Equal(got, strings.Fields(row.want)) {
				t.Errorf("the costs are %v, want %s; %d would be written again", got, row.want, again)
			}
		})
	}
}

func TestOneMorePodOfALargeSpreadRewritesFewOthers(t *testing.T) {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	web := w.Deploy("web", 0, podsim.Spec("cpu: 10m", podsim.Spread("web", podsim.Zone)))
	var claims []*state.NodeClaim
	for i := range 30 {
		m := w.AddNode("default", "m1.large", []string{"a", "b"}[i%2])
		claims = append(claims, m.NodeClaim)
		w.Place(web, m, 20)
	}
	for _, e := range steering.Decide(w.Cluster, w.Txn, claims, w.Now) {
		p := e.Pod.DeepCopy()
		e.Apply(p)
		w.Cluster.Set(p)
	}
	w.Place(web, w.Machines[0], 1)
	if edits := steering.Decide(w.Cluster, w.Txn, claims, w.Now); len(edits) == 0 || len(edits) > 30 {
		t.Errorf("%d of %d pods are written", len(edits), web.Replicas)
	}
}
