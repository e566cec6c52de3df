package kube

import (
	"context"
	"encoding/json"
	"path"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Lacks reports whether the cluster is known not to have a resource. Any user may ask that, whereas a list is forbidden whether or not it exists.
func (c *Client) Lacks(ctx context.Context, r Resource) bool {
	version, name := path.Split(string(r))
	text, err := c.get(Resource(path.Clean(version)), "").SetHeader("Accept", runtime.ContentTypeJSON).Timeout(CallTimeout).Do(ctx).Raw()
	var served metav1.APIResourceList
	if err != nil || json.Unmarshal(text, &served) != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(served.APIResources, func(a metav1.APIResource) bool { return a.Name == name })
}
