package resolve

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

const invalidDisks = "InvalidBlockDeviceMapping"

// checkImages holds the chosen images against the spec. The class stays ready while any image takes its disks.
func (p *resolution) checkImages(waiting []candidate) result {
	var notes, refusals []string
	if len(waiting) > 0 {
		notes = append(notes, p.heldBack(waiting))
	}
	family := amifamily.Of(p.spec)
	for i := range p.status.AMIs {
		image := &p.status.AMIs[i]
		if family != api.Custom && amifamily.IsWindows(family) != (image.Platform == amifamily.Windows) {
			return failed("AMIFamilyMismatch", "image %s (%s) cannot run the boot data of %s; change spec.amiFamily, or spec.amiSelectorTerms",
				image.ID, image.Name, family)
		}
		if why := amifamily.DiskRefusal(p.spec.BlockDeviceMappings, image); why != "" {
			refusals = append(refusals, why)
			notes = append(notes, fmt.Sprintf("image %s is not used: %s", image.ID, why))
		} else if device := amifamily.MisplacedRoot(p.spec, image); device != "" {
			notes = append(notes, fmt.Sprintf("image %s boots from %s, so %s is a second disk that nothing mounts; change its deviceName",
				image.ID, image.RootDeviceName, device))
		}
	}
	if len(refusals) == len(p.status.AMIs) {
		return failed(invalidDisks, "spec.blockDeviceMappings: %s", refusals[0])
	}
	return ready(brief(notes, ". "))
}

// checkTemplate is checkImages for an existing template. It gives the template's disks to its image, whose own they replace.
func (p *resolution) checkTemplate(t *compute.ExistingTemplate, waiting []candidate) result {
	image := &p.status.AMIs[0]
	why := amifamily.DiskRefusal(t.Disks, image)
	for _, disk := range t.Disks {
		others := slices.DeleteFunc(slices.Clone(image.Volumes), func(v api.Volume) bool { return v.DeviceName == disk.DeviceName })
		others = append(others, api.Volume{DeviceName: disk.DeviceName, SizeGiB: amifamily.VolumeGiB(disk.EBS.VolumeSize), VolumeType: disk.EBS.VolumeType})
		image.Volumes = others
	}
	switch {
	case t.TagsInMetadata:
		return failed("InvalidLaunchTemplate", "version %d of launch template %q enables InstanceMetadataTags, with which EC2 refuses "+
			"tag keys that hold a slash, as ours do; add a version that disables it", t.Version, t.Name)
	case why != "":
		return failed(invalidDisks, "version %d of launch template %q: %s", t.Version, t.Name, why)
	}
	return p.checkImages(waiting)
}
