package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
)

// ApplyOptions is what applying a manifest needs besides the manifest.
type ApplyOptions struct {
	Sent Sent
	// UID is used if the object is new.
	UID      string
	Hash     Hash
	Warnings []string
	Origin   Origin
}

// Apply applies configuration of any kind, or a Delete of it. It ignores other manifests.
func (tx *Txn) Apply(doc manifest.Document, a ApplyOptions, hasher specdiff.Hasher) error {
	if tx.PodsOn {
		doc.Warnings = manifest.WithPodsOn(doc.Warnings)
	}
	for _, warning := range doc.Warnings {
		a.Warnings = append(a.Warnings, warning.Field+": "+warning.Message)
	}
	switch m := doc.Manifest.(type) {
	case *api.EC2NodeClass:
		a.Hash = ClassHash(hasher, &m.Spec)
		tx.ApplyClass(m, a)
	case *api.NodePool:
		a.Hash = PoolHash(hasher, &m.Spec)
		if err := tx.ApplyPool(m, a); err != nil {
			return fmt.Errorf("%s: %w", m.Ref(), err)
		}
	case *api.RunnerProfile:
		tx.ApplyProfile(m, a)
	case *api.Quota:
		tx.ApplyQuota(m, a)
	case *api.Pricing:
		tx.Pricing().applyTo(tx, m.Metadata, m.Spec, a, api.PricingApplied)
	case *api.NodeOverlay:
		tx.applyOverlay(m, a)
	case *api.Delete:
		if kind, isConfig := configKinds[m.Target.Kind]; isConfig {
			kind.delete(tx, m.Target.Name, a.Sent)
		}
		if m.Now && tx.PoolRecord(m.Target.Name).Sent == a.Sent { // it is only for a pool, and a later message may have been there first
			tx.PoolRecord(m.Target.Name).DrainNow = true
		}
	}
	return nil
}

// ApplyClass creates or updates a class, unless a later message has been there first.
// It cancels a deletion that is still waiting for machines.
func (tx *Txn) ApplyClass(m *api.EC2NodeClass, a ApplyOptions) {
	c := tx.ClassRecord(m.Metadata.Name)
	if c.newerThan(a.Sent) {
		return
	}
	if c.UID == "" || c.Purging {
		*c = Class{ObjectMeta: c.recreate(m.Metadata, a.UID, tx)}
	}
	edited := c.Generation == 0 || !SameJSON(c.Spec, m.Spec)
	if c.apply(m.Metadata, a, edited) {
		tx.RecordEvent(api.NodeClassApplied, c)
	}
	c.Status.Conditions = condition.Without(c.Status.Conditions, api.Terminating)
	if edited {
		c.Spec, c.HadRole = m.Spec, c.HadRole || m.Spec.Role != ""
		c.ResolvedGeneration++
		pending := api.Condition{Type: api.Ready, Status: api.Unknown, Reason: "AwaitingReconciliation", Message: "the class is being resolved"}
		c.Status.Conditions = condition.Set(c.Status.Conditions, pending, c.Generation, tx.Now)
		tx.Put(&Revision{ID: c.Revision(), Class: &m.Spec})
	}
	tx.Put(c)
}

// ErrPoolMode refuses an edit that would turn a pool's machines into something else.
var ErrPoolMode = errors.New("spec.replicas cannot be added to or removed from a pool: delete it and wait until it is gone, or use another name")

// AdmitPool says whether ApplyPool would refuse m.
func (tx *Txn) AdmitPool(m *api.NodePool, sent Sent) error {
	if p := tx.Pool(m.Metadata.Name); p != nil && !p.newerThan(sent) && p.Static() != (m.Spec.Replicas != nil) {
		return ErrPoolMode
	}
	return nil
}

