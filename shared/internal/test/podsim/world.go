// Package podsim plays a cluster in memory on a fake clock, around the real decisions of packages scheduling and consolidation.
//
// Kubernetes is modelled: ReplicaSets and their budgets (apps.go), and kube-scheduler (scheduler.go). So are the steps that carry
// the decisions out (machines.go, moves.go), which never fail here: package faultsim is for that. Its filters share no code with
// the product's, so they also judge every pod that the product binds (check.go).
package podsim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// The model's times.
const (
	Tick      = 15 * time.Second
	bootTime  = time.Minute
	startTime = 30 * time.Second
)

// World is a table and a cluster.
type World struct {
	*fixture.World
	Cluster *scheduling.Cluster
	// Machines is ordered by launch.
	Machines []*Machine
	Apps     []*App
	// Consolidating turns moves on.
	Consolidating bool
	Totals

	t       testing.TB
	catalog *instancetype.Catalog
	daemons []*App
	moves   []*move
	// cooling holds when each machine of a move that was undone may be chosen again.
	cooling map[string]time.Time
	// changes counts those of machines and moves. Work is skipped while its version is that of its last run.
	changes                     uint64
	scheduled, planned, decided version
	nextLook                    time.Time
	serial                      int
}

type version struct{ cluster, machines uint64 }

// Totals counts what has happened.
type Totals struct {
	Dollars float64
	// Looks counts the calls of consolidation.Decide. Evictions leaves out those from interrupted machines.
	Launches, Looks, Moves, Undone, Evictions, Interruptions int
	// Waits holds how long each pod was without a Node.
	Waits []time.Duration
}

// New returns a world with no pool, whose class has a subnet in each zone of a catalog's first type.
func New(t testing.TB, catalog *instancetype.Catalog) *World {
	w := &World{World: fixture.New(t), Cluster: scheduling.NewCluster(), t: t, catalog: catalog, cooling: map[string]time.Time{}}
	w.Planner = provisioning.New(fixture.Deployment, catalog)
	status := &w.Class("default").Status
	status.Subnets = nil
	for _, zone := range catalog.Types[0].Zones {
		status.Subnets = append(status.Subnets, api.Subnet{ID: "subnet-" + zone, Zone: zone, ZoneID: zone + "1"})
	}
	return w
}

// Step lets everyone act once, and a Tick pass. kube-scheduler sees a new pod before the product does, as it nearly always will.
func (w *World) Step() {
	w.scaleApps()
	w.unlessUnchanged(&w.scheduled, w.runScheduler)
	w.followMachines()
	w.unlessUnchanged(&w.planned, w.provision)
	w.followMoves()
	if w.Consolidating {
		if !w.Now.Before(w.nextLook) {
			w.decided = version{}
		}
		w.unlessUnchanged(&w.decided, w.consolidate)
	}
	w.Dollars += w.HourlyPrice().Dollars() * Tick.Hours()
	w.Advance(Tick)
}

func (w *World) unlessUnchanged(last *version, work func()) {
	if now := (version{w.Cluster.Generation(), w.changes}); now != *last {
		*last = now
		work()
	}
}

// Run steps for a time.
func (w *World) Run(d time.Duration) {
	for range d / Tick {
		w.Step()
	}
}

// Settle steps until nothing has changed for a while, and fails the test if that takes a day.
func (w *World) Settle() {
	w.t.Helper()
	const quiet = 20 * time.Minute
	for range 24 * time.Hour / quiet {
		before := version{w.Cluster.Generation(), w.changes}
		w.Run(quiet)
		if before == (version{w.Cluster.Generation(), w.changes}) {
			return
		}
	}
	w.t.Fatalf("the cluster does not come to rest: %d launches, %d moves, %d undone", w.Launches, w.Moves, w.Undone)
}

// HourlyPrice totals the machines.
func (w *World) HourlyPrice() (total api.Price) {
	for _, m := range w.Machines {
		total += api.Price(m.Size[resources.HourlyPrice])
	}
	return total
}

// Pending returns the pods that have no Node.
func (w *World) Pending() (pods []*Pod) {
	for _, a := range w.Apps {
		for _, p := range a.Pods {
			if p.On == nil {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

// EditNode changes a machine's Node.
func (w *World) EditNode(m *Machine, edit func(*corev1.Node)) {
	m.node = m.node.DeepCopy()
	edit(m.node)
	w.Cluster.Set(m.node)
}

// Touch says that a claim or a pool has been edited.
func (w *World) Touch() { w.changes++ }

func (w *World) newName(prefix string) string {
	w.serial++
	return fmt.Sprintf("%s-%06d", prefix, w.serial)
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(other T) bool { return other == one })
}
