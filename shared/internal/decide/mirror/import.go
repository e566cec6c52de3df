package mirror

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// The reasons for which an object is refused.
const (
	Invalid   = "ValidationFailed"
	NameTaken = "NameTaken"
)

// Importer stores a cluster's classes, pools and overlays.
type Importer struct {
	Cluster *karpenter.Cluster
	Hasher  specdiff.Hasher
	NewID   func() string
	// Move lets an object take the place of one that came by apply, if the two are the same. Only a takeover sets it.
	Move bool
}

// Import stores an object if it has changed, or says why it is refused. What was stored before then stays.
func (im Importer) Import(tx *state.Txn, o *karpenter.Object) state.Reason {
	doc, why := im.admit(tx.Snapshot, o)
	if why.Code != "" {
		return why
	}
	stored, origin := tx.ObjectRecord(o.Ref()), state.Origin{UID: string(o.UID), CRD: string(im.Cluster.CRDs[o.Ref().Kind].UID)}
	if stored.Origin == origin && !stored.Deleting() && isCurrent(tx.Snapshot, doc.Manifest) {
		return state.Reason{}
	}
	if pool, ok := doc.Manifest.(*api.NodePool); ok && stored.Exists() && tx.Pool(o.Name).Static() != (pool.Spec.Replicas != nil) {
		if stored.Origin.UID != origin.UID && !stored.Deleting() { // it was deleted and made again between two readings
			tx.DeleteFromCluster(o.Ref())
		}
		return state.Reasonf(Invalid, "%v", state.ErrPoolMode)
	}
	stored.Sent = state.Sent{} // the cluster puts its edits in order, and no clock need
	if err := tx.Apply(doc, state.ApplyOptions{Sent: state.Sent{Time: tx.Now}, UID: im.NewID(), Origin: origin}, im.Hasher); err != nil {
		return state.Reasonf(Invalid, "%v", err)
	}
	return state.Reason{}
}

func (im Importer) admit(s *state.Snapshot, o *karpenter.Object) (manifest.Document, state.Reason) {
	doc, err := Read(o)
	if err != nil {
		return doc, state.Reasonf(Invalid, "%v", err)
	}
	if !IsApplied(s, o.Ref()) {
		return doc, state.Reason{}
	}
	if !im.Move {
		return doc, state.Reasonf(NameTaken, "the deployment has one of this name from `fleetwright apply`: rename one, or run `fleetwright takeover` to put this one in its place")
	}
	if why := whyNotMovable(s, doc.Manifest); why != "" {
		return doc, state.Reasonf(NameTaken, "the deployment has one of this name from `fleetwright apply`, and %s", why)
	}
	return doc, state.Reason{}
}

// IsApplied reports whether the table has an object that came by a message.
func IsApplied(s *state.Snapshot, ref api.Ref) bool {
	stored := s.ObjectRecord(ref)
	return stored.Exists() && !stored.FromCluster()
}

func isCurrent(s *state.Snapshot, m api.Manifest) bool {
	stored := s.ObjectRecord(m.Ref())
	same := func(meta api.ObjectMeta) bool {
		return maps.Equal(stored.Labels, meta.Labels) && maps.Equal(stored.Annotations, meta.Annotations)
	}
	switch m := m.(type) {
	case *api.EC2NodeClass:
		return same(m.Metadata) && state.SameJSON(s.ClassRecord(stored.Name).Spec, m.Spec)
	case *api.NodePool:
		return same(m.Metadata) && state.SameJSON(s.PoolRecord(stored.Name).Spec, m.Spec)
	case *api.NodeOverlay:
		return same(m.Metadata) && state.SameJSON(s.OverlayRecord(stored.Name).Spec, m.Spec)
	}
	return false
}

// defaulted are the fields that a pool in the cluster always has.
var defaulted = []string{"spec.template.spec.expireAfter", "spec.template.spec.readyTimeout", "spec.disruption."}

// whyNotMovable says why a manifest from the cluster cannot take the place of the applied one, or returns "".
func whyNotMovable(s *state.Snapshot, m api.Manifest) string {
	var changes []specdiff.Change
	switch name := m.Ref().Name; m := m.(type) {
	case *api.EC2NodeClass:
		changes = specdiff.Class(&s.Class(name).Spec, &m.Spec)
	case *api.NodeOverlay:
		if !state.SameJSON(s.OverlayRecord(name).Spec, m.Spec) {
			changes = []specdiff.Change{{Field: "spec"}}
		}
	case *api.NodePool:
		p := s.Pool(name)
		if slices.ContainsFunc(s.AllProfiles(), func(profile *state.Profile) bool { return profile.Spec.NodePool == name }) {
			return "a RunnerProfile names that: rename the cluster's"
		}
		if p.Spec.Disruption.OnDrift != m.Spec.Disruption.OnDrift && s.UsageOf(name).Drifted > 0 {
			return "its drifted machines would be replaced: replace them first, or keep its onDrift in the annotation " + api.AnnotationSpec
		}
		changes = slices.DeleteFunc(specdiff.Pool(&p.Spec, &m.Spec), func(c specdiff.Change) bool {
			return c.Old == specdiff.Unset && slices.ContainsFunc(defaulted, func(prefix string) bool { return strings.HasPrefix(c.Field, prefix) })
		})
	}
	if len(changes) > 0 {
		return fmt.Sprintf("they differ (%s): make them the same, or rename one", changes[0])
	}
	return ""
}

// Stored lists the objects that the table has from the cluster. It reads all configuration.
func Stored(s *state.Snapshot) (refs []api.Ref) {
	for _, p := range s.AllPools() {
		refs = append(refs, api.Ref{Kind: api.KindNodePool, Name: p.Name})
	}
	for _, c := range s.AllClasses() {
		refs = append(refs, api.Ref{Kind: api.KindNodeClass, Name: c.Name})
	}
	for _, o := range s.AllOverlays() {
		refs = append(refs, api.Ref{Kind: api.KindNodeOverlay, Name: o.Name})
	}
	return slices.DeleteFunc(refs, func(ref api.Ref) bool { return !s.ObjectRecord(ref).FromCluster() || s.ObjectRecord(ref).Deleting() })
}

// Missing divides the stored objects that the cluster no longer has into those that somebody deleted, and those that went with their CRD.
func Missing(s *state.Snapshot, cluster *karpenter.Cluster) (deleted, lost []api.Ref) {
	for _, ref := range Stored(s) {
		switch {
		case cluster.Live(ref.Kind, ref.Name) != nil || IsStandalone(s.ObjectRecord(ref)):
		case wasDeleted(s.ObjectRecord(ref), ref.Kind, cluster):
			deleted = append(deleted, ref)
		default:
			lost = append(lost, ref)
		}
	}
	return deleted, lost
}

// wasDeleted reports whether the cluster lacks a stored object, though it still has the CRD that the object came under.
func wasDeleted(stored *state.ObjectMeta, kind api.Kind, cluster *karpenter.Cluster) bool {
	return cluster.Live(kind, stored.Name) == nil && cluster.Defines(kind) && string(cluster.CRDs[kind].UID) == stored.Origin.CRD
}
