package scheduling

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
)

// VolumesOf names the PersistentVolumes that a pod's claims are bound to.
func (c *Cluster) VolumesOf(p *corev1.Pod) (names []string) {
	for _, v := range p.Spec.Volumes {
		name := types.NamespacedName{Namespace: p.Namespace}
		switch {
		case v.PersistentVolumeClaim != nil:
			name.Name = v.PersistentVolumeClaim.ClaimName
		case v.Ephemeral != nil:
			name.Name = ephemeral.VolumeClaimName(p, &v)
		}
		if volume := c.claims[name].volume; volume != "" {
			names = append(names, volume)
		}
	}
	return names
}
