package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// quiet is how long a watch must be silent to count as caught up. The server sends what it has at once, and no marker after it.
	quiet = 50 * time.Millisecond
	// maxLag is how long a watch may withhold a change that is known to exist.
	maxLag = 3 * time.Second
	// nodeCheckGap is how often the watch of Nodes is compared with a list. One that has stalled is as silent as a cluster at rest.
	nodeCheckGap = state.MaxNodeLag
	// refusedGap is how often a resource that we may not read is tried again, in case the ClusterRole has been updated.
	refusedGap = 5 * time.Minute
)

var (
	// errBehind means that a watch cannot bring the view up to date.
	errBehind = errors.New("the watch is behind")
	errClosed = errors.New("the server closed the connection")
)

// Store holds what a View has read.
type Store interface {
	Set(runtime.Object)
	Delete(runtime.Object)
}

// View is a cache of a cluster for a process that is frozen between invocations, and so can hold no watch open.
// Each Sync replays what has changed since the last. It is not safe for concurrent use.
type View[S Store] struct {
	// Store may be used only after a Sync has succeeded.
	Store S

	client    *Client
	resources []Resource
	newStore  func() S
	// versions is nil until the cluster has been listed. It lacks the optional resources that we may not read.
	versions map[Resource]string
	// unbound holds the pods that the watch has last shown as waiting for a Node.
	unbound map[types.UID]bool
	// nodesListed is when the view was last known to have every change of a Node.
	nodesListed time.Time
	// refused is when we were last not allowed to list an optional resource.
	refused time.Time
}

// NewView returns a view that has read nothing yet.
func NewView[S Store](client *Client, newStore func() S, resources ...Resource) *View[S] {
	return &View[S]{client: client, newStore: newStore, resources: resources}
}

// Loaded reports whether the next Sync can go on from the last.
func (v *View[S]) Loaded() bool { return v.versions != nil }

// Sync brings the view up to date, or fails. Afterwards its unbound pods are those of a consistent read. Its Nodes are no older than
// nodeCheckGap, nor than the change that nodeVersion names, if any. A watch that has expired or lags gives way to a new list.
func (v *View[S]) Sync(ctx context.Context, nodeVersion string) error {
	if v.Loaded() {
		err := v.catchUp(ctx, nodeVersion)
		if err == nil && time.Since(v.refused) >= refusedGap {
			return v.listMissing(ctx, v.versions)
		}
		if !errors.Is(err, errBehind) && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			return err
		}
	}
	v.Store, v.versions, v.unbound = v.newStore(), nil, map[types.UID]bool{}
	versions := map[Resource]string{}
	if err := v.listMissing(ctx, versions); err != nil {
		return err
	}
	v.versions, v.nodesListed = versions, time.Now()
	return nil
}

// listMissing lists the resources that have no version yet, and notes theirs.
func (v *View[S]) listMissing(ctx context.Context, versions map[Resource]string) error {
	for _, r := range v.resources {
		if _, listed := versions[r]; listed {
			continue
		}
		switch version, err := v.client.List(ctx, r, "", func(o runtime.Object) { v.apply(watch.Event{Type: watch.Added, Object: o}) }); {
		case err == nil:
			versions[r] = version
		case isRefusedOptional(r, err):
			v.refused = time.Now()
		default:
			return err
		}
	}
	return nil
}

func isRefusedOptional(r Resource, err error) bool {
	return apierrors.IsForbidden(err) && slices.Contains(optional, r)
}

// replay is what one watch must deliver, and what it has.
type replay struct {
	version string
	// least is a version that it must reach. Once it reaches enough, nothing more is awaited.
	least, enough string
	// changed holds pods that are known to have changed, until it shows them as bound or gone.
	changed map[types.UID]bool
	events  []watch.Event
}

