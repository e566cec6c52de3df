package watcher

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

func TestWhichChangesOfKarpentersObjectsAreReported(t *testing.T) {
	pool := metav1.ObjectMeta{Name: "default", UID: "u", Generation: 1}
	edited, annotated := pool, pool
	edited.Generation, annotated.Annotations = 2, map[string]string{"fleetwright/spec": "{}"}
	ours := metav1.ObjectMeta{Name: "i-0123456789abcdef0", UID: "u", Labels: map[string]string{api.LabelNodePool: "default"}}
	deleted := ours
	deleted.DeletionTimestamp = new(metav1.Now())
	for name, row := range map[string]struct {
		resource      karpenter.Resource
		before, after metav1.ObjectMeta
		change        watch.EventType
		reported      bool
	}{
		"a pool's status":               {karpenter.NodePools, pool, pool, watch.Modified, false},
		"a pool's first change":         {karpenter.NodePools, metav1.ObjectMeta{}, pool, watch.Modified, true},
		"a pool's spec":                 {karpenter.NodePools, pool, edited, watch.Modified, true},
		"a pool's annotation":           {karpenter.NodePools, pool, annotated, watch.Modified, true},
		"a pool that has gone":          {karpenter.NodePools, pool, pool, watch.Deleted, true},
		"a claim made for a machine":    {karpenter.NodeClaims, metav1.ObjectMeta{}, ours, watch.Added, false},
		"a claim made by hand":          {karpenter.NodeClaims, metav1.ObjectMeta{}, metav1.ObjectMeta{Name: "mine"}, watch.Added, true},
		"a claim's status":              {karpenter.NodeClaims, ours, ours, watch.Modified, false},
		"a claim's deletion":            {karpenter.NodeClaims, ours, deleted, watch.Modified, true},
		"the status of a deleted one":   {karpenter.NodeClaims, deleted, deleted, watch.Modified, false},
		"a claim that has gone at last": {karpenter.NodeClaims, deleted, deleted, watch.Deleted, true},
	} {
		seen := edits{}
		seen.isEdit(row.resource, watch.Modified, &row.before)
		if got := seen.isEdit(row.resource, row.change, &row.after); got != row.reported {
			t.Errorf("%s: reported is %t", name, got)
		}
	}
}
