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
		// machines has the type and zone of each, which has one pod. Those before "|" get their ranks first.
		machines string
		// annotation is then put on the first pod.
		annotation [2]string
		// want has each pod's cost, or "_".
		want string
	}{
		{name: "larger machines stay longer", machines: "small:a large:a medium:a", want: "-3 -1 -2"},
		{name: "zones take turns", machines: "large:a medium:a small:b", want: "-1 -3 -2"},
		{name: "a later machine goes first, whatever its size", machines: "medium:a small:a | large:a", want: "-1 -2 -3"},
		{name: "a lone pod needs none", machines: "small:a", want: "_"},
		{name: "nor does a pool that keeps its machines", pool: "disruption: {consolidateAfter: Never}", machines: "small:a small:a", want: "_ _"},
		{name: "a user's cost stays, and ours go", machines: "medium:a small:a |", annotation: [2]string{corev1.PodDeletionCost, "5"}, want: "5 _"},
		{name: "a protected pod loses ours", machines: "medium:a small:a |", annotation: [2]string{"karpenter.sh/do-not-disrupt", "true"}, want: "_ -2"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.AddPool("default", row.pool, "")
			web := w.Deploy("web", 0, podsim.Spec("cpu: 1", ""))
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
					m := w.AddNode("default", "m1."+size, zone)
					claims = append(claims, m.NodeClaim)
					w.Place(web, m, 1)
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
