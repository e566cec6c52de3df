package main

import (
	"context"
	"maps"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

const (
	// idlePass is assumed for a warm pass that finds nothing to do: a few calls to the table and the API server, and 50 ms of silent watches.
	idlePass = 400 * time.Millisecond
	// wholeWatch includes the overlap with the next.
	wholeWatch = deployment.WatchPeriod + 10*time.Second
)

// idlingWithPods is idling with the passes that it asks for, and the watcher.
func idlingWithPods() (all []activity) {
	watches := hoursAMonth * float64(time.Hour/deployment.WatchPeriod)
	watching := activity{"Cluster watched", watches, 1, durations{"watcher": wholeWatch}, (*rig).watch}
	for _, a := range append([]activity{watching}, idling...) {
		do := a.do
		a.name, a.durations = "With pods: "+strings.ToLower(a.name[:1])+a.name[1:], maps.Clone(a.durations)
		a.durations["pods"] = idlePass
		a.do = func(r *rig, ctx context.Context) error {
			if err := do(r, ctx); err != nil {
				return err
			}
			return r.settle(ctx, 1, running(0))
		}
		all = append(all, a)
	}
	return all
}

// watch is short, since a watcher sends its messages as it starts, and then none while nothing changes.
func (r *rig) watch(ctx context.Context) error {
	_, err := r.invoke(ctx, "watcher", map[string]int{"watchSeconds": 5})
	return err
}

// idleWithPods returns what a month uses with pods on, and a cluster in which nothing changes.
func (b *bench) idleWithPods(ctx context.Context) (month usage, _ error) {
	cluster := &rest.Config{Host: "https://kubesim.invalid", Transport: kubesim.Transport(kubesim.New())}
	err := b.withClusterRig(ctx, cluster, func(r *rig) (err error) {
		if err := r.ageCatalog(ctx); err != nil {
			return err
		}
		// The alarms also watch the pods queue, the watcher's errors and stuck drains.
		month, err = b.total(ctx, r, standing(deployment.Pods).plus(usage{alarms: 3}, 1), idlingWithPods()...)
		return err
	})
	return month, err
}
