package podsim

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// size is the resources that the model knows.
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

// tolerates compares keys alone.
func tolerates(spec *corev1.PodSpec, taints []corev1.Taint) bool {
	return !slices.ContainsFunc(taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "" || t.Key == taint.Key })
	})
}

// matching returns the bound pods of the apps that have a selector's matchLabels.
func (w *World) matching(selector *metav1.LabelSelector) (pods []*Pod) {
	for _, a := range w.Apps {
		if hasAll(a.Template.Labels, selector.MatchLabels) {
			pods = append(pods, a.Pods...)
		}
	}
	return slices.DeleteFunc(pods, func(p *Pod) bool { return p.On == nil })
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

// objection says why an unbound pod may not go on a machine, or returns "". It leaves out spread, and the taints that pass.
func (w *World) objection(p *Pod, m *Machine) string {
	switch {
	case !m.free.holds(p.app.size):
		return "it does not fit"
	case !selects(&p.Spec, m.node):
		return "it selects other Nodes"
	case !tolerates(&p.Spec, m.ownTaints()):
		return "it does not tolerate a taint"
	case slices.ContainsFunc(m.Pods, func(other *Pod) bool { return sharePort(&p.Spec, &other.Spec) }):
		return "its host port is taken"
	}
	near := func(pods []*Pod, key string) bool {
		return slices.ContainsFunc(pods, func(other *Pod) bool { return other.On != nil && other.On.node.Labels[key] == m.node.Labels[key] })
	}
	attracting, repelling := requiredTerms(&p.Spec)
	for _, t := range attracting {
		company := w.matching(t.LabelSelector)
		if first := len(company) == 0 && hasAll(p.Labels, t.LabelSelector.MatchLabels); !first && !near(company, t.TopologyKey) {
			return "its affinity is not met"
		}
	}
	for _, t := range repelling {
		if near(w.matching(t.LabelSelector), t.TopologyKey) {
			return "its anti-affinity is not met"
		}
	}
	for _, a := range w.Apps {
		_, repelling := requiredTerms(&a.Template.Spec)
		for _, t := range repelling {
			if hasAll(p.Labels, t.LabelSelector.MatchLabels) && near(a.Pods, t.TopologyKey) {
				return "the anti-affinity of " + a.Name + " keeps it off"
			}
		}
	}
	return ""
}

// Faults lists what is wrong with a cluster that has started from nothing: a pod that is pending,
// a spread that is uneven or misses a zone, and a machine that carries only DaemonSets.
func (w *World) Faults() (faults []string) {
	for _, a := range slices.Concat(w.Apps, w.daemons) {
		if i := slices.IndexFunc(a.Pods, func(p *Pod) bool { return p.On == nil }); i >= 0 {
			faults = append(faults, a.Pods[i].Name+" is pending")
		} else if len(a.Pods) > 0 {
			faults = append(faults, w.spreadFaults(a.Pods[0])...)
		}
	}
	for _, m := range w.Machines {
		if len(m.work()) == 0 {
			faults = append(faults, m.ID+" was bought in vain")
		}
	}
	return faults
}

func (w *World) spreadFaults(p *Pod) (faults []string) {
	for _, c := range p.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != corev1.DoNotSchedule || c.TopologyKey != corev1.LabelTopologyZone {
			continue
		}
		counts, least := w.spreadCounts(p, c, w.nodes())
		if len(counts) < len(w.catalog.Types[0].Zones) && p.Spec.NodeSelector[c.TopologyKey] == "" {
			least = 0
		}
		for _, n := range counts {
			if n-least > int(c.MaxSkew) {
				return append(faults, fmt.Sprintf("%s is spread as %v", p.app.Name, counts))
			}
		}
	}
	return faults
}
