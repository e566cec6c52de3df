// Package overlay applies NodeOverlays as Karpenter does. The first overlay to price an offering sets its price, and
// adjustments do not stack. Capacity merges by resource, and goes to a whole type if any of its offerings matches.
package overlay

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Overlay is a NodeOverlay that is ready to match.
type Overlay struct {
	Name    string
	spec    *api.NodeOverlaySpec
	selects requirement.Split
	// A price becomes factor × price + addend.
	factor float64
	addend int64
}

// New reads a validated spec.
func New(name string, spec *api.NodeOverlaySpec) *Overlay {
	o := &Overlay{Name: name, spec: spec, selects: requirement.Join(spec.Requirements).Split()}
	microdollars := func(text string) int64 {
		dollars, _ := strconv.ParseFloat(text, 64) // it was checked when applied
		return int64(math.Round(dollars * float64(api.Dollar)))
	}
	switch {
	case spec.Price != "":
		o.addend = microdollars(spec.Price)
	case strings.HasSuffix(spec.PriceAdjustment, "%"):
		o.factor = 1 + api.Percent(spec.PriceAdjustment).Fraction()
	default:
		o.factor, o.addend = 1, microdollars(spec.PriceAdjustment)
	}
	return o
}

func (o *Overlay) weight() int { return *cmp.Or(o.spec.Weight, new(int)) }

func (o *Overlay) setsPrice() bool { return o.spec.Price != "" || o.spec.PriceAdjustment != "" }

// Adjust returns what the overlay makes of a list price.
func (o *Overlay) Adjust(list price.List) int64 {
	return max(int64(math.Round(o.factor*float64(list)))+o.addend, 0)
}

// Replaces reports whether the overlay gives a price outright, and so needs no list price.
func (o *Overlay) Replaces() bool { return o.spec.Price != "" }

// List is overlays in the order in which they apply.
type List []*Overlay

// InOrder sorts overlays by weight, and then by name descending.
func InOrder(overlays []*Overlay) List {
	return slices.SortedFunc(slices.Values(overlays), func(x, y *Overlay) int {
		return cmp.Or(y.weight()-x.weight(), strings.Compare(y.Name, x.Name))
	})
}

// ForPool keeps the overlays that match a pool's labels.
func (l List) ForPool(labels requirement.Labels) List {
	return l.where(func(o *Overlay) bool { return o.selects.OfPool.Matches(labels) })
}

// ForType keeps the overlays that match a type's labels.
func (l List) ForType(labels requirement.Labels) List {
	return l.where(func(o *Overlay) bool { return o.selects.OfType.Matches(labels) })
}

func (l List) where(keep func(*Overlay) bool) (kept List) {
	for _, o := range l {
		if keep(o) {
			kept = append(kept, o)
		}
	}
	return kept
}

// Pricing returns the overlay, of those for a type, that prices an offering with some labels, or nil.
func (l List) Pricing(offering requirement.Labels) *Overlay {
	for _, o := range l {
		if o.setsPrice() && o.selects.OfOffering.Matches(offering) {
			return o
		}
	}
	return nil
}

// WithCapacity keeps the overlays that set any.
func (l List) WithCapacity() List {
	return l.where(func(o *Overlay) bool { return len(o.spec.Capacity) > 0 })
}

// Capacity returns what the overlays for a type give it, given the labels of all its offerings.
func (l List) Capacity(offerings []requirement.Labels) api.Resources {
	merged := api.Resources{}
	for _, o := range slices.Backward(l) {
		if slices.ContainsFunc(offerings, o.selects.OfOffering.Matches) {
			maps.Copy(merged, o.spec.Capacity)
		}
	}
	return merged
}
