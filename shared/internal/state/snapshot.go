package state

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
)

// Snapshot holds the classes, pools and usage that a decision reads.
type Snapshot struct {
	// Classes and Pools include tombstones.
	Classes     map[string]*Class
	Pools       map[string]*Pool
	Usage       map[string]*Usage
	Unavailable UnavailableOfferings
	Catalog     CatalogPointer
	Freeze      LaunchFreeze
	Heartbeat   Heartbeat
}

// NewSnapshot returns the configuration of an empty table.
func NewSnapshot() *Snapshot {
	return &Snapshot{Classes: map[string]*Class{}, Pools: map[string]*Pool{}, Usage: map[string]*Usage{}}
}

// Class returns a class that exists, or nil.
func (c *Snapshot) Class(name string) *Class {
	if class := c.Classes[name]; class != nil && class.UID != "" {
		return class
	}
	return nil
}

// Pool returns a pool that exists, or nil.
func (c *Snapshot) Pool(name string) *Pool {
	if pool := c.Pools[name]; pool != nil && pool.UID != "" {
		return pool
	}
	return nil
}

// AllClasses returns the classes that exist, by name.
func (c *Snapshot) AllClasses() []*Class { return existing(c.Classes, c.Class) }

// AllPools returns the pools that exist, by name.
func (c *Snapshot) AllPools() []*Pool { return existing(c.Pools, c.Pool) }

func existing[T any](records map[string]*T, get func(string) *T) []*T {
	var all []*T
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if r := get(name); r != nil {
			all = append(all, r)
		}
	}
	return all
}

// UsageOf returns a pool's usage. If none is stored, it adds an empty one to the snapshot, for a transition to fill in.
func (c *Snapshot) UsageOf(pool string) *Usage {
	if c.Usage[pool] == nil {
		c.Usage[pool] = &Usage{Pool: pool}
	}
	return c.Usage[pool]
}

// ConfigVersionOf returns what a pool would launch from now.
func (c *Snapshot) ConfigVersionOf(p *Pool) ConfigVersion {
	version := ConfigVersion{Pool: p.Revision(), PoolHash: p.Hash}
	if class := c.Class(p.ClassName()); class != nil {
		version.ClassUID, version.ClassResolvedGeneration = class.UID, class.ResolvedGeneration
	}
	return version
}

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
	// Problem says what the last refresh could not get.
	Problem string `json:"problem,omitempty"`
}

// CatalogChunk is a run of a catalog's types that fits in one item.
type CatalogChunk struct {
	Versioned
	Catalog string              `json:"catalog"`
	Index   int                 `json:"index"`
	Types   []instancetype.Info `json:"types"`
}

// LaunchFreeze stops all launches while the deployment is being removed. It reopens by
// itself, so that a removal which was given up does not disable the deployment.
type LaunchFreeze struct {
	Versioned
	Until time.Time `json:"closedUntil,omitzero"`
}

// Active reports whether launches are refused.
func (g *LaunchFreeze) Active(now time.Time) bool { return now.Before(g.Until) }

// Heartbeat is the sweep's own record.
type Heartbeat struct {
	Versioned
	Swept    time.Time `json:"swept,omitzero"`
	Compared time.Time `json:"compared,omitzero"`
	// Unknown lists machines with this deployment's tags from launches that the table never held.
	Unknown []string `json:"unknown,omitempty"`
}
