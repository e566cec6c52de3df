package podsim

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Judge says what is wrong with the places of a cluster's pods. It knows the rules that the generator draws.
type Judge struct {
	Nodes []*corev1.Node
	Pods  []*corev1.Pod
}

// size is the resources that the judge knows.
type size struct{ millicores, bytes, gpus, pods int64 }

func sizeOf(list corev1.ResourceList) size {
	return size{list.Cpu().MilliValue(), list.Memory().Value(), list.Name("nvidia.com/gpu", "").Value(), list.Pods().Value()}
}

func requestsOf(spec *corev1.PodSpec) size {
	total := size{pods: 1}
	for _, c := range spec.Containers {
		total = total.plus(sizeOf(c.Resources.Requests), 1)
	}
	return total
}

func (s size) plus(o size, times int64) size {
	return size{s.millicores + times*o.millicores, s.bytes + times*o.bytes, s.gpus + times*o.gpus, s.pods + times*o.pods}
}

func (s size) holds(o size) bool {
	return s.millicores >= o.millicores && s.bytes >= o.bytes && s.gpus >= o.gpus && s.pods >= o.pods
}

func hasAll(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if labels[key] != value {
			return false
		}
	}
	return true
}

// selects knows nodeSelector, and required node affinity with In and NotIn.
func selects(spec *corev1.PodSpec, node *corev1.Node) bool {
	if !hasAll(node.Labels, spec.NodeSelector) {
		return false
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	return slices.ContainsFunc(spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(t corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(t.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return slices.Contains(r.Values, node.Labels[r.Key]) != (r.Operator == corev1.NodeSelectorOpIn)
		})
	})
}

// tolerates compares keys alone. It leaves out the taint and the cordon that keep a new Node for the pods that it was bought for.
func tolerates(spec *corev1.PodSpec, taints []corev1.Taint) bool {
	return !slices.ContainsFunc(taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != corev1.TaintNodeUnschedulable && taint.Key != api.TaintUnbound &&
			!slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "" || t.Key == taint.Key })
	})
}

func isDaemon(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "DaemonSet" })
}

// bound returns the pods that have a Node, and of which something holds.
func (j Judge) bound(holds func(*corev1.Pod) bool) (pods []*corev1.Pod) {
	for _, p := range j.Pods {
		if p.Spec.NodeName != "" && holds(p) {
			pods = append(pods, p)
		}
	}
	return pods
}

func (j Judge) on(node *corev1.Node) []*corev1.Pod {
	return j.bound(func(p *corev1.Pod) bool { return p.Spec.NodeName == node.Name })
}

func (j Judge) matching(selector *metav1.LabelSelector) []*corev1.Pod {
	return j.bound(func(p *corev1.Pod) bool { return hasAll(p.Labels, selector.MatchLabels) })
}

// near reports whether one of some pods is in a Node's domain.
func (j Judge) near(pods []*corev1.Pod, node *corev1.Node, key string) bool {
	return slices.ContainsFunc(j.Nodes, func(other *corev1.Node) bool {
		return other.Labels[key] == node.Labels[key] && slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return p.Spec.NodeName == other.Name })
	})
}

func requiredTerms(spec *corev1.PodSpec) (attracting, repelling []corev1.PodAffinityTerm) {
	if a := spec.Affinity; a != nil && a.PodAffinity != nil {
		attracting = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		repelling = a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return attracting, repelling
}

func sharePort(x, y *corev1.PodSpec) bool {
	return slices.ContainsFunc(x.Containers[0].Ports, func(p corev1.ContainerPort) bool {
		return slices.ContainsFunc(y.Containers[0].Ports, func(q corev1.ContainerPort) bool { return p.HostPort > 0 && p.HostPort == q.HostPort })
	})
}

// Objection says why an unbound pod may not go on a Node, or returns "". It leaves out spread.
func (j Judge) Objection(p *corev1.Pod, node *corev1.Node) string {
	residents, free := j.on(node), sizeOf(node.Status.Allocatable)
	for _, other := range residents {
		free = free.plus(requestsOf(&other.Spec), -1)
	}
	switch {
	case !free.holds(requestsOf(&p.Spec)):
		return "it does not fit"
	case !selects(&p.Spec, node):
		return "it selects other Nodes"
	case !tolerates(&p.Spec, node.Spec.Taints):
		return fmt.Sprint("it does not tolerate one of the taints ", node.Spec.Taints)
	case slices.ContainsFunc(residents, func(other *corev1.Pod) bool { return sharePort(&p.Spec, &other.Spec) }):
		return "its host port is taken"
	}
	attracting, repelling := requiredTerms(&p.Spec)
	for _, t := range attracting {
		company := j.matching(t.LabelSelector)
		if first := len(company) == 0 && hasAll(p.Labels, t.LabelSelector.MatchLabels); !first && !j.near(company, node, t.TopologyKey) {
			return "its affinity is not met"
		}
	}
	for _, t := range repelling {
		if j.near(j.matching(t.LabelSelector), node, t.TopologyKey) {
			return "its anti-affinity is not met"
		}
	}
	for _, other := range j.Pods {
		_, repelling := requiredTerms(&other.Spec)
		for _, t := range repelling {
			if hasAll(p.Labels, t.LabelSelector.MatchLabels) && j.near([]*corev1.Pod{other}, node, t.TopologyKey) {
				return "the anti-affinity of " + other.Name + " keeps it off"
			}
		}
	}
	return ""
}

// Faults lists what is wrong with a cluster that has started from nothing: a pod that is pending,
// a spread that is uneven or misses one of the zones, and a Node that carries only DaemonSets.
func (j Judge) Faults(zones []string) (faults []string) {
	judged := map[string]bool{}
	for _, p := range j.Pods {
		if p.Spec.NodeName == "" {
			faults = append(faults, p.Name+" is pending")
		} else if app := p.Labels["app"]; !judged[app] {
			judged[app] = true
			faults = append(faults, j.spreadFaults(p, zones)...)
		}
	}
	for _, node := range j.Nodes {
		if len(slices.DeleteFunc(j.on(node), isDaemon)) == 0 {
			faults = append(faults, node.Name+" is empty")
		}
	}
	return faults
}

func (j Judge) spreadFaults(p *corev1.Pod, zones []string) (faults []string) {
	for _, c := range p.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != corev1.DoNotSchedule || c.TopologyKey != Zone || p.Spec.NodeSelector[Zone] != "" {
			continue
		}
		counts, alike := map[string]int{}, Judge{Pods: j.matching(c.LabelSelector)}
		for _, zone := range zones {
			counts[zone] = 0
		}
		for _, node := range j.Nodes {
			counts[node.Labels[Zone]] += len(alike.on(node))
		}
		if n := slices.Sorted(maps.Values(counts)); n[len(n)-1]-n[0] > int(c.MaxSkew) {
			faults = append(faults, fmt.Sprintf("%s is spread as %v", p.Labels["app"], counts))
		}
	}
	return faults
}
