package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// assumePool returns the pool that stands in where a cluster has none.
func (a *auditor) assumePool(machines []*machine) *api.NodePool {
	architectures, capacityTypes := map[string]bool{}, map[string]bool{}
	for _, m := range machines {
		architectures[a.typeOf(m).Arch], capacityTypes[m.claim.Labels[requirement.CapacityType]] = true, true
	}
	arch, capacity := slices.Sorted(maps.Keys(architectures)), slices.Sorted(maps.Keys(capacityTypes))
	pool := GettingStartedPool(AssumedName, arch, capacity)
	pool.Spec.Disruption.Budgets = []api.Budget{{Nodes: "100%"}} // a migration packs all pods anew, whatever the budget is afterwards
	a.assumed = true
	if len(machines) > 0 {
		a.notef("No NodePool was found, so Karpenter's getting-started pool is assumed: c, m and r types, %s, %s.", asToday(arch), asToday(capacity))
	}
	if len(arch) > 1 {
		a.pin(machines, requirement.Arch)
	}
	if len(capacity) > 1 {
		a.pin(machines, requirement.CapacityType)
	}
	if slices.ContainsFunc(machines, (*machine).isKarpenters) && !slices.ContainsFunc(a.Unknown, func(u Unknown) bool { return u.Resource == "nodepools" }) {
		a.report.Unknown = append(a.report.Unknown, Unknown{"nodepools", "Karpenter launched some Nodes, but no NodePool was read, so their budgets and requirements are unknown"})
	}
	return pool
}

func asToday(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return strings.Join(values, " or ") + " as each pod has today"
}

// pin has each pod select the value that its Node has for a label. One group of spot Nodes does not mean that every pod can bear spot.
func (a *auditor) pin(machines []*machine, key string) {
	a.pinned = append(a.pinned, key)
	for _, m := range machines {
		value := map[string]string{key: m.claim.Labels[key]}
		m.node.Labels = labels.Merge(m.node.Labels, value)
		m.pods = editPods(func(p *scheduling.Pod, edited *corev1.Pod) {
			if p.Reschedulable() {
				edited.Spec.NodeSelector = labels.Merge(value, p.Spec.NodeSelector)
			}
		})(m).pods
	}
}

// unpin returns an edit that undoes pin, or nil if no pod was pinned.
func (a *auditor) unpin(key string) func(*machine) *machine {
	if !slices.Contains(a.pinned, key) {
		return nil
	}
	return editPods(func(p *scheduling.Pod, edited *corev1.Pod) {
		if own := a.cluster.Pod(p.Namespace, p.Name); own != nil && own.Spec.NodeSelector[key] == "" {
			edited.Spec.NodeSelector = maps.Clone(p.Spec.NodeSelector)
			delete(edited.Spec.NodeSelector, key)
		}
	})
}

// assumeClass gives the class the median of today's disks, so that no saving comes of a smaller one.
func (a *auditor) assumeClass(name string, machines []*machine) *api.EC2NodeClass {
	class := GettingStartedClass(name)
	if !a.assumed {
		a.notef("EC2NodeClass %s is missing or refused, so AL2023 with today's zones and disks is assumed.", name)
	}
	var sizes []int64
	for _, m := range machines {
		sizes = append(sizes, a.diskGiB(m))
	}
	if slices.Sort(sizes); len(sizes) > 0 {
		class.Spec.BlockDeviceMappings = rootDisk(sizes[len(sizes)/2])
	}
	return class
}

// diskGiB returns the size of a Node's EBS volume. Kubelet may report the instance store instead, and the size is then taken to be EKS's default.
func (a *auditor) diskGiB(m *machine) int64 {
	const gib, defaultGiB = 1 << 30, 20
	bytes, local := m.claim.Size[resources.Storage], a.typeOf(m).InstanceStoreGB*1e9
	if bytes == 0 || local > 0 && bytes > local*9/10 && bytes <= local {
		return defaultGiB
	}
	return (bytes + gib - 1) / gib
}

func rootDisk(gib int64) []api.BlockDeviceMapping {
	return []api.BlockDeviceMapping{{DeviceName: "/dev/xvda", EBS: &api.EBS{VolumeType: "gp3", VolumeSize: api.Quantity(fmt.Sprint(gib, "Gi"))}}}
}
