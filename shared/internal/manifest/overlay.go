package manifest

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

func checkOverlay(root strict.Field, o *api.NodeOverlay) {
	checkMetadata(root.Key("metadata"), api.KindNodeOverlay, &o.Metadata)
	at, spec := root.Key("spec"), &o.Spec
	if spec.Requirements == nil {
		spec.Requirements = []api.Requirement{}
	}
	checkSelecting(at.Key("requirements"), spec.Requirements)
	if spec.Price != "" && spec.PriceAdjustment != "" {
		at.Key("priceAdjustment").Refuse("cannot be set beside price", "remove one of the two")
	}
	for key, q := range sorted(spec.Capacity) {
		checkOverlayCapacity(at.Key("capacity", key), key, q)
	}
	if !at.Key("price").Set() && !at.Key("priceAdjustment").Set() && len(spec.Capacity) == 0 {
		at.Warn("the overlay changes nothing", "set price, priceAdjustment or capacity")
	}
}

// checkOverlayCapacity refuses the resources that Karpenter does.
func checkOverlayCapacity(at strict.Field, key string, q api.Quantity) {
	switch name, named := resources.Named(key); {
	case isExtended(key):
		checkAmount(at, resources.UnitOf(key), q, 1)
	case named && slices.Contains([]resources.Name{resources.NvidiaGPU, resources.AMDGPU, resources.PrivateIPv4}, name):
		checkAmount(at, name, q, 1)
	case named:
		at.Refuse("comes from the instance type and the class, so an overlay cannot set it", "remove it")
	default:
		at.Refuse("is not an extended resource", "name one with its domain, such as nvidia.com/gpu or example.com/widget, or huge pages such as hugepages-2Mi")
	}
}
