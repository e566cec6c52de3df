package state

import "github.com/fleetwright/fleetwright/shared/api"

// configKind says where the objects of one kind of configuration are kept.
type configKind struct {
	// want has an object's record read with the next batch.
	want   func(s *Snapshot, name string) *ObjectMeta
	delete func(tx *Txn, name string, sent Sent)
}

var configKinds = map[api.Kind]configKind{
	api.KindNodeClass:     {func(s *Snapshot, name string) *ObjectMeta { return &s.wantClass(name).ObjectMeta }, (*Txn).DeleteClass},
	api.KindNodePool:      {func(s *Snapshot, name string) *ObjectMeta { return &s.wantPool(name).ObjectMeta }, (*Txn).DeletePool},
	api.KindRunnerProfile: {func(s *Snapshot, name string) *ObjectMeta { return &s.wantProfile(name).ObjectMeta }, (*Txn).DeleteProfile},
	api.KindQuota:         {func(s *Snapshot, name string) *ObjectMeta { return &s.wantQuota(name).ObjectMeta }, (*Txn).DeleteQuota},
	api.KindPricing:       {func(s *Snapshot, _ string) *ObjectMeta { return &s.wantPricing().ObjectMeta }, (*Txn).deletePricing},
	api.KindNodeOverlay:   {func(s *Snapshot, name string) *ObjectMeta { return &s.wantOverlay(name).ObjectMeta }, (*Txn).deleteOverlay},
}

// ObjectRecord returns the metadata of an object of any kind of configuration, of its tombstone, or of an empty record.
// It is empty for the other kinds.
func (s *Snapshot) ObjectRecord(ref api.Ref) *ObjectMeta {
	kind, isConfig := configKinds[ref.Kind]
	if !isConfig {
		return &ObjectMeta{}
	}
	return read(s, kind.want(s, ref.Name))
}

// Exists is false for a tombstone, and for a record that is not stored.
func (o *ObjectMeta) Exists() bool { return o.UID != "" }

// Setting is a stored object that is in force once it is written, and gone once it is deleted.
type Setting[Spec any] struct {
	ObjectMeta
	Spec Spec `json:"spec,omitzero"`
}

// applyTo creates or updates a setting, unless a later message has been there first.
func (s *Setting[Spec]) applyTo(tx *Txn, meta api.ObjectMeta, spec Spec, a ApplyOptions, applied api.EventType) {
	if s.newerThan(a.Sent) {
		return
	}
	if !s.Exists() {
		*s = Setting[Spec]{ObjectMeta: s.recreate(meta, a.UID, tx)}
	}
	if s.apply(meta, a, s.Generation == 0 || !SameJSON(s.Spec, spec)) {
		tx.RecordEvent(applied, s)
	}
	s.Spec = spec
	tx.Put(s)
}

// deleteFrom leaves a tombstone, unless a later message has been there first.
func (s *Setting[Spec]) deleteFrom(tx *Txn, sent Sent, deleted api.EventType) {
	if sent.Compare(s.Sent) < 0 {
		return
	}
	s.Deleted, s.Sent = tx.Now, sent
	if last := *s; last.Exists() {
		tx.RecordEvent(deleted, &last)
	}
	*s = Setting[Spec]{ObjectMeta: s.tombstone(tx)}
	tx.Put(s)
}
