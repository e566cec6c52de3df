package kubesim

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
)

// host is a Node and the pods on it.
type host struct {
	*corev1.Node
	pods []*corev1.Pod
	used kubelet.Usage
	// repelled holds the required anti-affinities of its pods.
	repelled []repulsion
}

type repulsion struct {
	topologyKey string
	matches     func(*corev1.Pod) bool
}

func (h *host) add(pod *corev1.Pod) {
	h.pods = append(h.pods, pod)
	h.used.Add(kubelet.UsageOf(pod))
	_, repelling := requiredTerms(pod)
	for _, term := range repelling {
		h.repelled = append(h.repelled, repulsion{term.TopologyKey, matcher(pod, term.Namespaces, term.LabelSelector)})
	}
}

// filter says whether one pod may go on a host.
type filter func(*host) bool

// schedule binds each pending pod to the best Node that passes the required filters, or marks it unschedulable.
// It ignores preferences, namespace selectors, matchLabelKeys and attach limits, and provisions no volumes.
func (c *Cluster) schedule() {
	pending := slices.DeleteFunc(c.index.in(group{by: byNode}), func(pod *corev1.Pod) bool {
		return !isActive(pod) || len(pod.Spec.SchedulingGates) > 0 || pod.Spec.SchedulerName != corev1.DefaultSchedulerName
	})
	if len(pending) == 0 {
		return
	}
	slices.SortStableFunc(pending, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(corev1helpers.PodPriority(b), corev1helpers.PodPriority(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	hosts := c.allHosts()
	// A ReplicaSet's pods are alike, so one failure stands for the rest. Any binding brings another pass.
	failed := map[types.UID]bool{}
	for _, pod := range pending {
		alike := pod.UID
		if deploymentOf(pod) != "" {
			alike = metav1.GetControllerOfNoCopy(pod).UID
		}
		if !failed[alike] {
			if h := c.choose(pod, hosts); h != nil {
				h.add(c.assign(pod, h.Name))
				continue
			}
		}
		failed[alike] = true
		if conditionOf(pod, corev1.PodScheduled).Reason != corev1.PodReasonUnschedulable {
			modify(c, pod, func(pod *corev1.Pod) {
				setCondition(pod, corev1.PodScheduled, corev1.ConditionFalse, corev1.PodReasonUnschedulable)
			})
		}
	}
}

func (c *Cluster) allHosts() (hosts []*host) {
	for _, node := range all[*corev1.Node](c) {
		if c.hosts[node.Name] == nil {
			c.hosts[node.Name] = &host{Node: node}
			for _, pod := range slices.DeleteFunc(c.index.in(group{byNode, "", node.Name}), isFinished) {
				c.hosts[node.Name].add(pod)
			}
		}
		hosts = append(hosts, c.hosts[node.Name])
	}
	return hosts
}

func (c *Cluster) choose(pod *corev1.Pod, hosts []*host) *host {
	needs, affinity := kubelet.UsageOf(pod), nodeaffinity.GetRequiredNodeAffinity(pod)
	eligible := func(h *host) bool {
		matches, _ := affinity.Match(h.Node)
		return matches
	}
	fitting := slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool {
		return !eligible(h) || h.used.Refuses(needs, h.Status.Allocatable) != "" || !tolerates(pod, h.Node, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
	})
	if len(fitting) == 0 {
		return nil
	}
	for _, passes := range slices.Concat(c.volumeFilters(pod), affinityFilters(pod, hosts), spreadFilters(pod, hosts, eligible)) {
		fitting = slices.DeleteFunc(fitting, func(h *host) bool { return !passes(h) })
	}
	return c.best(pod, needs, fitting)
}

func tolerates(pod *corev1.Pod, node *corev1.Node, effects ...corev1.TaintEffect) bool {
	counts := func(t *corev1.Taint) bool { return slices.Contains(effects, t.Effect) }
	_, untolerated := corev1helpers.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, counts, false)
	return !untolerated
}

func (c *Cluster) volumeFilters(pod *corev1.Pod) (filters []filter) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		var bound *corev1.PersistentVolume
		if claim := find[*corev1.PersistentVolumeClaim](c, pod.Namespace, v.PersistentVolumeClaim.ClaimName); claim != nil {
			bound = find[*corev1.PersistentVolume](c, "", claim.Spec.VolumeName)
		}
		filters = append(filters, func(h *host) bool { return bound != nil && volume.CheckNodeAffinity(bound, h.Labels) == nil })
	}
	return filters
}

func requiredTerms(pod *corev1.Pod) (affinity, antiAffinity []corev1.PodAffinityTerm) {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		affinity = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		antiAffinity = a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return affinity, antiAffinity
}

// matcher returns whether a pod is in the owner's namespace, or those listed, and has the labels.
func matcher(owner *corev1.Pod, namespaces []string, s *metav1.LabelSelector) func(*corev1.Pod) bool {
	selector := selectorOf(s)
	if len(namespaces) == 0 {
		namespaces = []string{owner.Namespace}
	}
	return func(pod *corev1.Pod) bool {
		return slices.Contains(namespaces, pod.Namespace) && selector.Matches(labels.Set(pod.Labels))
	}
}

// countByDomain counts matching pods by the value of a Node label. It leaves out Nodes without the label.
func countByDomain(hosts []*host, label string, matches func(*corev1.Pod) bool) (counts map[string]int, total int) {
	counts = map[string]int{}
	for _, h := range hosts {
		domain, ok := h.Labels[label]
		if !ok {
			continue
		}
		n := 0
		for _, pod := range h.pods {
			if matches(pod) {
				n++
			}
		}
		counts[domain] += n
		total += n
	}
	return counts, total
}

func affinityFilters(pod *corev1.Pod, hosts []*host) (filters []filter) {
	affinity, antiAffinity := requiredTerms(pod)
	for _, term := range affinity {
		matches := matcher(pod, term.Namespaces, term.LabelSelector)
		counts, total := countByDomain(hosts, term.TopologyKey, matches)
		filters = append(filters, func(h *host) bool {
			domain, ok := h.Labels[term.TopologyKey]
			return ok && (counts[domain] > 0 || total == 0 && matches(pod)) // the first of a group that attracts itself
		})
	}
	for _, term := range antiAffinity {
		counts, _ := countByDomain(hosts, term.TopologyKey, matcher(pod, term.Namespaces, term.LabelSelector))
		filters = append(filters, func(h *host) bool { return counts[h.Labels[term.TopologyKey]] == 0 })
	}
	for _, taken := range hosts {
		for _, r := range taken.repelled {
			if domain, ok := taken.Labels[r.topologyKey]; ok && r.matches(pod) {
				filters = append(filters, func(h *host) bool { return h.Labels[r.topologyKey] != domain })
			}
		}
	}
	return filters
}

func spreadFilters(pod *corev1.Pod, hosts []*host, eligible filter) (filters []filter) {
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		matches := matcher(pod, nil, spread.LabelSelector)
		counted := slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return !eligible(h) })
		counts, _ := countByDomain(counted, spread.TopologyKey, func(p *corev1.Pod) bool { return p.DeletionTimestamp == nil && matches(p) })
		most := int(spread.MaxSkew)
		if len(counts) >= int(*cmp.Or(spread.MinDomains, new(int32(1)))) {
			most += slices.Min(slices.Collect(maps.Values(counts)))
		}
		if matches(pod) {
			most--
		}
		filters = append(filters, func(h *host) bool {
			domain, ok := h.Labels[spread.TopologyKey]
			return ok && counts[domain] <= most
		})
	}
	return filters
}
