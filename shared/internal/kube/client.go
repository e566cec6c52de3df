// Package kube speaks to a cluster's API server. Only the functions for pods and the command line link it.
package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// Resource is the path of a collection.
type Resource string

// The resources that scheduling reads.
const (
	Pods              Resource = "/api/v1/pods"
	Nodes             Resource = "/api/v1/nodes"
	Namespaces        Resource = "/api/v1/namespaces"
	Volumes           Resource = "/api/v1/persistentvolumes"
	VolumeClaims      Resource = "/api/v1/persistentvolumeclaims"
	DaemonSets        Resource = "/apis/apps/v1/daemonsets"
	Deployments       Resource = "/apis/apps/v1/deployments"
	ReplicaSets       Resource = "/apis/apps/v1/replicasets"
	StatefulSets      Resource = "/apis/apps/v1/statefulsets"
	LimitRanges       Resource = "/api/v1/limitranges"
	RuntimeClasses    Resource = "/apis/node.k8s.io/v1/runtimeclasses"
	DisruptionBudgets Resource = "/apis/policy/v1/poddisruptionbudgets"
	StorageClasses    Resource = "/apis/storage.k8s.io/v1/storageclasses"
	CSINodes          Resource = "/apis/storage.k8s.io/v1/csinodes"
	VolumeAttachments Resource = "/apis/storage.k8s.io/v1/volumeattachments"
)

// Resources lists them all.
func Resources() []Resource {
	return slices.Concat(optional, []Resource{Namespaces, Nodes, Volumes, VolumeClaims, StorageClasses, CSINodes, VolumeAttachments, DaemonSets, DisruptionBudgets, Pods})
}

// optional are the resources that only make plans more exact, or moves gentler. A ClusterRole that lacks them still serves.
var optional = []Resource{LimitRanges, RuntimeClasses, Deployments, ReplicaSets, StatefulSets}

// Selector is a field selector. The empty one selects everything.
type Selector string

// Selectors of pods.
const (
	Unbound Selector = "spec.nodeName=,status.phase=Pending"
	Bound   Selector = "spec.nodeName!="
)

const (
	// CallTimeout bounds every call but a watch, and a page of a list.
	CallTimeout = 10 * time.Second
	pageTimeout = 30 * time.Second
	pageSize    = 500
)

// Client is a connection to one API server. It is safe for concurrent use.
type Client struct{ rest *rest.RESTClient }

// New returns a client. It makes no call. A scheme of five groups keeps the full clientset out of the binary.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, nodev1.AddToScheme, policyv1.AddToScheme, storagev1.AddToScheme)
	utilruntime.Must(groups.AddToScheme(scheme))

	config = rest.CopyConfig(config)
	config.GroupVersion, config.NegotiatedSerializer = &corev1.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent, config.WarningHandler = "fleetwright", rest.NoWarnings{}
	config.QPS = -1 // the server's priority and fairness paces us
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("configuring the Kubernetes client: %w", err)
	}
	return &Client{client}, nil
}

func (c *Client) get(r Resource, selector Selector) *rest.Request {
	request := c.rest.Get().AbsPath(string(r)).MaxRetries(2)
	if selector != "" {
		request.Param("fieldSelector", string(selector))
	}
	return request
}

// List passes each object to visit, a page at a time, and returns the version of the list. It is a consistent read.
func (c *Client) List(ctx context.Context, r Resource, selector Selector, visit func(runtime.Object)) (version string, _ error) {
	for next := ""; ; {
		page, err := c.page(ctx, r, selector, pageSize, next)
		if err != nil {
			return "", err
		}
		// Each item is copied, or keeping one would keep its whole page.
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			visit(item)
			return nil
		})
		next = page.GetContinue()
		if err != nil || next == "" {
			return page.GetResourceVersion(), err
		}
	}
}

// Version returns a version from which a watch sees only what changes after now.
func (c *Client) Version(ctx context.Context, r Resource) (string, error) {
	page, err := c.page(ctx, r, "", 1, "")
	if err != nil {
		return "", err
	}
	return page.GetResourceVersion(), nil
}

type list interface {
	runtime.Object
	meta.List
}

func (c *Client) page(ctx context.Context, r Resource, selector Selector, limit int, next string) (list, error) {
	request := c.get(r, selector).Param("limit", strconv.Itoa(limit)).Timeout(pageTimeout)
	if next != "" {
		request.Param("continue", next)
	}
	object, err := request.Do(ctx).Get()
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", r, err)
	}
	page, ok := object.(list)
	if !ok {
		return nil, fmt.Errorf("listing %s: the answer is a %T", r, object)
	}
	return page, nil
}

// Watch streams the changes after a version, until it is stopped or ctx ends.
func (c *Client) Watch(ctx context.Context, r Resource, selector Selector, version string) (watch.Interface, error) {
	return c.watchFor(ctx, r, selector, version, 0)
}

// watchFor has the server end the watch after a time, unless that is zero.
func (c *Client) watchFor(ctx context.Context, r Resource, selector Selector, version string, timeout time.Duration) (watch.Interface, error) {
	request := c.get(r, selector).Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", version)
	if timeout > 0 {
		request.Param("timeoutSeconds", strconv.Itoa(int(timeout.Seconds())))
	}
	w, err := request.Watch(ctx)
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", r, err)
	}
	return w, nil
}

// PodsOn lists the pods that are bound to a Node now.
func (c *Client) PodsOn(ctx context.Context, node string) (pods []*corev1.Pod, _ error) {
	_, err := c.List(ctx, Pods, Selector("spec.nodeName="+node), func(o runtime.Object) { pods = append(pods, o.(*corev1.Pod)) })
	return pods, err
}
