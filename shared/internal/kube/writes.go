package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Send makes one attempt at a call with a JSON body. A refusal is not retried, since the next cycle decides afresh.
func (c *Client) Send(ctx context.Context, verb, path, contentType string, body any) rest.Result {
	text, _ := json.Marshal(body) // API objects always encode
	return c.rest.Verb(verb).AbsPath(path).SetHeader("Content-Type", contentType).Body(text).Timeout(CallTimeout).MaxRetries(0).Do(ctx)
}

func (c *Client) send(ctx context.Context, verb, path string, body any) error {
	return c.Send(ctx, verb, path, runtime.ContentTypeJSON, body).Error()
}

// NodePath returns the path of a Node.
func NodePath(name string) string { return string(Nodes) + "/" + name }

// PodPath returns the path of a pod.
func PodPath(pod *corev1.Pod) string {
	return "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
}

// Node reads a Node as it is now. It returns nil only if the server says that there is none.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	// A list cannot be mistaken for the 404 of something in front of the server.
	var node *corev1.Node
	_, err := c.List(ctx, Nodes, Selector("metadata.name="+name), func(o runtime.Object) { node = o.(*corev1.Node) })
	return node, err
}

// nodePatch replaces the lists and merges the maps, if the Node is still at a version.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Labels          map[string]string `json:"labels,omitempty"`
		Annotations     map[string]string `json:"annotations,omitempty"`
		Finalizers      []string          `json:"finalizers"`
	} `json:"metadata"`
	Spec struct {
		Taints        []corev1.Taint `json:"taints"`
		Unschedulable bool           `json:"unschedulable"`
	} `json:"spec"`
}

// UpdateNode applies edit to a Node as it is now, and returns the result, or nil if that Node is gone.
// Edit may add labels and annotations, and change taints, finalizers and the cordon.
func (c *Client) UpdateNode(ctx context.Context, of *corev1.Node, edit func(*corev1.Node)) (*corev1.Node, error) {
	const maxTries = 4 // kubelet and several controllers write a new Node in its first seconds
	for tries := 1; ; tries++ {
		current, err := c.Node(ctx, of.Name)
		if err != nil || current == nil || current.UID != of.UID {
			return nil, err
		}
		node := current.DeepCopy()
		edit(node)
		if equality.Semantic.DeepEqual(node, current) {
			return current, nil
		}
		var patch nodePatch
		patch.Metadata.ResourceVersion, patch.Metadata.Finalizers = node.ResourceVersion, node.Finalizers
		patch.Metadata.Labels, patch.Metadata.Annotations, patch.Spec.Taints = node.Labels, node.Annotations, node.Spec.Taints
		patch.Spec.Unschedulable = node.Spec.Unschedulable
		patched := &corev1.Node{}
		err = c.Send(ctx, "PATCH", NodePath(node.Name), string(types.MergePatchType), patch).Into(patched)
		if err == nil {
			return patched, nil
		}
		if !apierrors.IsConflict(err) || tries == maxTries {
			return nil, fmt.Errorf("patching Node %s: %w", node.Name, err)
		}
	}
}

// DeleteNode succeeds if that Node is gone already.
func (c *Client) DeleteNode(ctx context.Context, node *corev1.Node) error {
	return unlessGone(c.send(ctx, "DELETE", NodePath(node.Name), deleteOptions(node.UID)))
}

// Bind puts a pod on a Node. The server checks nothing about the fit. See IsGone.
func (c *Client) Bind(ctx context.Context, pod *corev1.Pod, node string) error {
	return c.send(ctx, "POST", PodPath(pod)+"/binding", &corev1.Binding{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Binding"},
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	})
}

// Evict asks for a pod to be deleted if its disruption budget allows. It succeeds if the pod is gone already.
func (c *Client) Evict(ctx context.Context, pod *corev1.Pod) error {
	return unlessGone(c.send(ctx, "POST", PodPath(pod)+"/eviction", &policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Name: pod.Name},
		DeleteOptions: deleteOptions(pod.UID),
	}))
}

// DeletePod deletes a pod whatever its budget says, and gives it some seconds from now. It succeeds if the pod is gone already.
func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod, graceSeconds int64) error {
	if period := pod.DeletionGracePeriodSeconds; period != nil && graceSeconds > 0 {
		// The server counts a shortened period from the first deletion, and leaves one second if that is over.
		graceSeconds += max(*period+int64(time.Since(pod.DeletionTimestamp.Time)/time.Second), 0)
	}
	options := deleteOptions(pod.UID)
	options.GracePeriodSeconds = &graceSeconds
	return unlessGone(c.send(ctx, "DELETE", PodPath(pod), options))
}

// CreateEvent succeeds if an event of that name exists.
func (c *Client) CreateEvent(ctx context.Context, event *corev1.Event) error {
	event.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}
	err := c.send(ctx, "POST", "/api/v1/namespaces/"+event.Namespace+"/events", event)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return unlessGone(err)
}

// deleteOptions names the UID, so that a newer object of the same name is never touched.
func deleteOptions(uid types.UID) *metav1.DeleteOptions {
	return &metav1.DeleteOptions{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}, Preconditions: &metav1.Preconditions{UID: &uid}}
}

// IsGone reports whether a call failed because its object has been deleted, replaced or bound by somebody else, or goes with its namespace.
func IsGone(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// IsRefused reports whether RBAC, an admission policy or a webhook has denied a call.
func IsRefused(err error) bool {
	return !IsGone(err) && (apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err))
}

// LacksRight reports whether a call was refused for who made it, and not by a policy about its object. Only the message
// tells the authorizer's refusal from admission's. One with no Status comes from something in front of the server.
func LacksRight(err error) bool {
	return apierrors.IsForbidden(err) && (deniedByAuthorizer.MatchString(err.Error()) || apierrors.IsUnexpectedServerError(err))
}

var deniedByAuthorizer = regexp.MustCompile(`is forbidden: [Uu]ser "[^"]*" cannot \w+ resource "`)

func unlessGone(err error) error {
	if IsGone(err) {
		return nil
	}
	return err
}
