package instancetype

import (
	_ "embed" // for the table of branch interfaces
	"strconv"
	"strings"
	"sync"
)

const (
	// hostNetworkPods is aws-node and kube-proxy, which need no address.
	hostNetworkPods = 2
	// prefixAddresses is the size of the /28 that takes the place of one address under prefix delegation.
	prefixAddresses = 16
)

// addressablePods is the VPC CNI's limit as it is installed. Each interface keeps one address for itself.
func (c *class) addressablePods(info *Info) int64 { return c.podsOn(info, 0, 1) }

// networkPods is the VPC CNI's limit as the class says that it is set up.
func (c *class) networkPods(info *Info) int64 {
	network := c.spec.PodNetworking
	if !network.PrefixDelegation || info.Hypervisor == "xen" { // prefixes need Nitro
		return c.podsOn(info, int(network.ReservedENIs), 1)
	}
	// Addresses are then so plentiful that EKS's recommended ceilings decide.
	ceiling := int64(110)
	if info.VCPUs > 30 {
		ceiling = 250
	}
	return min(c.podsOn(info, int(network.ReservedENIs), prefixAddresses), ceiling)
}

func (c *class) podsOn(info *Info, reservedInterfaces, addressesPerSlot int) int64 {
	interfaces := info.interfacesOn(info.DefaultCard) - c.efaOnlyOnFirstCard - reservedInterfaces
	if interfaces <= 0 {
		return 0
	}
	return int64(interfaces*(info.IPv4PerInterface-1)*addressesPerSlot + hostNetworkPods)
}

// branchTable has a line for each family, as in "m5 large=9 xlarge=18".
//
//go:embed branchinterfaces.txt
var branchTable string

var branchInterfaces = sync.OnceValue(func() map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(branchTable) {
		family, sizes, _ := strings.Cut(line, " ")
		if family == "#" {
			continue
		}
		for entry := range strings.FieldsSeq(sizes) {
			size, count, _ := strings.Cut(entry, "=")
			counts[family+"."+size], _ = strconv.Atoi(count) // the generator writes only numbers
		}
	}
	return counts
})

// BranchInterfaces returns how many pods with their own security groups a type holds. It is zero for one that is newer than the table.
func BranchInterfaces(instanceType string) int { return branchInterfaces()[instanceType] }
