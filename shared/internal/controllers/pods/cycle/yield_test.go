package cycle

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func TestOnlyANewPodThatHasNoRoomInterruptsASearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cluster := kubesim.New()
		check := func(err error) {
			if synctest.Wait(); err != nil {
				t.Fatal(err)
			}
		}
		add := func(name string) { check(cluster.Put(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}})) }
		add("old")
		cluster.Step()
		view := newView(cluster.Client())
		check(view.Sync(ctx, ""))
		var found atomic.Bool
		go awaitNewPod(ctx, cluster.Client(), view.Version(kube.Pods), view.Store.Pending(), &found)

		check(kubesim.Edit(cluster, cluster.Pods()[0], func(p *corev1.Pod) { p.Labels = map[string]string{"edited": "true"} }))
		if add("new"); found.Load() {
			t.Fatal("it is interrupted before kube-scheduler has tried the new pod")
		}
		cluster.Step()
		if synctest.Wait(); !found.Load() {
			t.Error("it is not interrupted")
		}
	})
}
