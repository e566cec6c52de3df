package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Scope names what a transaction will need, so that it is read in few round trips. What it leaves out is read on first use.
type Scope struct {
	// All is every class and pool. Its cost grows with the deployment, so it is for the sweep and the command line.
	All bool
	// Requests are read only if they are named here.
	Requests []string
	// Pools come with their usage.
	Pools    []string
	Classes  []string
	Profiles []string
	Quotas   []string
	// Objects names configuration of any kind.
	Objects []api.Ref
	// Prices adds the Pricing and the index of the overlays. Launching does too.
	Prices bool
	// Launching adds the catalog's pointer, the unavailable offerings and the classes of Pools. AnyPool adds the pool directory.
	Launching, AnyPool bool
}

// Prefetch reads what a scope names and the transaction does not hold yet.
func (tx *Txn) Prefetch(scope Scope) error {
	if scope.All {
		tx.readAll()
	}
	var requests []*Request
	for _, name := range scope.Requests {
		if name != "" && !tx.requested[name] && tx.Requests[name] == nil {
			tx.requested[name] = true
			requests = append(requests, &Request{Identity: Identity{Name: name}})
			tx.unread = append(tx.unread, requests[len(requests)-1])
		}
	}
	for _, name := range scope.Pools {
		tx.wantPool(name)
	}
	for _, name := range scope.Classes {
		tx.wantClass(name)
	}
	for _, name := range scope.Profiles {
		tx.wantProfile(name)
	}
	for _, name := range scope.Quotas {
		tx.wantQuota(name)
	}
	for _, ref := range scope.Objects {
		if kind, isConfig := configKinds[ref.Kind]; isConfig {
			kind.want(tx.Snapshot, ref.Name)
		}
	}
	if scope.Prices || scope.Launching {
		tx.wantPricing()
		wantSingleton(tx.Snapshot, &tx.overlayIndex)
	}
	if scope.Launching {
		wantSingleton(tx.Snapshot, &tx.unavailable)
		wantSingleton(tx.Snapshot, &tx.catalog)
	}
	if scope.AnyPool {
		wantSingleton(tx.Snapshot, &tx.directory)
	}
	tx.readWanted()
	for _, r := range requests {
		if r.Version > 0 {
			tx.Requests[r.Name] = r
		}
	}
	if scope.Launching {
		for _, name := range scope.Pools {
			tx.wantClass(tx.pools[name].ClassName())
			for _, quota := range slices.Sorted(maps.Keys(tx.wantUsage(name).Allowances)) {
				tx.wantQuota(quota)
			}
		}
		tx.readWanted()
	}
	return tx.err
}

func (s *Snapshot) wantClass(name string) *Class {
	if s.classes[name] == nil {
		s.classes[name] = &Class{ObjectMeta: ObjectMeta{Identity: Identity{Name: name}}}
		s.want(s.classes[name], name)
	}
	return s.classes[name]
}

// wantPool also wants the pool's usage and, if the directory has been read and names it, its class.
func (s *Snapshot) wantPool(name string) *Pool {
	if s.pools[name] == nil {
		s.pools[name] = &Pool{ObjectMeta: ObjectMeta{Identity: Identity{Name: name}}}
		s.want(s.pools[name], name)
		s.wantUsage(name)
		if s.directory != nil {
			s.wantClass(s.directory.Pools[name].Class)
		}
	}
	return s.pools[name]
}

func (s *Snapshot) wantUsage(pool string) *Usage {
	if s.usage[pool] == nil {
		s.usage[pool] = &Usage{Pool: pool}
		s.want(s.usage[pool], pool)
	}
	return s.usage[pool]
}

func (s *Snapshot) want(r Record, name string) {
	if !s.complete && name != "" {
		s.unread = append(s.unread, r)
	}
}

func wantSingleton[T any, R interface {
	*T
	Record
}](s *Snapshot, slot *R) R {
	if *slot == nil {
		*slot = new(T)
		s.want(*slot, "singleton")
	}
	return *slot
}

// read returns a wanted record once it has been read.
func read[R Record](s *Snapshot, r R) R {
	s.readWanted()
	return r
}

func (s *Snapshot) readWanted() {
	if len(s.unread) > 0 && s.source != nil && s.err == nil {
		s.err = s.source.Fill(s.unread)
	}
	s.unread = nil
}

// readAll keeps the records that the snapshot already holds, since a transition may have changed them.
func (s *Snapshot) readAll() {
	if s.complete || s.err != nil {
		return
	}
	var records []Record
	records, s.err = s.source.Config()
	s.complete = true
	for _, record := range records {
		switch r := record.(type) {
		case *Class:
			s.classes[r.Name] = cmp.Or(s.classes[r.Name], r)
		case *Pool:
			s.pools[r.Name] = cmp.Or(s.pools[r.Name], r)
		case *Profile:
			s.profiles[r.Name] = cmp.Or(s.profiles[r.Name], r)
		case *Quota:
			s.quotas[r.Name] = cmp.Or(s.quotas[r.Name], r)
		case *Overlay:
			s.overlays[r.Name] = cmp.Or(s.overlays[r.Name], r)
		case *Pricing:
			s.pricing = cmp.Or(s.pricing, r)
		case *OverlayIndex:
			s.overlayIndex = cmp.Or(s.overlayIndex, r)
		case *Usage:
			s.usage[r.Pool] = cmp.Or(s.usage[r.Pool], r)
		case *UnavailableOfferings:
			s.unavailable = cmp.Or(s.unavailable, r)
		case *CatalogPointer:
			s.catalog = cmp.Or(s.catalog, r)
		case *LaunchFreeze:
			s.freeze = cmp.Or(s.freeze, r)
		case *Heartbeat:
			s.heartbeat = cmp.Or(s.heartbeat, r)
		case *ClusterStatus:
			s.cluster = cmp.Or(s.cluster, r)
		case *Takeover:
			s.takeover = cmp.Or(s.takeover, r)
		case *Buffers:
			s.buffers = cmp.Or(s.buffers, r)
		case *PoolDirectory:
			s.directory = cmp.Or(s.directory, r)
		}
	}
}
