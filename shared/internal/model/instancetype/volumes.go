package instancetype

import "github.com/fleetwright/fleetwright/shared/api"

// usualInterfaces is how many network interfaces the VPC CNI has attached to a Node in ordinary use.
const usualInterfaces = 3

// ebsVolumes returns the attachments that the machine's own disks and its network interfaces leave for pods.
// EC2's figure already allows for the primary interface, instance store and accelerators.
func (c *class) ebsVolumes(info *Info) int {
	if info.EBSAttachments == 0 {
		return 0
	}
	taken := max(len(c.spec.BlockDeviceMappings), 1)
	if c.family == api.Bottlerocket {
		taken = max(taken, 2)
	}
	if info.SharedAttachments {
		taken += max(min(info.interfacesOn(info.DefaultCard), usualInterfaces)-1, 0)
	}
	return max(info.EBSAttachments-taken, 1)
}
