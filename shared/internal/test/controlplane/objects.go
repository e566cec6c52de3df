package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

var clusterWide = []string{
	"Node", "Namespace", "PersistentVolume", "StorageClass", "CSINode", "CSIDriver", "RuntimeClass", "PriorityClass", "ClusterRole", "ClusterRoleBinding",
	"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "CustomResourceDefinition", "EC2NodeClass", "NodePool", "NodeOverlay", "NodeClaim",
}

// Create makes the objects in YAML documents, in order. One that names no namespace goes in default.
func Create(ctx context.Context, client *kube.Client, manifests string) error {
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		var o unstructured.Unstructured
		if err := documents.Decode(&o.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if o.Object == nil {
			continue
		}
		if err := client.Send(ctx, http.MethodPost, collectionOf(&o), runtime.ContentTypeJSON, &o).Error(); err != nil {
			return fmt.Errorf("creating %s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
}

func collectionOf(o *unstructured.Unstructured) string {
	root := "/apis/" + o.GetAPIVersion()
	if o.GetAPIVersion() == "v1" {
		root = "/api/v1"
	}
	if !slices.Contains(clusterWide, o.GetKind()) {
		root = path.Join(root, "namespaces", cmp.Or(o.GetNamespace(), "default"))
	}
	plural, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	return path.Join(root, plural.Resource)
}

// Patch merges a YAML patch into the object at a path.
func Patch(ctx context.Context, client *kube.Client, path, patch string) error {
	var body map[string]any
	if err := yaml.Unmarshal([]byte(patch), &body); err != nil {
		return err
	}
	return client.Send(ctx, http.MethodPatch, path, string(types.MergePatchType), body).Error()
}

// List returns the objects in a collection.
func List[T runtime.Object](ctx context.Context, client *kube.Client, collection kube.Resource) (objects []T, _ error) {
	_, err := client.List(ctx, collection, "", func(o runtime.Object) { objects = append(objects, o.(T)) })
	return objects, err
}
