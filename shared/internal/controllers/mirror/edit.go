package mirror

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

// maxTries bounds the conflicts that one edit outlasts.
const maxTries = 4

// edit changes an object as a run has listed it, or one of its subresources. After a conflict it reads the object again, and goes on if
// the spec is as before. Otherwise somebody who rewrites the metadata more often than a run takes would keep every edit out.
func edit[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, c *kube.Client, path, subresource string, o P, change func(P)) (P, error) {
	for tries := 1; ; tries++ {
		edited, conflict := kube.Edit(ctx, c, path+subresource, o, change)
		if !apierrors.IsConflict(conflict) || tries == maxTries {
			return edited, conflict
		}
		latest, err := kube.Get[T](ctx, c, path)
		if err != nil {
			return nil, err
		}
		if latest == nil || P(latest).GetUID() != o.GetUID() || P(latest).GetGeneration() != o.GetGeneration() {
			return nil, conflict
		}
		o = latest
	}
}

// unlessChanged drops the error of a write to an object that has changed or gone. That change brings on another run.
func unlessChanged(err error) error {
	if kube.IsGone(err) {
		return nil
	}
	return err
}
