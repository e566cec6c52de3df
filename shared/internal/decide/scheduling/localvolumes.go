package scheduling

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
)

// A StorageClass with no provisioner makes no volumes. Its claims need ones that exist, which most often an agent makes of each Node's own disks.

// hostnameOf returns the one host that a volume's affinity allows, or "".
func hostnameOf(s *corev1.NodeSelector) string {
	if len(s.NodeSelectorTerms) == 1 {
		for _, r := range s.NodeSelectorTerms[0].MatchExpressions {
			if r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
				return r.Values[0]
			}
		}
	}
	return ""
}

// linkStatic indexes a volume if a claim could still take it, or if it shows what a Node brings.
func (s *storage) linkStatic(name string, v volume) {
	if v.available || v.hostname != "" {
		inner(inner(s.staticVolumes, v.class), v.hostname)[name] = v
	}
}

func (s *storage) unlinkStatic(name string) {
	if v, exists := s.volumes[name]; exists {
		deleteInner(s.staticVolumes[v.class], v.hostname, name)
	}
}

// staticLabelsOf lists what a class's free volumes that are local to no Node say of labels, such as their zones.
func (s *storage) staticLabelsOf(class string) (all []corev1.NodeSelectorRequirement) {
	for _, v := range s.staticVolumes[class][""] {
		for _, where := range v.where {
			for _, t := range where.NodeSelectorTerms {
				all = append(all, t.MatchExpressions...)
			}
		}
	}
	return all
}

// localVolumesPerNode returns how many volumes of a class a new machine is expected to bring: as many as any Node has.
// It is not known while the class has no volume to go by.
func (s *storage) localVolumesPerNode(class string) (most int, known bool) {
	for hostname, volumes := range s.staticVolumes[class] {
		if hostname != "" {
			most = max(most, len(volumes))
		}
	}
	return most, len(s.staticVolumes[class]) > 0
}

// AwaitsLocalVolume reports whether a pod needs a local volume, and a Node has brought none of that class.
func (c *Cluster) AwaitsLocalVolume(p *Pod, n *Node) bool {
	return c.bringsNoVolume(n, c.needsOf(p.shape))
}

func (s *storage) bringsNoVolume(n *Node, needs volumeNeeds) bool {
	return slices.ContainsFunc(needs.static, func(c claim) bool {
		return len(s.staticVolumes[c.class][n.Labels[corev1.LabelHostname]])+len(s.staticVolumes[c.class][""]) == 0
	})
}

// lacksStaticVolume reports whether a host's free volumes are too few for a pod's claims, after those of the pods that are to come there.
func (s *storage) lacksStaticVolume(h *host, p *Pod) bool {
	own := s.staticClaimsOf(p)
	if len(own) == 0 {
		return false
	}
	wanted := maps.Clone(own)
	for other := range h.pods {
		maps.Copy(wanted, s.staticClaimsOf(other))
	}
	for _, c := range own {
		var sizes []int64
		for _, other := range wanted {
			if other.class == c.class {
				sizes = append(sizes, other.bytes)
			}
		}
		if !s.hasVolumesFor(h, c.class, sizes) {
			return true
		}
	}
	return false
}

// staticClaimsOf returns, by name, a pod's unbound claims of classes that make no volumes.
func (s *storage) staticClaimsOf(p *Pod) (claims map[string]claim) {
	for _, v := range p.Spec.Volumes {
		if name, c := s.claimOfPod(p, v); c.volume == "" && s.classes[c.class].isStatic {
			claims = overlay(claims, map[string]claim{name.String(): c})
		}
	}
	return claims
}

// hasVolumesFor gives each claim, the smallest first, the smallest free volume that holds it.
func (s *storage) hasVolumesFor(h *host, class string, sizes []int64) bool {
	var free []int64
	hostname, _ := h.label(corev1.LabelHostname)
	local := s.staticVolumes[class][hostname]
	for _, v := range overlay(s.staticVolumes[class][""], local) {
		usable := !slices.ContainsFunc(v.where, func(where *corev1.NodeSelector) bool {
			matches, _ := nodeaffinity.NewLazyErrorNodeSelector(where).Match(h.labelled) // a malformed term matches nothing
			return !matches
		})
		if v.available && usable {
			free = append(free, v.bytes)
		}
	}
	slices.Sort(free)
	slices.Sort(sizes)
	for _, bytes := range free {
		if len(sizes) > 0 && sizes[0] <= bytes {
			sizes = sizes[1:]
		}
	}
	if len(sizes) == 0 || h.joined || len(local) > 0 {
		return len(sizes) == 0
	}
	expected, known := s.localVolumesPerNode(class)
	return !known || len(sizes) <= expected
}

// localVolumeCaps keeps the packer from giving a machine more claims of a class than it will bring volumes.
func (s *storage) localVolumeCaps(items []*item) (caps []binpack.Cap) {
	byClass := map[string]*binpack.Cap{}
	for i, it := range items {
		for _, c := range it.required.volumes.static {
			limit := cmp.Or(byClass[c.class], &binpack.Cap{})
			limit.Owners, limit.Members = append(limit.Owners, i), append(limit.Members, binpack.Replicas{Item: i, Count: 1})
			byClass[c.class] = limit
		}
	}
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		if byClass[class].Max, _ = s.localVolumesPerNode(class); byClass[class].Max > 0 {
			caps = append(caps, *byClass[class])
		}
	}
	return caps
}
