package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// typeView is an instance type, shaped like a claim.
type typeView struct {
	api.TypeMeta
	Metadata api.ObjectMeta `json:"metadata"`
	Status   typeStatus     `json:"status"`
}

type typeStatus struct {
	Capacity      api.Resources        `json:"capacity"`
	Allocatable   api.Resources        `json:"allocatable"`
	Zones         []string             `json:"zones"`
	OnDemandPrice api.Price            `json:"onDemandPrice,omitempty"`
	SpotPrices    map[string]api.Price `json:"spotPrices,omitempty"`
}

func typeObject(t instancetype.Type) object {
	v := typeView{api.TypeOf(kindInstanceType), api.ObjectMeta{Name: t.Name, Labels: t.Labels}, typeStatus{
		Capacity: t.Capacity.QuantitiesWith(t.Extended), Allocatable: t.Allocatable.QuantitiesWith(t.Extended), Zones: append([]string{}, t.Zones...),
		OnDemandPrice: api.Price(t.OnDemand), SpotPrices: map[string]api.Price{},
	}}
	for _, zone := range t.Zones {
		if price := t.Spot[zone]; price > 0 {
			v.Status.SpotPrices[zone] = api.Price(price)
		}
	}
	var gpus, onDemand, spot string
	for _, gpu := range t.GPUs {
		gpus += fmt.Sprintf("%dx%s ", gpu.Count, gpu.Name)
	}
	if t.OnDemand > 0 {
		onDemand = dollars(v.Status.OnDemandPrice)
	}
	if len(v.Status.SpotPrices) > 0 {
		spot = dollars(slices.Min(slices.Collect(maps.Values(v.Status.SpotPrices))))
	}
	return object{v, v.Metadata, []string{
		t.Name, t.Arch, cores(t.Nominal), gibibytes(t.Nominal), gpus, cores(t.Allocatable), gibibytes(t.Allocatable),
		strconv.FormatInt(t.Allocatable[resources.Pods], 10), onDemand, spot,
	}}
}

func (r *remote) instanceTypes(ctx context.Context, q query) ([]instancetype.Type, error) {
	least, err := q.leastSize()
	if err != nil {
		return nil, err
	}
	snapshot, err := r.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := r.catalog(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	var types []instancetype.Type
	if q.nodeClass == "" {
		defaults := &api.NodeClassSpec{AMISelectorTerms: []api.AMISelectorTerm{{Alias: "al2023@latest"}}}
		types = instancetype.ForClass(stored, defaults, &api.NodeClassStatus{})
	} else if types, err = usableTypes(stored, snapshot, q.nodeClass); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(types, func(t instancetype.Type) bool { return t.Nominal.Max(least) != t.Nominal }), nil
}

func (q query) leastSize() (least resources.Vector, err error) {
	for name, amount := range map[resources.Name]string{resources.CPU: q.cpu, resources.Memory: q.memory} {
		if amount == "" {
			continue
		}
		if least[name], err = name.Parse(api.Quantity(amount)); err != nil {
			return least, fmt.Errorf("--%s: %w", name, err)
		}
	}
	if bytes := least[resources.Memory]; bytes > 0 && bytes < 1<<20 {
		return least, fmt.Errorf("--memory %s is a number of bytes: add a unit, as in 16Gi", q.memory)
	}
	return least, nil
}

func (r *remote) catalog(ctx context.Context, snapshot *state.Snapshot) (*instancetype.Catalog, error) {
	if snapshot.Catalog().ID == "" {
		return nil, errors.New("the catalog has not been fetched yet: `fleetwright status` says why")
	}
	return r.store.Catalog(ctx, snapshot.Catalog())
}

// usableTypes returns the types that a class can launch, each with only the zones of its subnets.
func usableTypes(c *instancetype.Catalog, snapshot *state.Snapshot, name string) ([]instancetype.Type, error) {
	class := snapshot.Class(name)
	if class == nil {
		return nil, fmt.Errorf("%s %q not found: `fleetwright get nodeclasses` lists them", api.KindNodeClass, name)
	}
	if len(class.Status.AMIs) == 0 || len(class.Status.Subnets) == 0 {
		return nil, fmt.Errorf("class %q has no images or no subnets yet: `fleetwright describe nodeclass %s` says why", name, name)
	}
	zones := each(class.Status.Subnets, func(s api.Subnet) string { return s.Zone })
	var usable []instancetype.Type
	for _, t := range instancetype.ForClass(c, &class.Spec, &class.Status) {
		info := *t.Info
		info.Zones = slices.DeleteFunc(slices.Clone(info.Zones), func(zone string) bool { return !slices.Contains(zones, zone) })
		t.Info = &info
		if t.Unsuited == "" && t.Image != "" && len(t.Zones) > 0 {
			usable = append(usable, t)
		}
	}
	return usable, nil
}