func (v *View[S]) catchUp(ctx context.Context, nodeVersion string) error {
	pods := &replay{changed: maps.Clone(v.unbound)}
	now, err := v.client.List(ctx, Pods, Unbound, func(o runtime.Object) {
		pod := o.(*corev1.Pod)
		delete(pods.changed, pod.UID)
		pods.least = Later(pods.least, pod.ResourceVersion)
	})
	if err != nil {
		return err
	}
	if before(now, v.versions[Pods]) {
		return errBehind // the cluster has been restored, or made anew
	}
	nodes, nodesListed := &replay{}, v.nodesListed
	if !before(now, nodeVersion) { // else it is of the cluster that was there before
		nodes.least = nodeVersion
	}
	if time.Since(nodesListed) >= nodeCheckGap {
		nodesListed = time.Now()
		_, err := v.client.List(ctx, Nodes, "", func(o runtime.Object) { nodes.least = Later(nodes.least, o.(*corev1.Node).ResourceVersion) })
		if err != nil {
			return err
		}
	}
	replays := map[Resource]*replay{Pods: pods, Nodes: nodes}
	var watches errgroup.Group
	listed := slices.DeleteFunc(slices.Clone(v.resources), func(r Resource) bool { _, ok := v.versions[r]; return !ok })
	for _, r := range listed {
		if replays[r] == nil {
			replays[r] = &replay{}
		}
		rp := replays[r]
		rp.version, rp.enough = v.versions[r], now
		watches.Go(func() error { return rp.run(ctx, v.client, r) })
	}
	if err := watches.Wait(); err != nil {
		return err
	}
	for _, r := range listed {
		for _, event := range replays[r].events {
			v.apply(event)
		}
		v.versions[r] = replays[r].version
	}
	v.nodesListed = nodesListed
	return nil
}

// run watches again as long as that makes progress, since a busy server closes a watch that is slow to read its backlog.
func (rp *replay) run(ctx context.Context, client *Client, r Resource) error {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	for before(rp.version, rp.enough) {
		from := rp.version
		if err := rp.watch(ctx, client, r); !errors.Is(err, errClosed) || rp.version == from {
			return err
		}
	}
	return nil
}

func (rp *replay) watch(ctx context.Context, client *Client, r Resource) error {
	w, err := client.Watch(ctx, r, "", rp.version)
	if isRefusedOptional(r, err) {
		return errBehind // the right has been taken away, so what was read before must be forgotten
	}
	if err != nil {
		return err
	}
	defer w.Stop()
	for before(rp.version, rp.enough) {
		patience, verdict := quiet, error(nil)
		if len(rp.changed) > 0 || before(rp.version, rp.least) {
			patience, verdict = maxLag, errBehind
		}
		select {
		case <-time.After(patience):
			return verdict
		case event, open := <-w.ResultChan():
			if !open {
				return fmt.Errorf("watching %s: %w", r, errClosed)
			}
			if event.Type == watch.Error {
				return fmt.Errorf("watching %s: %w", r, apierrors.FromObject(event.Object))
			}
			rp.add(event)
		}
	}
	return nil
}

func (rp *replay) add(event watch.Event) {
	object := event.Object.(metav1.Object)
	rp.version = object.GetResourceVersion()
	if event.Type == watch.Bookmark {
		return
	}
	rp.events = append(rp.events, event)
	if !isUnbound(event) {
		delete(rp.changed, object.GetUID())
	}
}

func (v *View[S]) apply(event watch.Event) {
	if uid := event.Object.(metav1.Object).GetUID(); isUnbound(event) {
		v.unbound[uid] = true
	} else {
		delete(v.unbound, uid)
	}
	if event.Type == watch.Deleted {
		v.Store.Delete(event.Object)
	} else {
		v.Store.Set(event.Object)
	}
}

func isUnbound(event watch.Event) bool {
	pod, ok := event.Object.(*corev1.Pod)
	return ok && event.Type != watch.Deleted && pod.Spec.NodeName == "" && pod.Status.Phase == corev1.PodPending
}

// before orders resource versions. The empty one comes before all others.
func before(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0 || a == "" && b != ""
}

// Later returns the later of two resource versions.
func Later(a, b string) string {
	if before(a, b) {
		return b
	}
	return a
}
