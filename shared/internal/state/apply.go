package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
)

// Arrival is what a manifest brings along besides itself.
type Arrival struct {
	Sent Sent
	// UID is used if the object is new.
	UID      string
	Hash     Hash
	Warnings []string
}

// ApplyClass creates or updates a class, unless a later message has been there first.
// It cancels a deletion that is still waiting for machines.
func (b *Books) ApplyClass(m *api.EC2NodeClass, a Arrival) {
	c := ensure(b.Classes, m.Metadata.Name)
	if c.outranks(a.Sent) {
		return
	}
	if c.UID == "" || c.Purging {
		*c = Class{Owner: c.successor(m.Metadata, a.UID, b)}
	}
	edited := c.Generation == 0 || !SameJSON(c.Spec, m.Spec)
	if c.apply(m.Metadata, a, edited) {
		b.Announce(api.NodeClassApplied, c)
	}
	c.Status.Conditions = condition.Without(c.Status.Conditions, api.Terminating)
	if edited {
		c.Spec, c.HadRole = m.Spec, c.HadRole || m.Spec.Role != ""
		c.Epoch++
		pending := api.Condition{Type: api.Ready, Status: api.Unknown, Reason: "AwaitingReconciliation", Message: "the class is being resolved"}
		c.Status.Conditions = condition.Set(c.Status.Conditions, pending, c.Generation, b.Now)
		b.Put(&Revision{ID: c.Revision(), Class: &m.Spec})
	}
	b.Put(c)
}

// ErrPoolMode refuses an edit that would turn a pool's machines into something else.
var ErrPoolMode = errors.New("spec.replicas cannot be added to or removed from a pool: delete it and wait until it is gone, or use another name")

// AdmitPool says whether ApplyPool would refuse m.
func (b *Books) AdmitPool(m *api.NodePool, sent Sent) error {
	if p := b.Pool(m.Metadata.Name); p != nil && !p.outranks(sent) && p.Static() != (m.Spec.Replicas != nil) {
		return ErrPoolMode
	}
	return nil
}

// ApplyPool is ApplyClass for pools.
func (b *Books) ApplyPool(m *api.NodePool, a Arrival) error {
	if err := b.AdmitPool(m, a.Sent); err != nil {
		return err
	}
	p := ensure(b.Pools, m.Metadata.Name)
	if p.outranks(a.Sent) {
		return nil
	}
	if p.UID == "" {
		*p = Pool{Owner: p.successor(m.Metadata, a.UID, b)}
	}
	edited := p.Generation == 0 || !SameJSON(p.Spec, m.Spec)
	if p.apply(m.Metadata, a, edited) {
		b.Announce(api.NodePoolApplied, p)
	}
	if edited {
		p.Spec = m.Spec
		b.Put(&Revision{ID: p.Revision(), Pool: &m.Spec})
	}
	b.Put(p)
	b.ReviewPool(p)
	return nil
}

// DeleteClass starts a class's deletion, or leaves a tombstone if there is no such class.
func (b *Books) DeleteClass(name string, sent Sent) {
	c := ensure(b.Classes, name)
	b.deleteOwner(c, &c.Owner, name, sent, api.NodeClassTerminating)
}

// DeletePool is DeleteClass for pools.
func (b *Books) DeletePool(name string, sent Sent) {
	p := ensure(b.Pools, name)
	b.deleteOwner(p, &p.Owner, name, sent, api.NodePoolTerminating)
}

func (b *Books) deleteOwner(r Record, o *Owner, name string, sent Sent, started api.EventType) {
	if sent.Compare(o.Sent) < 0 {
		return
	}
	if o.UID == "" {
		o.Name, o.Deleted, o.Gone = name, b.Now, b.Now
	} else if !o.Deleting() {
		o.Deleted = b.Now
		b.Announce(started, r)
	}
	o.Sent = sent
	b.Put(r)
}

// BuryClass replaces a class whose deletion is complete with its tombstone.
func (b *Books) BuryClass(c *Class) {
	last := *c
	b.Announce(api.NodeClassDeleted, &last)
	*c = Class{Owner: c.tombstone(b)}
	b.Put(c)
}

// BuryPool is BuryClass for pools. It holds only if the pool is still unused.
func (b *Books) BuryPool(p *Pool) {
	last := *p
	b.Announce(api.NodePoolDeleted, &last)
	*p = Pool{Owner: p.tombstone(b)}
	b.Put(p)
	b.Delete(b.UsageOf(p.Name))
}

// outranks reports whether what is stored was sent after an apply. On a tie a Delete wins.
func (o *Owner) outranks(apply Sent) bool {
	order := apply.Compare(o.Sent)
	return order < 0 || order == 0 && o.Deleting()
}

func (o *Owner) successor(meta api.ObjectMeta, uid string, b *Books) Owner {
	return Owner{Versioned: o.Versioned, Identity: newIdentity(meta, uid, b.Now)}
}

func (o *Owner) tombstone(b *Books) Owner {
	return Owner{Versioned: o.Versioned, Identity: Identity{Name: o.Name, Deleted: o.Deleted}, Sent: o.Sent, Gone: b.Now}
}

// apply reports whether anything that users can see has changed.
func (o *Owner) apply(meta api.ObjectMeta, a Arrival, edited bool) bool {
	changed := edited || o.Deleting() || !maps.Equal(o.Labels, meta.Labels) || !maps.Equal(o.Annotations, meta.Annotations)
	if edited {
		o.Generation++
		o.Hash = o.Hash.Or(a.Hash)
	}
	o.Identity = Identity{o.Name, o.UID, o.Generation, meta.Labels, meta.Annotations, o.Created, never}
	o.Sent, o.Warnings = a.Sent, slices.Clone(a.Warnings)
	return changed
}

// SameJSON reports whether two values would be stored alike.
func SameJSON[T any](a, b T) bool {
	x, errA := json.Marshal(a)
	y, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(x, y)
}

func ensure[T any](records map[string]*T, name string) *T {
	if records[name] == nil {
		records[name] = new(T)
	}
	return records[name]
}
