package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

// CatalogPointer names the current catalog. It is written after the chunks.
type CatalogPointer struct {
	Versioned
	ID     string `json:"id,omitempty"`
	Chunks int    `json:"chunks,omitempty"`
	Types  int    `json:"types,omitempty"`
	// Updated is the last refresh, and Complete the last one that covered more than spot prices.
	Updated  time.Time `json:"updated,omitzero"`
	Complete time.Time `json:"complete,omitzero"`
	// Cluster is the workers' FLEETWRIGHT_CLUSTER, which the command line has no other way to learn.
	Cluster string `json:"cluster,omitempty"`
	// Pods is the workers' FLEETWRIGHT_PODS.
	Pods bool `json:"pods,omitempty"`
	// Release is the workers' version. It is here because every deploy runs the catalog function.
	Release string `json:"release,omitempty"`
	// Note is the workers' FLEETWRIGHT_PRICE_NOTE.
	Note string `json:"note,omitempty"`
	// Problem says what the last refresh could not get.
	Problem string `json:"problem,omitempty"`
}

// CatalogChunk is a run of a catalog's types that fits in one item, or its rates.
type CatalogChunk struct {
	Versioned
	Catalog string              `json:"catalog"`
	Index   int                 `json:"index"`
	Types   []instancetype.Info `json:"types"`
	Rates   *price.Rates        `json:"rates,omitempty"`
}

// LaunchFreeze stops all launches while the deployment is being removed. It lapses by itself, so that a removal
// which was given up does not disable the deployment. Launches read the copy in their pool's Usage: checking
// one item in every launch's transaction would make all pools conflict.
type LaunchFreeze struct {
	Versioned
	Until time.Time `json:"closedUntil,omitzero"`
	// ReleaseNodesBy is set while the teardown waits for our finalizer to come off the cluster's Nodes.
	ReleaseNodesBy time.Time `json:"releaseNodesBy,omitzero"`
	// LeavingUntil is set with it, and outlasts the removal of the pods function. No pod is patched meanwhile.
	LeavingUntil time.Time `json:"leavingUntil,omitzero"`
}

// Active reports whether launches are refused.
func (g *LaunchFreeze) Active(now time.Time) bool { return now.Before(g.Until) }

// Heartbeat is the sweep's own record.
type Heartbeat struct {
	Versioned
	Swept    time.Time `json:"swept,omitzero"`
	Compared time.Time `json:"compared,omitzero"`
	// Folded is when the ledger was last emptied.
	Folded time.Time `json:"folded,omitzero"`
	// Sweeps counts those that have written the heartbeat.
	Sweeps Histogram `json:"sweeps,omitzero"`
	// ShiftProblem is why the last could not read the zonal shifts.
	ShiftProblem string `json:"shiftProblem,omitempty"`
	// Unknown lists machines with this deployment's tags and no claim that are left running.
	Unknown []string `json:"unknown,omitempty"`
}

// CopyFreeze gives a pool the deployment's launch freeze. A launch that was planned before it then fails its version check.
func (tx *Txn) CopyFreeze(pool string) {
	freeze, u := tx.Freeze(), tx.UsageOf(pool)
	tx.Check(freeze)
	if freeze.Active(tx.Now) && !u.FrozenUntil.Equal(freeze.Until) || !freeze.Active(tx.Now) && u.Frozen(tx.Now) {
		u.FrozenUntil = freeze.Until
		tx.Put(u)
	}
}
