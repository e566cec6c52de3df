package surge_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
)

var now = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// podOf reads a word such as "ready+leaving". "released" was a minute ago, "overdue" eleven and "abandoned" 21.
// "fresh" has been made and ready for five seconds.
func podOf(i int, word string) *corev1.Pod {
	is := func(trait string) bool { return strings.Contains(word, trait) }
	hash, since := "a", metav1.NewTime(now.Add(-time.Hour))
	if is("next") {
		hash = "b"
	}
	if is("fresh") {
		since = metav1.NewTime(now.Add(-5 * time.Second))
	}
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i)), Labels: map[string]string{"pod-template-hash": hash}, CreationTimestamp: since,
		OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-" + hash, Controller: new(true)}},
	}}
	if !is("starting") {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since}}
	}
	switch {
	case is("released"):
		surge.MarkReleased(now.Add(-time.Minute))(p)
	case is("overdue"):
		surge.MarkReleased(now.Add(-11 * time.Minute))(p)
	case is("abandoned"):
		surge.MarkReleased(now.Add(-21 * time.Minute))(p)
	case is("failed"):
		surge.MarkFailed(now.Add(-time.Minute))(p)
	case is("ending"):
		p.DeletionTimestamp = &since
	}
	return p
}

func TestDecide(t *testing.T) {
	chosen, hurried, forced := surge.Leaving{Patience: surge.Unbounded}, surge.Leaving{Patience: surge.UntilDeadline}, surge.Leaving{Patience: surge.Bounded}
	with := func(o surge.Obstacle) surge.Leaving { return surge.Leaving{Patience: surge.Unbounded, Obstacle: o} }
	blocked := func(p surge.Patience, o surge.Obstacle) surge.Leaving {
		return surge.Leaving{Patience: p, Obstacle: o, BlockedFor: 10 * time.Minute}
	}
	for _, c := range []struct {
		name               string
		replicas, minReady int32
		pods               string
		as                 surge.Leaving
		want               string
	}{
		{"a lone pod is released", 1, 0, "leaving", chosen, "Release"},
		{"one that is not ready is no loss", 1, 0, "leaving+starting", chosen, "Evict"},
		{"maxSurge bounds releases", 3, 0, "leaving leaving ready", chosen, "Release Wait"},
		{"a deadline overrides maxSurge", 3, 0, "leaving leaving ready", hurried, "Release Release"},
		{"what can be spared is evicted", 4, 0, "leaving leaving leaving ready", chosen, "Evict Release Wait"},
		{"a pod that is ending does not count", 4, 0, "leaving ending ready ready", chosen, "Release"},
		{"nor do those that a scale-down is about to delete", 2, 0, "leaving ready ready ready", chosen, "Release"},
		{"a budget may need a successor too", 4, 0, "leaving ready ready ready", surge.Leaving{Patience: surge.Unbounded, NeedsSuccessor: true}, "Release"},
		{"a rollout goes first", 4, 0, "leaving ready ready ready next", chosen, "Wait"},
		{"a released pod waits", 1, 0, "released starting", chosen, "Wait"},
		{"it goes once its successor is ready, and keeps its place in maxSurge meanwhile", 2, 0, "released leaving fresh", chosen, "Evict Wait"},
		{"the next is released once it is ending", 2, 0, "ending leaving fresh", chosen, "Release"},
		{"nothing is released that nobody would attend to", 1, 0, "leaving", surge.Leaving{Patience: surge.Unbounded, Unattended: true}, "Wait"},
		{"unless it ends with its machine", 1, 0, "leaving", surge.Leaving{Patience: surge.UntilDeadline, Unattended: true}, "Release"},
		{"a drain that we chose never lowers a short Deployment", 3, 0, "leaving leaving starting", blocked(surge.Unbounded, surge.NoMaxSurge), "Hold Hold"},
		{"a machine that must go loses one pod at a time", 3, 0, "leaving leaving starting", blocked(surge.Bounded, surge.NoMaxSurge), "Evict Wait"},
		{"a pod whose eviction is refused goes back, even there", 1, 0, "abandoned", blocked(surge.Bounded, ""), "GiveUp"},
		{"and is then evicted with its owner", 1, 0, "leaving+failed", forced, "Evict"},
		{"no pod counts on one that goes anyway", 4, 0, "leaving leaving+broken ready ready", chosen, "Release Evict"},
		{"minReadySeconds is waited for", 1, 30, "released fresh", chosen, "Wait"},
		{"a successor of the next version will do", 1, 0, "released next", chosen, "Evict"},
		{"added replicas raise the floor", 4, 0, "released fresh starting starting starting", chosen, "Wait"},
		{"a successor that fails has the pod go back", 1, 0, "overdue starting", chosen, "GiveUp"},
		{"unless its machine must go", 1, 0, "overdue starting", forced, "Evict"},
		{"a Deployment that is short anyway swaps one for one", 3, 0, "overdue fresh starting ready", chosen, "Evict"},
		{"zero replicas", 0, 0, "released", chosen, "Restore"},
		{"a budget that now means never", 1, 0, "released fresh", with(surge.Budget), "Restore"},
		{"Recreate is evicted at once", 2, 0, "leaving leaving", with(surge.Recreate), "Evict Evict"},
		{"a spread with no place beside goes one at a time", 2, 0, "leaving leaving", with(surge.Topology), "Evict Hold"},
		{"a broken machine does not wait", 1, 0, "leaving", surge.Leaving{}, "Evict"},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := surge.Input{Now: now, Deployment: &appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Replicas: &c.replicas, MinReadySeconds: c.minReady},
			}}
			for i, word := range strings.Fields(c.pods) {
				in.Pods = append(in.Pods, podOf(i, word))
				if strings.HasPrefix(word, "leaving") || word == "released" || word == "overdue" || word == "abandoned" {
					l := c.as
					l.Pod, l.Since = in.Pods[i], now
					if strings.Contains(word, "broken") {
						l.Patience = surge.None
					}
					in.Leaving = append(in.Leaving, l)
				}
			}
			var got []string
			verdicts := surge.Decide(in)
			for _, l := range in.Leaving {
				got = append(got, string(verdicts[l.Pod.Name].Action))
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("got %v, want %s", got, c.want)
			}
		})
	}
}
