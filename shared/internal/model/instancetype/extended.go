package instancetype

import (
	"cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const nothingAllocatable = "nothing is allocatable after kubelet's reservations and huge pages"

// WithCapacity returns the type as it is once a device plugin or boot data has given it some validated amounts. Each replaces
// what the type had of that resource. Huge pages come off allocatable memory, as kubelet has it.
// The amounts must not name cpu, memory, pods or ephemeral-storage, of which kubelet reserves a part.
func (t Type) WithCapacity(amounts api.Resources) Type {
	all, added := t.Capacity.QuantitiesWith(t.Extended), resources.Of(amounts)
	for name, q := range amounts {
		all[name] = q
		if n, inVector := resources.Named(name); inVector {
			t.Nominal[n], t.Capacity[n], t.Allocatable[n] = added[n], added[n], added[n]
		}
	}
	extended := resources.ExtendedOf(all)
	t.Allocatable[resources.Memory] = max(t.Allocatable[resources.Memory]+t.Extended.HugePages()-extended.HugePages(), 0)
	t.Extended = extended
	if t.Allocatable[resources.Memory] == 0 {
		t.Unsuited = cmp.Or(t.Unsuited, nothingAllocatable)
	}
	return t
}