// ApplyPool is ApplyClass for pools.
func (tx *Txn) ApplyPool(m *api.NodePool, a ApplyOptions) error {
	if err := tx.AdmitPool(m, a.Sent); err != nil {
		return err
	}
	p := tx.PoolRecord(m.Metadata.Name)
	if p.newerThan(a.Sent) {
		return nil
	}
	if p.UID == "" {
		*p = Pool{ObjectMeta: p.recreate(m.Metadata, a.UID, tx)}
		tx.CopyFreeze(p.Name)
	}
	edited := p.Generation == 0 || !SameJSON(p.Spec, m.Spec)
	relabelled := p.Generation == 0 || !maps.Equal(p.quotaLabels(), quotaLabels(m.Metadata.Labels, &m.Spec))
	if !SameJSON(p.Spec.Standby, m.Spec.Standby) {
		tx.resetHitRate(p.Name)
	}
	// Only the template can drift a machine, so an edit of replicas or limits needs no scan of the claims.
	stillChecked := p.Checked.Pool == p.Revision() && SameJSON(p.Spec.Template, m.Spec.Template)
	if p.apply(m.Metadata, a, edited) {
		tx.RecordEvent(api.NodePoolApplied, p)
	}
	p.DrainNow = false
	if stillChecked {
		p.Checked.Pool = p.Revision()
	}
	if edited {
		p.Spec = m.Spec
		tx.Put(&Revision{ID: p.Revision(), Pool: &m.Spec})
	}
	tx.Put(p)
	tx.updateListing(p)
	if relabelled {
		tx.updateQuotas(p)
	}
	tx.UpdatePoolStatus(p)
	return nil
}

// DeleteClass starts a class's deletion, or leaves a tombstone if there is no such class.
func (tx *Txn) DeleteClass(name string, sent Sent) {
	c := tx.ClassRecord(name)
	tx.deleteObject(c, &c.ObjectMeta, name, sent, api.NodeClassTerminating)
}

// DeletePool is DeleteClass for pools.
func (tx *Txn) DeletePool(name string, sent Sent) {
	p := tx.PoolRecord(name)
	tx.deleteObject(p, &p.ObjectMeta, name, sent, api.NodePoolTerminating)
	tx.updateListing(p)
}

func (tx *Txn) deleteObject(r Record, o *ObjectMeta, name string, sent Sent, started api.EventType) {
	if sent.Compare(o.Sent) < 0 {
		return
	}
	if o.UID == "" {
		o.Name, o.Deleted, o.Finalized = name, tx.Now, tx.Now
	} else if !o.Deleting() {
		o.Deleted = tx.Now
		tx.RecordEvent(started, r)
	}
	o.Sent = sent
	tx.Put(r)
}

// FinalizeClass replaces a class whose deletion is complete with its tombstone.
func (tx *Txn) FinalizeClass(c *Class) {
	last := *c
	tx.RecordEvent(api.NodeClassDeleted, &last)
	*c = Class{ObjectMeta: c.tombstone(tx)}
	tx.Put(c)
}

// FinalizePool is FinalizeClass for pools. The commit fails unless the pool is still unused.
func (tx *Txn) FinalizePool(p *Pool) {
	last := *p
	tx.RecordEvent(api.NodePoolDeleted, &last)
	for _, q := range tx.QuotasOver(p.Name) {
		tx.leaveQuota(q, p.Name)
	}
	*p = Pool{ObjectMeta: p.tombstone(tx)}
	tx.Put(p)
	tx.updateListing(p)
	tx.Delete(tx.UsageOf(p.Name))
}

// newerThan reports whether what is stored was sent after an apply. On a tie a Delete wins.
func (o *ObjectMeta) newerThan(apply Sent) bool {
	order := apply.Compare(o.Sent)
	return order < 0 || order == 0 && o.Deleting()
}

func (o *ObjectMeta) recreate(meta api.ObjectMeta, uid string, tx *Txn) ObjectMeta {
	return ObjectMeta{Versioned: o.Versioned, Identity: newIdentity(meta, uid, tx.Now), Obsolete: o.obsoleteOnceGone()}
}

func (o *ObjectMeta) tombstone(tx *Txn) ObjectMeta {
	return ObjectMeta{
		Versioned: o.Versioned, Identity: Identity{Name: o.Name, Deleted: o.Deleted}, Sent: o.Sent, Finalized: tx.Now,
		Obsolete: o.obsoleteOnceGone(),
	}
}

// apply reports whether anything that users can see has changed.
func (o *ObjectMeta) apply(meta api.ObjectMeta, a ApplyOptions, edited bool) bool {
	changed := edited || o.Deleting() || !maps.Equal(o.Labels, meta.Labels) || !maps.Equal(o.Annotations, meta.Annotations)
	if edited {
		o.Generation++
		o.Hash = o.Hash.Or(a.Hash)
	}
	o.Identity = Identity{o.Name, o.UID, o.Generation, meta.Labels, meta.Annotations, o.Created, never}
	o.Sent, o.Warnings, o.Origin = a.Sent, slices.Clone(a.Warnings), a.Origin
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

// SizeOf returns about how many bytes a value adds to a transaction.
func SizeOf[T any](v T) int {
	text, _ := json.Marshal(v) // records and manifests always encode
	return len(text)
}
