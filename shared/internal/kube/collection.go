package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// fewObjects is the size up to which a list costs no more than a watch.
const fewObjects = 25

// unknownVersion is that of an object which the store has from elsewhere.
const unknownVersion = ""

// collection follows one resource. Versions of different resources are never compared, since each may have an etcd of its own.
type collection struct {
	client   *Client
	resource Resource
	store    Store
	// storing is shared with the store's other collections.
	storing *sync.Mutex

	// version is empty until a list has been completed. The store has every change up to it.
	version string
	// objects holds the version of each object in the store, and objectType is their Go type.
	objects    map[types.NamespacedName]string
	objectType reflect.Type
	// unbound holds the pods that a list or the watch has last shown as waiting for a Node.
	unbound map[types.NamespacedName]bool
	// confirmed is when the store was last known to have every change, and refused when we were last not allowed to read.
	confirmed, refused time.Time
}

func newCollection(client *Client, r Resource, store Store, storing *sync.Mutex) *collection {
	return &collection{client: client, resource: r, store: store, storing: storing, objects: map[types.NamespacedName]string{}, unbound: map[types.NamespacedName]bool{}}
}

// sync goes at least as far as a version, and confirms the collection unless that has been done since a time.
func (c *collection) sync(ctx context.Context, least string, since time.Time) error {
	// Pods are watched however few they are: one that comes and goes between two lists still counts for consolidateAfter.
	listsFirst := c.version == "" || c.resource != Pods && len(c.objects) <= fewObjects
	if listsFirst {
		if err := c.list(ctx); err != nil || len(c.objects) <= pageSize {
			return err
		}
		// The pages took time, in which more has changed.
	}
	r, err := c.newReplay(ctx, least)
	if err == nil {
		err = r.run(ctx)
	}
	if err == nil && c.confirmed.Before(since) {
		if len(c.objects) <= pageSize {
			return c.list(ctx) // which is quicker than a bookmark
		}
		r.least = r.head
		err = r.run(ctx)
	}
	switch {
	case !errors.Is(err, errBehind) && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err):
		return err
	case listsFirst:
		return nil // a second list would be as old when it ended, and might not end in time
	}
	return c.list(ctx)
}

// list changes the store in place, so that it takes no more memory than the cluster does.
func (c *collection) list(ctx context.Context) error {
	began, listed := time.Now(), make(map[types.NamespacedName]bool, len(c.objects))
	c.version = "" // a list that fails leaves the store at no one version
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	version, err := c.client.List(ctx, c.resource, "", func(o runtime.Object) {
		listed[nameOf(o)] = true
		if err := c.set(o); err != nil {
			abort(err)
		}
	})
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	c.keepOnly(listed)
	c.version, c.confirmed = version, began
	return nil
}

// keepOnly deletes the other objects.
func (c *collection) keepOnly(names map[types.NamespacedName]bool) {
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(c.objects)), func(name types.NamespacedName) bool { return names[name] })
	for _, name := range gone {
		o := reflect.New(c.objectType).Interface().(runtime.Object)
		metaOf(o).SetNamespace(name.Namespace)
		metaOf(o).SetName(name.Name)
		metaOf(o).SetDeletionTimestamp(new(metav1.Now()))
		c.delete(o)
	}
}

// set returns the store's error.
func (c *collection) set(o runtime.Object) error {
	name, version := nameOf(o), metaOf(o).GetResourceVersion()
	if c.objects[name] == version && version != unknownVersion {
		return nil
	}
	c.note(o, version)
	if pod, isPod := o.(*corev1.Pod); isPod && pod.Spec.NodeName == "" && pod.Status.Phase == corev1.PodPending {
		c.unbound[name] = true
	} else {
		delete(c.unbound, name)
	}
	c.storing.Lock()
	defer c.storing.Unlock()
	c.store.Set(o)
	return c.store.Err()
}

func (c *collection) note(o runtime.Object, version string) {
	c.objects[nameOf(o)], c.objectType = version, reflect.TypeOf(o).Elem()
}

func (c *collection) delete(o runtime.Object) {
	delete(c.objects, nameOf(o))
	delete(c.unbound, nameOf(o))
	c.storing.Lock()
	defer c.storing.Unlock()
	c.store.Delete(o)
}

func nameOf(o runtime.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: metaOf(o).GetNamespace(), Name: metaOf(o).GetName()}
}

// before orders the versions of one resource. The empty one comes before all others.
func before(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0 || a == "" && b != ""
}

// Later returns the later of two versions of one resource.
func Later(a, b string) string {
	if before(a, b) {
		return b
	}
	return a
}
