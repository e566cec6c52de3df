package kube

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// maxUnconfirmed is how long a stalled watch can hide a change. Nodes have the shorter maxNodeLag.
	maxUnconfirmed = 10 * time.Minute
	maxNodeLag     = 2 * time.Minute
	// refusedGap is how often a resource that we may not read is tried again, in case the ClusterRole has been updated.
	refusedGap = 5 * time.Minute
)

// Store holds what a View has read. Its methods are called one at a time.
type Store interface {
	Set(runtime.Object)
	// Delete may be given an object that has only its name, and the time at which it was found to be gone.
	Delete(runtime.Object)
	// Err is not nil if the store can hold no more.
	Err() error
}

// View is a cache of a cluster for a process that is frozen between invocations, and so can hold no watch open.
// It is not safe for concurrent use.
//
// The API guarantees two things: a list with no resourceVersion is current, and a watch delivers every change in order.
// So a resource is known to be current only once it has been listed, or once its watch has reached the version of a list of
// that same resource. A silent watch proves nothing, and the bookmark that does can take two seconds. Sync therefore waits only for
// the changes that are known to exist, and Confirm for the proof.
type View[S Store] struct {
	// Store may be used only after a Sync has succeeded.
	Store S

	collections []*collection
}

// NewView returns a view that has read nothing yet.
func NewView[S Store](client *Client, store S, resources ...Resource) *View[S] {
	v, storing := &View[S]{Store: store}, new(sync.Mutex)
	for _, r := range resources {
		v.collections = append(v.collections, newCollection(client, r, store, storing))
	}
	return v
}

// Sync takes in what has changed, or fails. Afterwards the unbound pods are those of a consistent read, and no other pod is older
// than the last change of one of them. The Nodes are no older than maxNodeLag, nor than the change that nodeVersion names.
// What a failed Sync has read is kept for the next.
func (v *View[S]) Sync(ctx context.Context, nodeVersion string) error {
	return v.each(func(c *collection) error {
		least, maxAge := "", maxUnconfirmed
		if c.resource == Nodes {
			least, maxAge = nodeVersion, maxNodeLag
		}
		return c.sync(ctx, least, time.Now().Add(-maxAge))
	})
}

// Confirm is a Sync after which the store has every change that was made before a time.
func (v *View[S]) Confirm(ctx context.Context, since time.Time) error {
	return v.each(func(c *collection) error {
		if !c.confirmed.Before(since) {
			return nil
		}
		return c.sync(ctx, "", since)
	})
}

// Remember stores an object that a call has returned, ahead of the watch.
func (v *View[S]) Remember(r Resource, o runtime.Object) {
	v.Store.Set(o)
	v.collectionOf(r).note(o, unknownVersion)
}

// Confirmed returns a time before which the store surely has every change of a resource.
func (v *View[S]) Confirmed(r Resource) time.Time { return v.collectionOf(r).confirmed }

// Version returns the one from which a watch of a resource shows what the view lacks.
func (v *View[S]) Version(r Resource) string { return v.collectionOf(r).version }

func (v *View[S]) collectionOf(r Resource) *collection {
	return v.collections[slices.IndexFunc(v.collections, func(c *collection) bool { return c.resource == r })]
}

// each updates the collections at the same time. It empties the optional ones that we may not read.
func (v *View[S]) each(update func(*collection) error) error {
	errs := make([]error, len(v.collections))
	var updates sync.WaitGroup
	for i, c := range v.collections {
		if time.Since(c.refused) < refusedGap {
			continue
		}
		updates.Go(func() {
			errs[i] = update(c)
			if apierrors.IsForbidden(errs[i]) && slices.Contains(optional, c.resource) {
				c.keepOnly(nil)
				c.version, c.refused, errs[i] = "", time.Now(), nil
			}
		})
	}
	updates.Wait()
	return cmp.Or(errs...)
}

func metaOf(o runtime.Object) metav1.Object { return o.(metav1.Object) }
