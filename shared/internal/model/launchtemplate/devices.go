package launchtemplate

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
)

// Lists here are sorted, so that their order in a manifest makes no new template.

func disks(spec *api.NodeClassSpec, image *api.AMI) []Disk {
	var out []Disk
	for _, m := range amifamily.DisksOn(spec, image) {
		d := Disk{Device: m.DeviceName}
		if m.EBS != nil {
			d.SizeGiB, d.EBS = amifamily.VolumeGiB(m.EBS.VolumeSize), *m.EBS
			d.EBS.VolumeSize = ""
		}
		d.EBS.Encrypted = cmp.Or(d.EBS.Encrypted, new(true))
		out = append(out, d)
	}
	// A class's mappings replace its family's, which would have encrypted the image's other volumes too.
	for _, v := range image.Volumes {
		mapped := slices.ContainsFunc(out, func(d Disk) bool { return d.Device == v.DeviceName })
		if !mapped && len(spec.BlockDeviceMappings) > 0 && amifamily.Of(spec) != api.Custom {
			out = append(out, Disk{Device: v.DeviceName, EBS: api.EBS{Encrypted: new(true)}})
		}
	}
	slices.SortFunc(out, func(a, b Disk) int { return cmp.Compare(a.Device, b.Device) })
	return out
}

func interfaces(in Input, v Variant) []Interface {
	var groups []string
	for _, g := range in.Status.SecurityGroups {
		groups = append(groups, g.ID)
	}
	slices.Sort(groups)
	ipv6 := in.Cluster != nil && in.Cluster.IPv6

	nics := layout(in.Spec, v)
	for i := range nics {
		nic := &nics[i]
		nic.SecurityGroups = groups
		if nic.Type == amifamily.EFAOnly {
			continue // it has no addresses
		}
		nic.ConnectionTracking = in.Spec.ConnectionTracking
		if ipv6 {
			nic.IPv6Prefixes = in.Spec.IPPrefixCount
		} else {
			nic.IPv4Prefixes = in.Spec.IPPrefixCount
		}
		if nic.Card == 0 && nic.Device == 0 {
			nic.PublicIP, nic.PrimaryIPv6 = in.Spec.AssociatePublicIPAddress, ipv6
		}
	}
	return nics
}

// layout places the class's own interfaces, else one EFA on each card that takes one, else a plain one.
func layout(spec *api.NodeClassSpec, v Variant) []Interface {
	var nics []Interface
	switch {
	case len(spec.NetworkInterfaces) > 0:
		for _, n := range spec.NetworkInterfaces {
			nic := Interface{Card: n.NetworkCardIndex, Device: n.DeviceIndex}
			if n.InterfaceType == amifamily.EFAOnly {
				nic.Type = amifamily.EFAOnly
			}
			nics = append(nics, nic)
		}
		slices.SortFunc(nics, func(a, b Interface) int { return cmp.Or(cmp.Compare(a.Card, b.Card), cmp.Compare(a.Device, b.Device)) })
	case v.EFA > 0 && v.FirstEFACard > 0: // as AWS lays out such types: the primary card alone has addresses
		nics = []Interface{{}}
		for i := range v.EFA {
			nics = append(nics, Interface{Card: int32(v.FirstEFACard + i), Type: amifamily.EFAOnly})
		}
	case v.EFA > 0:
		for card := range int32(v.EFA) {
			nics = append(nics, Interface{Card: card, Device: min(card, 1), Type: "efa"})
		}
	default:
		nics = []Interface{{}}
	}
	return nics
}
