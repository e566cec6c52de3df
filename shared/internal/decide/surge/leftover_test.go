package surge_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
)

func TestWhichReleasedPodsHaveOutlivedTheirMachines(t *testing.T) {
	launched := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, row := range []struct {
		name string
		edit func(*corev1.Pod)
		want bool
	}{
		{"one that was released before the launch", surge.MarkReleased(launched.Add(-time.Minute)), true},
		{"not one that was released since", surge.MarkReleased(launched.Add(time.Minute)), false},
		{"not one that has its owner", func(*corev1.Pod) {}, false},
	} {
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "abc"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-abc", Controller: new(true)}},
		}}
		row.edit(p)
		if got := surge.IsLeftOver(p, launched); got != row.want {
			t.Errorf("%s: left over is %t", row.name, got)
		}
	}
}
