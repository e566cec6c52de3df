package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

// PoolDirectory indexes the pools, so that finding those of a class, or those for a request that
// names none, does not read them all. It is written in the same transaction as the pool.
type PoolDirectory struct {
	Versioned
	Pools map[string]PoolListing `json:"pools"`
	// Quotas holds each quota's selector.
	Quotas map[string]map[string]string `json:"quotas,omitempty"`
	// Profiles holds the pool that each RunnerProfile names.
	Profiles map[string]string `json:"profiles,omitempty"`
}

// PoolListing is a pool's entry in the directory.
type PoolListing struct {
	Class  string `json:"class"`
	Weight int    `json:"weight,omitempty"`
	// Open is set if the pool serves requests that name no pool, unless a RunnerProfile names it.
	Open    bool `json:"open,omitempty"`
	Standby bool `json:"standby,omitempty"`
	// Pods is set if the pool serves pending pods, in a deployment that has them on.
	Pods bool `json:"pods,omitempty"`
}

// Listing returns what the directory should say of the pool.
func (p *Pool) Listing() PoolListing {
	return PoolListing{
		Class: p.ClassName(), Weight: *cmp.Or(p.Spec.Weight, new(int)), Standby: p.Spec.Standby != nil,
		Open: !p.Deleting() && !p.Static() && !p.FromCluster() && len(p.Spec.Template.Spec.Taints) == 0,
		Pods: !p.Deleting() && !p.Static() && p.Annotations[api.AnnotationPods] != "false",
	}
}

// listings reads the directory, or derives it while none is stored.
func (s *Snapshot) listings() map[string]PoolListing {
	d := read(s, wantSingleton(s, &s.directory))
	if d.Pools == nil {
		d.Pools = s.derivedListings()
	}
	return d.Pools
}

func (s *Snapshot) derivedListings() map[string]PoolListing {
	listings := map[string]PoolListing{}
	for _, p := range s.AllPools() {
		listings[p.Name] = p.Listing()
	}
	return listings
}

// OpenPools names the pools for a request that names none: by weight, then as in Karpenter by name descending.
func (s *Snapshot) OpenPools() []string {
	return s.withoutRunnerPools(s.poolsByWeight(func(l PoolListing) bool { return l.Open }))
}

// OpenPoolsWithStandby names those of OpenPools that keep standby machines.
func (s *Snapshot) OpenPoolsWithStandby() []string {
	return s.withoutRunnerPools(s.poolsByWeight(func(l PoolListing) bool { return l.Open && l.Standby }))
}

// withoutRunnerPools drops the pools that RunnerProfiles name, whose machines get a runner's role and boot script.
func (s *Snapshot) withoutRunnerPools(names []string) []string {
	ofRunners := slices.Collect(maps.Values(s.directory.Profiles))
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(ofRunners, name) })
}

// PodPools names the pools that serve pending pods, in the order of OpenPools.
func (s *Snapshot) PodPools() []string {
	return s.poolsByWeight(func(l PoolListing) bool { return l.Pods })
}

func (s *Snapshot) poolsByWeight(serves func(PoolListing) bool) []string {
	listings := s.listings()
	names := slices.DeleteFunc(slices.Collect(maps.Keys(listings)), func(name string) bool { return !serves(listings[name]) })
	slices.SortFunc(names, func(x, y string) int {
		return cmp.Or(cmp.Compare(listings[y].Weight, listings[x].Weight), strings.Compare(y, x))
	})
	return names
}

// PoolsOf returns the pools that name one of the classes, by name.
func (s *Snapshot) PoolsOf(classes ...string) []*Pool {
	pools := map[string]*Pool{}
	for name, listing := range s.listings() {
		if slices.Contains(classes, listing.Class) {
			pools[name] = nil
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		s.wantPool(name)
	}
	return existing(pools, s.Pool)
}

// updateListing brings the directory in line with a pool or its tombstone.
func (tx *Txn) updateListing(p *Pool) {
	listings := tx.listings()
	was := listings[p.Name]
	if p.UID == "" {
		delete(listings, p.Name)
	} else {
		listings[p.Name] = p.Listing()
	}
	if listings[p.Name] != was || tx.directory.Version == 0 {
		tx.Put(tx.directory)
	}
}

// updateProfileListing brings the directory in line with a profile or its tombstone.
func (tx *Txn) updateProfileListing(p *Profile) {
	tx.listings()
	if tx.directory.Profiles[p.Name] == p.Spec.NodePool {
		return
	}
	if p.UID == "" {
		delete(tx.directory.Profiles, p.Name)
	} else {
		put(&tx.directory.Profiles, p.Name, p.Spec.NodePool)
	}
	tx.Put(tx.directory)
}

// RepairDirectory writes the directory if it is missing or wrong, as in a table of format 1, which had none.
// The transaction must have begun with Scope.All, which reads the directory before the pools.
func (tx *Txn) RepairDirectory() {
	if want := tx.derivedListings(); !maps.Equal(tx.listings(), want) || tx.directory.Version == 0 {
		tx.directory.Pools = want
		tx.Put(tx.directory)
	}
	profiles := map[string]string{}
	for _, p := range tx.AllProfiles() {
		profiles[p.Name] = p.Spec.NodePool
	}
	if !maps.Equal(tx.directory.Profiles, profiles) {
		tx.directory.Profiles = profiles
		tx.Put(tx.directory)
	}
}
