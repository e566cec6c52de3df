package seed

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

const (
	amd64, arm64 = "x86_64", "arm64"
	// imageAge is past any usual amiMinimumAge.
	imageAge = 180 * 24 * time.Hour
)

func (s *seeder) images(spec *api.NodeClassSpec, poolArchs []string) {
	created := time.Now().Add(-imageAge)
	if family, version := amifamily.Alias(spec); family != "" {
		s.PublishPinned(strings.ToLower(string(family)), version, created)
		return
	}
	for i, term := range spec.AMISelectorTerms {
		if _, exists := s.SSM.Get(term.SSMParameter); exists || !s.first("image", term) {
			continue
		}
		image := ec2sim.Image{ID: term.ID, Tags: tagsFor(term.Tags), Created: created, Disks: disksFor(spec)}
		if amifamily.IsWindows(spec.AMIFamily) {
			image.Platform = "windows"
		}
		if _, err := strconv.Atoi(term.Owner); err == nil {
			image.Owner = term.Owner
		} else if term.Owner != "" && term.Owner != "self" {
			image.Owner, image.OwnerAlias = aliasedOwner, term.Owner
		}
		for _, arch := range architectures(term, i, poolArchs) {
			image.Architecture = arch
			image.Name = cmp.Or(matching(term.Name), fmt.Sprintf("sandbox-%d-%s", len(s.made), arch))
			id := s.EC2.AddImage(image)
			if term.SSMParameter != "" {
				s.SSM.Put(term.SSMParameter, id)
			}
		}
	}
}

// aliasedOwner stands for the account behind an owner such as amazon.
const aliasedOwner = "999999999999"

// architectures guesses those of the images that a class's nth term selects: from its text, or else from what the pools ask for.
func architectures(term api.AMISelectorTerm, n int, poolArchs []string) []string {
	text := strings.ToLower(fmt.Sprint(term))
	switch single := term.ID != "" || term.SSMParameter != ""; {
	case strings.Contains(text, arm64), strings.Contains(text, "aarch64"):
		return []string{arm64}
	case strings.Contains(text, amd64), strings.Contains(text, "amd64"), !slices.Contains(poolArchs, arm64):
		return []string{amd64}
	case len(poolArchs) == 1, single && n%2 == 1:
		return []string{arm64}
	case single:
		return []string{amd64}
	}
	return []string{amd64, arm64}
}

// disksFor gives an image the root device that its class expects, and a size that the class's own is not below.
func disksFor(spec *api.NodeClassSpec) []ec2sim.Disk {
	root := ec2sim.Disk{Device: "/dev/xvda", GiB: 8}
	switch {
	case spec.AMIFamily == api.Bottlerocket:
		return []ec2sim.Disk{{Device: "/dev/xvda", GiB: 2}, {Device: "/dev/xvdb", GiB: 8}}
	case amifamily.IsWindows(spec.AMIFamily), slices.ContainsFunc(spec.BlockDeviceMappings, func(m api.BlockDeviceMapping) bool {
		return m.DeviceName == "/dev/sda1"
	}):
		root.Device = "/dev/sda1"
	}
	return []ec2sim.Disk{root}
}
