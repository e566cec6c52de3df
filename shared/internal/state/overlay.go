package state

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
)

// Overlay is a stored NodeOverlay.
type Overlay = Setting[api.NodeOverlaySpec]

// OverlayIndex names the overlays, so that a launch need not search for them, and holds the outcome of their last check.
type OverlayIndex struct {
	Versioned
	Entries map[string]OverlayEntry `json:"entries,omitempty"`
	// Inputs is what OverlayInputs returned at the last check.
	Inputs string `json:"inputs,omitempty"`
}

// OverlayEntry is the outcome of the check of one revision of an overlay. An edit empties it.
type OverlayEntry struct {
	Checked RevisionID `json:"checked,omitzero"`
	// Conflict says why the overlay is dropped.
	Conflict string `json:"conflict,omitempty"`
}

// OverlayIndex returns the index of the overlays.
func (s *Snapshot) OverlayIndex() *OverlayIndex { return read(s, wantSingleton(s, &s.overlayIndex)) }

// OverlayRecord is ClassRecord for overlays.
func (s *Snapshot) OverlayRecord(name string) *Overlay { return read(s, s.wantOverlay(name)) }

func (s *Snapshot) wantOverlay(name string) *Overlay {
	if s.overlays[name] == nil {
		s.overlays[name] = &Overlay{ObjectMeta: ObjectMeta{Identity: Identity{Name: name}}}
		s.want(s.overlays[name], name)
	}
	return s.overlays[name]
}

// AllOverlays returns the overlays that exist, by name.
func (s *Snapshot) AllOverlays() (all []*Overlay) {
	for _, name := range slices.Sorted(maps.Keys(s.OverlayIndex().Entries)) {
		all = append(all, s.wantOverlay(name))
	}
	s.readWanted()
	return slices.DeleteFunc(all, func(o *Overlay) bool { return !o.Exists() })
}

func (tx *Txn) applyOverlay(m *api.NodeOverlay, a ApplyOptions) {
	o := tx.OverlayRecord(m.Metadata.Name)
	was := o.Revision()
	o.applyTo(tx, m.Metadata, m.Spec, a, api.NodeOverlayApplied)
	if index := tx.OverlayIndex(); o.Revision() != was {
		put(&index.Entries, o.Name, OverlayEntry{})
		tx.Put(index)
	}
}

func (tx *Txn) deleteOverlay(name string, sent Sent) {
	o := tx.OverlayRecord(name)
	existed := o.Exists()
	o.deleteFrom(tx, sent, api.NodeOverlayDeleted)
	if index := tx.OverlayIndex(); existed && !o.Exists() {
		delete(index.Entries, name)
		tx.Put(index)
	}
}

// OverlayInputs returns a digest of all that decides whether overlays conflict. It reads all configuration.
func (s *Snapshot) OverlayInputs() string {
	inputs := fmt.Appendln(nil, s.Catalog().Complete.Unix())
	for _, o := range s.AllOverlays() {
		inputs = fmt.Appendln(inputs, o.Revision())
	}
	for _, p := range s.AllPools() {
		inputs = fmt.Appendln(inputs, s.ConfigVersionOf(p))
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(inputs))
}

// RecordOverlayCheck stores why each overlay that conflicts is dropped, by its name.
func (tx *Txn) RecordOverlayCheck(conflicts map[string]string) {
	index := tx.OverlayIndex()
	for _, o := range tx.AllOverlays() {
		index.Entries[o.Name] = OverlayEntry{Checked: o.Revision(), Conflict: conflicts[o.Name]}
	}
	index.Inputs = tx.OverlayInputs()
	tx.Put(index)
}

// OverlayValidation says whether an overlay is in force.
func (s *Snapshot) OverlayValidation(o *Overlay) api.Condition {
	switch entry := s.OverlayIndex().Entries[o.Name]; {
	case entry.Checked != o.Revision():
		return api.Condition{Type: api.ValidationSucceeded, Status: api.Unknown, Reason: "AwaitingReconciliation", Message: "it is being checked for conflicts"}
	case entry.Conflict != "":
		return condition.False(api.ValidationSucceeded, "Conflict", entry.Conflict)
	}
	return condition.True(api.ValidationSucceeded)
}
