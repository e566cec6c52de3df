package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// watchTime is the timeout that a replay asks for. The API server sends a bookmark two seconds before a watch times out.
	watchTime = 3 * time.Second
	// A watch may withhold a change that is known to exist for minLag, and for lagPerObject more, which is about what a list would take.
	minLag       = 2500 * time.Millisecond
	lagPerObject = 100 * time.Microsecond
	// A watch that owes nothing is read until it has been silent for twice as long as it took to open, within these bounds.
	minSilence = 50 * time.Millisecond
	maxSilence = time.Second
)

var (
	// errBehind means that only a list can bring the collection up to date.
	errBehind = errors.New("the watch is behind")
	errClosed = errors.New("the server closed the connection")
)

// replay stores each change since a collection's version as it arrives, so its memory does not grow with their number.
type replay struct {
	*collection
	// head is the version of a consistent read that began at asked. least is the version that the replay must reach.
	head, least string
	asked       time.Time
	// waiting holds the pods that were unbound at the head.
	waiting map[types.NamespacedName]bool
	// outdated holds the pods that the store has as unbound, and that were not at the head.
	outdated map[types.NamespacedName]bool
	// advanced is when the watch last delivered something.
	advanced time.Time
}

func (c *collection) newReplay(ctx context.Context, least string) (_ *replay, err error) {
	r := &replay{collection: c, asked: time.Now(), waiting: map[types.NamespacedName]bool{}, outdated: map[types.NamespacedName]bool{}}
	if c.resource == Pods {
		r.head, err = c.client.List(ctx, Pods, Unbound, func(o runtime.Object) {
			r.waiting[nameOf(o)], r.least = true, Later(r.least, metaOf(o).GetResourceVersion())
		})
	} else {
		r.head, err = c.client.Version(ctx, c.resource)
	}
	if err != nil {
		return nil, err
	}
	if before(r.head, c.version) { // the cluster has been restored, or made anew
		for name := range c.objects {
			c.objects[name] = unknownVersion
		}
		return nil, errBehind
	}
	if !before(r.head, least) { // else it is of the cluster that was there before
		r.least = Later(r.least, least)
	}
	for name := range c.unbound {
		r.compare(name)
	}
	return r, nil
}

func (r *replay) compare(pod types.NamespacedName) {
	if r.unbound[pod] && !r.waiting[pod] {
		r.outdated[pod] = true
	} else {
		delete(r.outdated, pod)
	}
}

func (r *replay) isBehind() bool { return before(r.version, r.head) }

// isOwed reports whether a change is known to be missing.
func (r *replay) isOwed() bool { return len(r.outdated) > 0 || before(r.version, r.least) }

// run watches again after a watch that has timed out or made progress, since a busy server closes one that is slow to read its backlog.
func (r *replay) run(ctx context.Context) error {
	r.advanced = time.Now()
	for r.isBehind() {
		from, began := r.version, time.Now()
		err := r.watch(ctx)
		if errors.Is(err, errClosed) && (r.version != from || time.Since(began) > watchTime/2) {
			continue
		}
		if err != nil || r.isBehind() {
			return err
		}
	}
	r.confirmed = r.asked
	return nil
}

func (r *replay) watch(ctx context.Context) error {
	began := time.Now()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	opening := time.AfterFunc(CallTimeout, cancel)
	w, err := r.client.watchFor(ctx, r.resource, "", r.version, watchTime)
	opening.Stop()
	if err != nil {
		return err
	}
	defer w.Stop()
	took := time.Since(began)
	r.advanced = r.advanced.Add(took)
	for r.isBehind() {
		patience, verdict := min(max(2*took, minSilence), maxSilence), error(nil)
		if r.isOwed() {
			patience, verdict = time.Until(r.advanced.Add(minLag+lagPerObject*time.Duration(len(r.objects)))), errBehind
		}
		select {
		case <-time.After(patience):
			return verdict
		case event, open := <-w.ResultChan():
			if !open {
				return fmt.Errorf("watching %s: %w", r.resource, errClosed)
			}
			if err := r.apply(event); err != nil {
				return fmt.Errorf("watching %s: %w", r.resource, err)
			}
		}
	}
	return nil
}

func (r *replay) apply(event watch.Event) (err error) {
	switch event.Type {
	case watch.Error:
		return apierrors.FromObject(event.Object)
	case watch.Deleted:
		r.delete(event.Object)
	case watch.Added, watch.Modified:
		err = r.set(event.Object)
	}
	r.compare(nameOf(event.Object))
	if version := metaOf(event.Object).GetResourceVersion(); before(r.version, version) { // a server that lags sends old bookmarks
		r.version, r.advanced = version, time.Now()
	}
	return err
}
