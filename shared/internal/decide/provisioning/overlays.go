package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/overlay"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// overlaysInForce leaves out the overlays that are known to conflict.
func overlaysInForce(tx *state.Txn) overlay.List {
	return slices.DeleteFunc(allOverlays(tx), func(o *overlay.Overlay) bool { return tx.OverlayIndex().Entries[o.Name].Conflict != "" })
}

func allOverlays(tx *state.Txn) overlay.List {
	var all []*overlay.Overlay
	for _, o := range tx.AllOverlays() {
		all = append(all, overlay.New(o.Name, &o.Spec))
	}
	return overlay.InOrder(all)
}

// addCapacity gives the options' types what overlays say that they have.
func (s *search) addCapacity(options []option) {
	overlays := s.prices().overlays.WithCapacity()
	if len(overlays) == 0 {
		return
	}
	places := s.allPlacements()
	for i, o := range options {
		if matching := overlays.ForType(o.Labels); len(matching) > 0 {
			options[i].Type = new(o.WithCapacity(matching.Capacity(offeringLabels(o.Type, places))))
		}
	}
}

// offeringLabels returns the labels of each of the places that offers a type.
func offeringLabels(t *instancetype.Type, places []*placement) (labels []requirement.Labels) {
	for _, p := range places {
		if p.offers(t) {
			labels = append(labels, p.labels)
		}
	}
	return labels
}

// OverlayConflicts says, by name, why each overlay that conflicts with another in some pool is dropped.
func (p *Planner) OverlayConflicts(tx *state.Txn) map[string]string {
	all := allOverlays(tx)
	var check overlay.Check
	for _, pool := range tx.AllPools() {
		inPool := all.ForPool(selectableLabels(pool))
		if len(inPool) < 2 || tx.Class(pool.ClassName()) == nil {
			continue
		}
		s := p.search(tx, pool, Demand{})
		places, types := s.allPlacements(), s.classTypes()
		for i := range types {
			if matching := inPool.ForType(types[i].Labels); len(matching) > 1 {
				check.Compare(matching, pool.Name, types[i].Name, offeringLabels(&types[i], places))
			}
		}
	}
	return check.Conflicts(all)
}
