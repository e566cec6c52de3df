package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// family is a group of instance types whose vCPUs count against the same two quotas. Some have no Spot.
type family struct{ name, onDemand, spot string }

var (
	standard = family{"Standard", "L-1216C47A", "L-34B43A08"}
	graphics = family{"G and VT", "L-DB2E81BA", "L-3819A6DF"}

	// families is keyed by the letters that start a type's name. The rest are standard.
	families = map[string]family{
		"g": graphics, "gr": graphics, "vt": graphics,
		"p":   {"P", "L-417A185B", "L-7212CCBC"},
		"x":   {"X", "L-7295265B", "L-E3A00192"},
		"f":   {"F", "L-74FC7D96", "L-88CF9481"},
		"dl":  {"DL", "L-6E869C2A", "L-85EED4F7"},
		"inf": {"Inf", "L-1945791B", "L-B5D1601B"},
		"trn": {"Trn", "L-2C3B7624", "L-6B0D517C"},
		"hpc": {"HPC", "L-F7808C92", ""},
		"u":   {"High Memory", "L-43DA4232", ""},
	}
)

func familyOf(instanceType string) family {
	letters := instanceType[:len(instanceType)-len(strings.TrimLeft(instanceType, "abcdefghijklmnopqrstuvwxyz"))]
	return cmp.Or(families[letters], standard)
}

// quotaUse is what the pools may ask of one quota, in vCPUs.
type quotaUse struct {
	name  string
	pools []string
	// limit totals the pools' cpu limits, and smallest is the largest of their smallest machines.
	limit, smallest int
}

func (d *Doctor) pools() []*state.Pool {
	if d.stored == nil {
		return nil
	}
	return d.stored.AllPools()
}

func requirementsOf(p *state.Pool) requirement.Set {
	return requirement.Join(p.Spec.Template.Spec.Requirements)
}

// usesSpot follows the planner: a static pool takes Spot only by name.
func usesSpot(p *state.Pool) bool {
	set := requirementsOf(p)
	return set.Allows(requirement.CapacityType, string(compute.Spot)) && (!p.Static() || set.Names(requirement.CapacityType, string(compute.Spot)))
}

// smallestByFamily returns the vCPUs of the smallest type that a pool allows in each family. A pool
// that allows standard types counts as using only those, which is what it launches unless asked for more.
func (d *Doctor) smallestByFamily(p *state.Pool) map[family]int {
	class := d.stored.Class(p.ClassName())
	if class == nil {
		return nil
	}
	ofType := slices.DeleteFunc(requirementsOf(p), func(r api.Requirement) bool { return !slices.Contains(requirement.TypeKeys, r.Key) })
	smallest := map[family]int{}
	for _, t := range instancetype.ForClass(d.catalog, &class.Spec, &class.Status) {
		if f := familyOf(t.Name); t.Unsuited == "" && ofType.Matches(t.Labels) {
			smallest[f] = min(t.VCPUs, cmp.Or(smallest[f], t.VCPUs))
		}
	}
	if vcpus, ok := smallest[standard]; ok {
		return map[family]int{standard: vcpus}
	}
	return smallest
}

// quotaUses is keyed by quota code.
func (d *Doctor) quotaUses() map[string]quotaUse {
	uses := map[string]quotaUse{}
	for _, p := range d.pools() {
		limit := resources.Limits(p.Spec.Limits)[resources.CPU]
		if limit == resources.Unlimited {
			limit = 0
		}
		for f, smallest := range d.smallestByFamily(p) {
			add := func(code, name string) {
				u := uses[code]
				uses[code] = quotaUse{name, append(u.pools, p.Name), u.limit + int(limit/1000), max(u.smallest, smallest)}
			}
			if requirementsOf(p).Allows(requirement.CapacityType, string(compute.OnDemand)) {
				add(f.onDemand, "on-demand "+f.name)
			}
			if usesSpot(p) && f.spot != "" {
				add(f.spot, "Spot "+f.name)
			}
		}
	}
	if len(uses) == 0 {
		const usualSmallest = 2
		uses[standard.onDemand] = quotaUse{name: "on-demand Standard", smallest: usualSmallest}
		uses[standard.spot] = quotaUse{name: "Spot Standard", smallest: usualSmallest}
	}
	return uses
}

func (d *Doctor) vcpuQuotas(ctx context.Context) Result {
	var findings []Result
	var values []string
	uses := d.quotaUses()
	for _, code := range slices.Sorted(maps.Keys(uses)) {
		use := uses[code]
		quota, err := d.account.EC2Quota(ctx, code)
		if err != nil {
			return unchecked("servicequotas:GetServiceQuota", err)
		}
		values = append(values, fmt.Sprintf("%d %s", quota, use.name))
		has := fmt.Sprintf("the %s quota is %s", use.name, plural.Count(quota, "vCPU"))
		raise := d.raise("ec2", code, max(use.limit, use.smallest))
		if quota < use.smallest {
			findings = append(findings, outcome(Fail, "%s, too few for one machine of %d", has, use.smallest).fix("run: %s", raise))
		} else if quota < use.limit {
			findings = append(findings, outcome(Fail, "%s, and the limits of pool %s allow %d", has, some(use.pools), use.limit).
				fix("lower limits.cpu, or run: %s", raise))
		}
	}
	return worst(findings, outcome(OK, "%s vCPUs, and no pool's limit is higher", strings.Join(values, ", ")))
}
