package userdata

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Only Karpenter's controller removes this taint, so it would keep pods off for good.
const unregistered = "karpenter.sh/unregistered"

// node is what every family tells kubelet, each in its own language.
type node struct {
	spec    *api.NodeClassSpec
	cluster *Cluster
	kubelet api.Kubelet
	labels  requirement.Labels
	// taints is sorted, so that their order in a pool makes no new template.
	taints []api.Taint
	raid0  bool
}

func newNode(in Input) *node {
	n := &node{
		spec: in.Spec, cluster: in.Cluster, kubelet: in.Spec.Kubelet,
		labels: maps.Clone(in.Labels), raid0: in.Spec.InstanceStorePolicy == amifamily.RAID0,
	}
	if in.MaxPods > 0 {
		n.kubelet.MaxPods = new(int32(in.MaxPods))
	}
	maps.DeleteFunc(n.labels, func(key, _ string) bool { return !KubeletSets(key) })
	n.taints = slices.DeleteFunc(slices.Clone(in.Taints), func(t api.Taint) bool { return t.Key == unregistered })
	slices.SortFunc(n.taints, func(a, b api.Taint) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect), cmp.Compare(a.Value, b.Value))
	})
	n.taints = slices.Compact(n.taints)
	return n
}

// KubeletSets reports whether a label is passed to kubelet. Kubelet fails to
// start or to register with most labels of Kubernetes' own domains, and the
// labels of Karpenter's owners would make a Karpenter in the cluster claim the node.
func KubeletSets(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	under := func(parent string) bool { return prefixed && strings.HasSuffix("."+domain, "."+parent) }
	switch {
	case key == requirement.NodePool, key == requirement.NodeClass:
		return false
	case under("node.kubernetes.io"), under("kubelet.kubernetes.io"):
		return !requirement.WellKnown(key) // the node reports these itself
	}
	return !under("kubernetes.io") && !under("k8s.io")
}

// dnsIP returns the class's DNS address, else the one that EKS gives its DNS
// service, the tenth of the service range. It is empty if neither is known.
func (n *node) dnsIP() string {
	if len(n.kubelet.ClusterDNS) > 0 {
		return n.kubelet.ClusterDNS[0]
	}
	services, err := netip.ParsePrefix(n.cluster.ServiceCIDR)
	if err != nil {
		return ""
	}
	ip := services.Masked().Addr()
	for range 10 {
		ip = ip.Next()
	}
	return ip.String()
}

// extraArgs returns kubelet's settings as flags, for the families that take no configuration file.
func (n *node) extraArgs() string {
	k := &n.kubelet
	taints := make([]string, len(n.taints))
	for i, t := range n.taints {
		taints[i] = t.Key + "=" + t.Value + ":" + t.Effect
	}
	return strings.Join(slices.Concat(
		n.labelsFlag(),
		listFlag("register-with-taints", taints),
		valueFlag("max-pods", k.MaxPods),
		valueFlag("pods-per-core", k.PodsPerCore),
		listFlag("system-reserved", pairs(k.SystemReserved, "=")),
		listFlag("kube-reserved", pairs(k.KubeReserved, "=")),
		listFlag("eviction-hard", pairs(k.EvictionHard, "<")),
		listFlag("eviction-soft", pairs(k.EvictionSoft, "<")),
		listFlag("eviction-soft-grace-period", pairs(k.EvictionSoftGracePeriod, "=")),
		valueFlag("eviction-max-pod-grace-period", k.EvictionMaxPodGracePeriod),
		valueFlag("image-gc-high-threshold", k.ImageGCHighThresholdPercent),
		valueFlag("image-gc-low-threshold", k.ImageGCLowThresholdPercent),
		valueFlag("cpu-cfs-quota", k.CPUCFSQuota),
	), " ")
}

func (n *node) labelsFlag() []string { return listFlag("node-labels", pairs(n.labels, "=")) }

// listFlag quotes its value because the images split kubelet's arguments into words again.
func listFlag(name string, items []string) []string {
	if len(items) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("--%s=%q", name, strings.Join(items, ","))}
}

func valueFlag[T int32 | bool](name string, value *T) []string {
	if value == nil {
		return nil
	}
	return []string{fmt.Sprintf("--%s=%v", name, *value)}
}

func pairs[V ~string](m map[string]V, separator string) []string {
	var out []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		out = append(out, key+separator+string(m[key]))
	}
	return out
}
