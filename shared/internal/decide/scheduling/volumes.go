package scheduling

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// assumedEBSLimit stands in for the attach limit of a machine whose type is not known, and whose driver has not reported one yet.
	// Most types share 28 attachments between volumes, the root volume and network interfaces.
	assumedEBSLimit = 24
	// ebsAttachments is a resource to the packer. As a mention, it sorts offerings into kinds by their attach limits.
	ebsAttachments = "attachable-volumes-aws-ebs"
)

// attachLimit is how many EBS volumes a host is expected to attach, before its driver has said.
func (h *host) attachLimit() int { return cmp.Or(h.ebsLimit, assumedEBSLimit) }

// ebsVolumesOf counts the EBS volumes of the pods that the simulation has placed on a host.
func (s *storage) ebsVolumesOf(h *host) int {
	volumes := map[string]bool{}
	for _, p := range h.added {
		for _, a := range s.attachmentsOf(p) {
			if a.driver == ebsDriver {
				volumes[a.volume] = true
			}
		}
	}
	return len(volumes)
}

// AwaitsDriver reports whether a Node has yet to register the driver of one of a pod's volumes, and so to report its attach limit.
func (c *Cluster) AwaitsDriver(p *Pod, n *Node) bool {
	for driver := range c.needsOf(p.shape).attached {
		if _, registered := c.attachLimits[n.Name][driver]; !registered {
			return true
		}
	}
	return false
}

// volumeNeeds is what a shape's volumes ask of a Node.
type volumeNeeds struct {
	where []*corev1.NodeSelector
	// attached counts the volumes of each driver.
	attached map[string]int
	// needScheduler is set if only kube-scheduler may bind the pod: it has volumes provisioned, and guards those for a single pod.
	needScheduler bool
	problem       state.Reason
	// static are the unbound claims whose class makes no volumes. staticLabels is what the volumes that exist say of a Node's labels.
	static       []claim
	staticLabels []corev1.NodeSelectorRequirement
}

// schedulingVolumes keeps the volumes that bear on where a pod can run.
func schedulingVolumes(volumes []corev1.Volume) (kept []corev1.Volume) {
	for _, v := range volumes {
		if v.PersistentVolumeClaim != nil || v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil || isInlineDisk(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

func isInlineDisk(v corev1.Volume) bool {
	return v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.ISCSI != nil || v.RBD != nil
}

// claimFor returns the claim behind a volume. An ephemeral one is taken from its template, as each pod gets a new one.
func (s *storage) claimFor(namespace string, v corev1.Volume) (_ claim, exists bool) {
	if v.PersistentVolumeClaim != nil {
		c, exists := s.claims[types.NamespacedName{Namespace: namespace, Name: v.PersistentVolumeClaim.ClaimName}]
		return c, exists && !c.deleting
	}
	spec := &v.Ephemeral.VolumeClaimTemplate.Spec
	c := claimOf(spec)
	if spec.StorageClassName == nil {
		c.class = s.defaultClass()
	}
	return c, true
}

func (s *storage) needsOf(sh *shape) volumeNeeds {
	var needs volumeNeeds
	for _, v := range sh.spec.Volumes {
		if isInlineDisk(v) {
			needs.needScheduler = true
			continue
		}
		c, exists := s.claimFor(sh.namespace, v)
		backing, bound := s.volumes[c.volume]
		class, hasClass := s.classes[c.class]
		switch {
		case !exists:
			needs.problem = state.Reasonf(VolumeNotReady, "its claim %q does not exist, or is being deleted: create it", v.PersistentVolumeClaim.ClaimName)
		case bound:
		case c.volume != "":
			needs.problem = state.Reasonf(VolumeNotReady, "volume %q is bound to PersistentVolume %q, which does not exist: restore that, or recreate the claim", v.Name, c.volume)
		case !hasClass:
			needs.problem = state.Reasonf(VolumeNotReady, "volume %q is unbound, and there is no StorageClass %q: create the class, or a volume for the claim", v.Name, c.class)
		case !class.waitsForPod && v.Ephemeral == nil:
			needs.problem = state.Reasonf(VolumeNotReady, "volume %q is unbound, and StorageClass %q binds at once: check its provisioner, or use WaitForFirstConsumer", v.Name, c.class)
		case class.isStatic:
			needs.static, needs.staticLabels = append(needs.static, c), append(needs.staticLabels, s.staticLabelsOf(c.class)...)
		default:
			backing = class.volume
		}
		needs.needScheduler = needs.needScheduler || !bound || c.singlePod
		needs.where = append(needs.where, backing.where...)
		if backing.driver != "" {
			needs.attached = overlay(needs.attached)
			needs.attached[backing.driver]++
		}
	}
	return needs
}

// attachment is one volume of one driver.
type attachment struct{ driver, volume string }

// claimOfPod returns the claim behind one of a pod's volumes, which for an ephemeral one may not have been made yet.
func (s *storage) claimOfPod(p *Pod, v corev1.Volume) (types.NamespacedName, claim) {
	name := types.NamespacedName{Namespace: p.Namespace, Name: p.Name + "-" + v.Name}
	if v.PersistentVolumeClaim != nil {
		name.Name = v.PersistentVolumeClaim.ClaimName
	}
	c, exists := s.claims[name]
	if !exists && v.Ephemeral != nil {
		c, _ = s.claimFor(p.Namespace, v)
	}
	return name, c
}

func (s *storage) attachmentsOf(p *Pod) (all []attachment) {
	for _, v := range p.Spec.Volumes {
		name, c := s.claimOfPod(p, v)
		all = append(all, attachment{s.driverOf(c), cmp.Or(c.volume, name.String())})
	}
	return all
}

// exceedsAttachLimit reports whether a pod would take a host past a driver's limit.
func (s *storage) exceedsAttachLimit(h *host, p *Pod) bool {
	limits := s.attachLimits[h.labelled.Name]
	if _, reported := limits[ebsDriver]; !reported && !h.joined {
		limits = overlay(limits, map[string]int{ebsDriver: h.attachLimit()})
	}
	if len(limits) == 0 {
		return false
	}
	held := map[string]map[string]bool{} // by driver, then volume
	for resident := range h.pods {
		for _, a := range s.attachmentsOf(resident) {
			inner(held, a.driver)[a.volume] = true
		}
	}
	for _, a := range s.attachments[h.labelled.Name] {
		if name := a.Spec.Source.PersistentVolumeName; name != nil {
			inner(held, a.Spec.Attacher)[*name] = true
		}
	}
	return slices.ContainsFunc(s.attachmentsOf(p), func(a attachment) bool {
		isNew := !held[a.driver][a.volume]
		inner(held, a.driver)[a.volume] = true
		limit, limited := limits[a.driver]
		return isNew && limited && len(held[a.driver]) > limit
	})
}
