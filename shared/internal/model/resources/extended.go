package resources

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Extended holds amounts of the resources that a Vector has no place for, such as hugepages-2Mi or
// example.com/widget. Huge pages are in bytes, and the rest are counts. Most work asks for none, so
// it is kept beside a Vector, and nil costs nothing. Its methods change neither operand, so values may be shared.
type Extended map[string]int64

// HugePagesPrefix starts the name of each size of huge page.
const HugePagesPrefix = "hugepages-"

// IsHugePages reports whether a resource is huge pages of some size.
func IsHugePages(name string) bool { return strings.HasPrefix(name, HugePagesPrefix) }

// UnitOf returns a resource whose Parse and Format suit an extended one.
func UnitOf(extended string) Name {
	if IsHugePages(extended) {
		return Memory
	}
	return Pods
}

// ExtendedOf converts those validated amounts that Of leaves out. It drops zeros.
func ExtendedOf(amounts api.Resources) (e Extended) {
	for name, q := range amounts {
		if _, inVector := Named(name); inVector {
			continue
		}
		if amount, _ := UnitOf(name).Parse(q); amount > 0 { // the manifest reader has refused what does not parse
			e = e.Plus(Extended{name: amount})
		}
	}
	return e
}

// Plus returns e + o.
func (e Extended) Plus(o Extended) Extended {
	if len(o) == 0 {
		return e
	}
	sum := maps.Clone(o)
	for name, amount := range e {
		sum[name] += amount
	}
	return sum
}

// Minus returns e - o.
func (e Extended) Minus(o Extended) Extended { return e.Plus(o.Times(-1)) }

// Times returns e scaled by k.
func (e Extended) Times(k int) Extended {
	scaled := maps.Clone(e)
	for name := range scaled {
		scaled[name] *= int64(k)
	}
	return scaled
}

// Min returns the smaller amount of each resource that both have.
func (e Extended) Min(o Extended) Extended {
	least := maps.Clone(e)
	for name, amount := range e {
		least[name] = min(amount, o[name])
	}
	maps.DeleteFunc(least, func(_ string, amount int64) bool { return amount == 0 })
	return least
}

// Holds returns how many of each fit in e.
func (e Extended) Holds(each Extended) int {
	fit := int64(math.MaxInt32)
	for name, amount := range each {
		if amount > 0 {
			fit = min(fit, e[name]/amount)
		}
	}
	return int(max(fit, 0))
}

// Covers reports whether e has enough of each resource that is wanted.
func (e Extended) Covers(wanted Extended) bool { return len(wanted) == 0 || e.Holds(wanted) > 0 }

// HugePages returns the memory that huge pages of all sizes take.
func (e Extended) HugePages() (bytes int64) {
	for name, amount := range e {
		if IsHugePages(name) {
			bytes += amount
		}
	}
	return bytes
}

// Names returns the resources in order.
func (e Extended) Names() []string { return slices.Sorted(maps.Keys(e)) }

func (e Extended) String() string {
	var parts []string
	for _, name := range e.Names() {
		parts = append(parts, fmt.Sprintf("%s %s", name, UnitOf(name).Format(e[name])))
	}
	return strings.Join(parts, ", ")
}

// QuantitiesWith returns the amounts of v that are not zero, and those of e.
func (v Vector) QuantitiesWith(e Extended) api.Resources {
	out := v.Quantities()
	for name, amount := range e {
		out[name] = UnitOf(name).Format(amount)
	}
	return out
}

// Canonical returns validated amounts in one spelling, without zeros.
func Canonical(amounts api.Resources) api.Resources {
	return Of(amounts).QuantitiesWith(ExtendedOf(amounts))
}
