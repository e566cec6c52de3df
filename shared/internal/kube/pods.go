package kube

import (
	"context"
	"fmt"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// IsUnschedulable reports whether kube-scheduler has found no Node for a pod.
func IsUnschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}

// podPatch merges the maps, if the pod is still at a version. A nil value removes its key.
type podPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
}

// PatchPod applies an edit of a pod's labels and annotations, unless the pod has changed since it was read. See IsGone.
func (c *Client) PatchPod(ctx context.Context, pod *corev1.Pod, edit func(*corev1.Pod)) error {
	edited := &corev1.Pod{ObjectMeta: *pod.ObjectMeta.DeepCopy()}
	edit(edited)
	var patch podPatch
	patch.Metadata.ResourceVersion = pod.ResourceVersion
	patch.Metadata.Labels, patch.Metadata.Annotations = changes(pod.Labels, edited.Labels), changes(pod.Annotations, edited.Annotations)
	if err := c.Send(ctx, "PATCH", PodPath(pod), string(types.MergePatchType), patch).Error(); err != nil {
		return fmt.Errorf("patching pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

func changes(before, after map[string]string) map[string]*string {
	changed := map[string]*string{}
	for key := range before {
		if _, kept := after[key]; !kept {
			changed[key] = nil
		}
	}
	for key, value := range after {
		if was, existed := before[key]; !existed || was != value {
			changed[key] = &value
		}
	}
	return changed
}

// in returns the part of a collection that is in a namespace.
func (r Resource) in(namespace string) Resource {
	return Resource(path.Join(path.Dir(string(r)), "namespaces", namespace, path.Base(string(r))))
}

// named reads an object as it is now. It returns nil only if the server says that there is none, or that it is being deleted.
func named[T metav1.Object](ctx context.Context, c *Client, r Resource, name types.NamespacedName) (found T, _ error) {
	_, err := c.List(ctx, r.in(name.Namespace), Selector("metadata.name="+name.Name), func(o runtime.Object) {
		if object := o.(T); object.GetDeletionTimestamp() == nil {
			found = object
		}
	})
	return found, err
}

// Deployment reads a Deployment and the pods that it selects, as they are now. It returns nil if that has been deleted.
func (c *Client) Deployment(ctx context.Context, name types.NamespacedName) (*appsv1.Deployment, []*corev1.Pod, error) {
	d, err := named[*appsv1.Deployment](ctx, c, Deployments, name)
	if err != nil || d == nil {
		return nil, nil, err
	}
	var list corev1.PodList
	request := c.get(Pods.in(name.Namespace), "").Param("labelSelector", metav1.FormatLabelSelector(d.Spec.Selector))
	if err := request.Timeout(CallTimeout).Do(ctx).Into(&list); err != nil {
		return nil, nil, fmt.Errorf("listing the pods of Deployment %s: %w", name, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return d, pods, nil
}

// RestorePod applies an edit that has a ReplicaSet adopt a pod. If that has been deleted, it deletes the pod, as the garbage collector would have.
// It does the same if the edit is refused and the ReplicaSet wants no pod.
func (c *Client) RestorePod(ctx context.Context, pod *corev1.Pod, replicaSet string, edit func(*corev1.Pod)) error {
	owner, err := named[*appsv1.ReplicaSet](ctx, c, ReplicaSets, types.NamespacedName{Namespace: pod.Namespace, Name: replicaSet})
	if err != nil {
		return err
	}
	if owner != nil {
		err := c.PatchPod(ctx, pod, edit)
		if wanted := owner.Spec.Replicas; !IsRefused(err) || wanted == nil || *wanted > 0 {
			return err
		}
	}
	return unlessGone(c.send(ctx, "DELETE", PodPath(pod), deleteOptions(pod.UID)))
}
