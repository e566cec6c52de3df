package state

import (
	"maps"
	"slices"
)

// Source is where a snapshot gets its records.
type Source interface {
	// Fill reads records that have only their keys set, in one round trip. One that is not stored keeps version zero.
	Fill(records []Record) error
	// Config returns every class, pool and usage, and the records of which there is only one.
	Config() ([]Record, error)
}

// Snapshot is the table as one decision sees it. It reads each record when it is first asked for and keeps it,
// so a decision costs what it uses. After a failed read it reports records as missing, and Err says why:
// a transaction then refuses to commit, and other callers must check.
type Snapshot struct {
	// classes and pools include tombstones, and empty records for names that are not stored.
	classes  map[string]*Class
	pools    map[string]*Pool
	quotas   map[string]*Quota
	usage    map[string]*Usage
	profiles map[string]*Profile
	overlays map[string]*Overlay

	unavailable  *UnavailableOfferings
	catalog      *CatalogPointer
	freeze       *LaunchFreeze
	heartbeat    *Heartbeat
	directory    *PoolDirectory
	cluster      *ClusterStatus
	pricing      *Pricing
	overlayIndex *OverlayIndex
	takeover     *Takeover
	buffers      *Buffers

	source Source
	// unread holds the records to fill at the next read. complete is set once Config has been read.
	unread   []Record
	complete bool
	err      error
}

// NewSnapshot returns a snapshot that has read nothing yet. A nil source is an empty table.
func NewSnapshot(source Source) *Snapshot {
	return &Snapshot{
		classes: map[string]*Class{}, pools: map[string]*Pool{}, usage: map[string]*Usage{}, profiles: map[string]*Profile{},
		quotas: map[string]*Quota{}, overlays: map[string]*Overlay{}, source: source, complete: source == nil,
	}
}

// Err returns the first error of a read.
func (s *Snapshot) Err() error { return s.err }

// Class returns a class that exists, or nil.
func (s *Snapshot) Class(name string) *Class {
	if c := s.ClassRecord(name); c.UID != "" {
		return c
	}
	return nil
}

// Pool returns a pool that exists, or nil.
func (s *Snapshot) Pool(name string) *Pool {
	if p := s.PoolRecord(name); p.UID != "" {
		return p
	}
	return nil
}

// ClassRecord returns a class, its tombstone, or an empty record to fill in.
func (s *Snapshot) ClassRecord(name string) *Class { return read(s, s.wantClass(name)) }

// PoolRecord is ClassRecord for pools.
func (s *Snapshot) PoolRecord(name string) *Pool { return read(s, s.wantPool(name)) }

// UsageOf returns a pool's usage, which is empty until its first launch.
func (s *Snapshot) UsageOf(pool string) *Usage { return read(s, s.wantUsage(pool)) }

// Unavailable returns what EC2 has lately refused.
func (s *Snapshot) Unavailable() *UnavailableOfferings {
	return read(s, wantSingleton(s, &s.unavailable))
}

// Catalog returns the pointer to the current catalog.
func (s *Snapshot) Catalog() *CatalogPointer { return read(s, wantSingleton(s, &s.catalog)) }

// Freeze returns the deployment's launch freeze.
func (s *Snapshot) Freeze() *LaunchFreeze { return read(s, wantSingleton(s, &s.freeze)) }

// Heartbeat returns the sweep's record.
func (s *Snapshot) Heartbeat() *Heartbeat { return read(s, wantSingleton(s, &s.heartbeat)) }

// Cluster returns the pods function's record, which is empty unless pods have been on.
func (s *Snapshot) Cluster() *ClusterStatus { return read(s, wantSingleton(s, &s.cluster)) }

// AllClasses returns the classes that exist, by name. It reads all configuration.
func (s *Snapshot) AllClasses() []*Class {
	s.readAll()
	return existing(s.classes, s.Class)
}

// AllPools returns the pools that exist, by name. It reads all configuration.
func (s *Snapshot) AllPools() []*Pool {
	s.readAll()
	return existing(s.pools, s.Pool)
}

// PoolNames returns the names of AllPools.
func (s *Snapshot) PoolNames() (names []string) {
	for _, p := range s.AllPools() {
		names = append(names, p.Name)
	}
	return names
}

func existing[T any](records map[string]*T, get func(string) *T) []*T {
	var all []*T
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if r := get(name); r != nil {
			all = append(all, r)
		}
	}
	return all
}

// ConfigVersionOf returns what a pool would launch from now.
func (s *Snapshot) ConfigVersionOf(p *Pool) ConfigVersion {
	version := ConfigVersion{Pool: p.Revision(), PoolHash: p.Hash}
	if class := s.Class(p.ClassName()); class != nil {
		version.ClassUID, version.ClassResolvedGeneration = class.UID, class.ResolvedGeneration
	}
	return version
}
