package audit

import (
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// widenings are the edits of a pool's requirements that are priced. Each returns nil for a pool that it does not change.
var widenings = []struct {
	kind          SavingKind
	message, edit string
	widen         func(requirement.Set) requirement.Set
	// key is the label that it gives one more value, if any.
	key string
}{
	{Arm64, "Allow arm64, if the images are built for it", "add arm64 to " + requirement.Arch, allowing(requirement.Arch, "arm64"), requirement.Arch},
	{Spot, "Allow spot, if the pods can bear interruptions", "add spot to " + requirement.CapacityType, allowing(requirement.CapacityType, string(compute.Spot)), requirement.CapacityType},
	{WiderPool, "Allow more instance types", "allow all c, m and r types above generation 2", allowingGeneralTypes, ""},
}

// options prices each by itself. A pool's policy and budgets, and the holds on its Nodes, stay.
func (a *auditor) options(rest outcome) (savings []Saving) {
	accelerated := map[string]bool{}
	for _, m := range rest.machines() {
		accelerated[m.claim.Pool] = accelerated[m.claim.Pool] || m.claim.Size[resources.NvidiaGPU]+m.claim.Size[resources.AMDGPU]+m.claim.Size[resources.Neuron] > 0
	}
	for _, w := range widenings {
		widened := map[string]requirement.Set{}
		var names []string
		for _, p := range a.pools {
			name := p.Metadata.Name
			if set := w.widen(requirement.Join(p.Spec.Template.Spec.Requirements)); set != nil && servesPods(p) && (w.kind != WiderPool || !accelerated[name]) {
				widened[name], names = set, append(names, name)
			}
		}
		edit, unpin := w.edit+" in NodePool "+strings.Join(names, ", "), a.unpin(w.key)
		if unpin != nil {
			edit, names = "give the pods no node selector on "+w.key, []string{AssumedName}
		}
		t := a.try(rest, scenario{machine: unpin, pool: func(p *api.NodePool) {
			if set := widened[p.Metadata.Name]; set != nil {
				p.Spec.Template.Spec.Requirements = set
			}
		}}, inPools(names...))
		savings = append(savings, Saving{Kind: w.kind, HourlyPrice: t.saving, Message: w.message, Edit: edit})
	}
	if pool := a.firstPool(); pool != nil {
		t := a.try(rest, scenario{machine: joining(pool)}, inPools(noPool))
		savings = append(savings, Saving{
			Kind: NodeGroups, HourlyPrice: t.saving, Message: "Run the pods of node groups in a pool",
			Edit: "shrink the groups, so that NodePool " + pool.Metadata.Name + " takes their pods",
		})
	}
	return savings
}

// allowing returns an edit that makes requirements accept one more value of a label.
func allowing(key, value string) func(requirement.Set) requirement.Set {
	return func(set requirement.Set) requirement.Set {
		if set.Allows(key, value) {
			return nil
		}
		wider := requirement.Set{}
		for _, r := range set {
			if r.Key == key && r.Operator == api.In {
				r.Values = append(slices.Clone(r.Values), value)
			}
			if r.Key != key || requirement.Accepts(r, value, true) {
				wider = append(wider, r)
			}
		}
		return wider
	}
}

// narrowing are the labels by which a pool picks among ordinary types. Others, such as for local disks, are kept, as its pods may need them.
var narrowing = []string{requirement.InstanceType, requirement.Family, requirement.Size, requirement.CPU, requirement.Memory, requirement.CPUManufacturer}

func allowingGeneralTypes(set requirement.Set) requirement.Set {
	isNarrow := slices.ContainsFunc(set, func(r api.Requirement) bool { return slices.Contains(narrowing, r.Key) }) ||
		slices.ContainsFunc(generalCategories, func(c string) bool { return !set.Allows(requirement.Category, c) }) || !set.Allows(requirement.Generation, "5")
	if !isNarrow {
		return nil
	}
	wider := slices.DeleteFunc(slices.Clone(set), func(r api.Requirement) bool {
		return slices.Contains(narrowing, r.Key) || r.Key == requirement.Category || r.Key == requirement.Generation
	})
	if !slices.ContainsFunc(set, func(r api.Requirement) bool { return r.Key == requirement.Arch }) {
		wider = append(wider, api.Requirement{Key: requirement.Arch, Operator: api.In, Values: []string{"amd64"}}) // a list of types may be all that kept arm64 out
	}
	return append(wider, generalTypes...)
}

// joining returns an edit that puts the machines of no pool in one.
func joining(pool *api.NodePool) func(*machine) *machine {
	return func(m *machine) *machine {
		if m.claim.Pool != noPool {
			return m
		}
		joined := *m
		joined.claim = new(*m.claim)
		join(joined.claim, pool)
		return &joined
	}
}
