package account

import (
	"fmt"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// PlainImageParameter names the newest Amazon Linux 2023 for x86_64, which is also ExistingTemplate's image.
const PlainImageParameter = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"

const (
	amazonAccount = "602401143452"
	day           = 24 * time.Hour
	amd64, arm64  = "x86_64", "arm64"
)

// releases lists each alias family's versions, oldest first. The last is also "latest".
var releases = []struct {
	family   string
	versions []string
}{
	{"al2023", []string{"v20240625", "v20240807", "v20250915"}},
	{"al2", []string{"v20240625", "v20240807", "v20250915"}},
	{"bottlerocket", []string{"v1.20.4", "v1.39.1", "v1.47.0"}},
	{"windows2019", []string{"2025.09.13"}},
	{"windows2022", []string{"2025.09.13"}},
	{"windows2025", []string{"2025.09.13"}},
}

// build is one image of a release, with the parameters that name it.
type build struct {
	// id is made up if it is empty.
	id, name, arch, platform string
	disks                    []ec2sim.Disk
	parameters               []string
}

func rootDisk(gib int) []ec2sim.Disk { return []ec2sim.Disk{{Device: "/dev/xvda", GiB: gib}} }

func (w *World) builds(family, version string) []build {
	k := w.kubernetes
	var builds []build
	eks := func(folder, name, arch string) {
		folder = "/aws/service/eks/optimized-ami/" + k + "/" + folder + "/"
		name += "-" + k + "-" + version
		builds = append(builds, build{name: name, arch: arch, disks: rootDisk(20), parameters: []string{folder + name + "/image_id", folder + "recommended/image_id"}})
	}
	switch family {
	case "al2023":
		for _, v := range [][2]string{{amd64, "standard"}, {amd64, "nvidia"}, {amd64, "neuron"}, {arm64, "standard"}, {arm64, "nvidia"}} {
			eks("amazon-linux-2023/"+v[0]+"/"+v[1], "amazon-eks-node-al2023-"+v[0]+"-"+v[1], v[0])
		}
	case "al2":
		eks("amazon-linux-2", "amazon-eks-node", amd64)
		eks("amazon-linux-2-arm64", "amazon-eks-arm64-node", arm64)
		eks("amazon-linux-2-gpu", "amazon-eks-gpu-node", amd64)
	case "bottlerocket":
		for _, v := range [][2]string{{amd64, ""}, {arm64, ""}, {amd64, "-nvidia"}, {arm64, "-nvidia"}} {
			arch, flavor := v[0], "aws-k8s-"+k+v[1]
			folder := "/aws/service/bottlerocket/" + flavor + "/" + arch + "/"
			builds = append(builds, build{
				name: "bottlerocket-" + flavor + "-" + strings.Replace(arch, arm64, "aarch64", 1) + "-" + version, arch: arch,
				disks:      append(rootDisk(2), ec2sim.Disk{Device: "/dev/xvdb", GiB: 20}),
				parameters: []string{folder + strings.TrimPrefix(version, "v") + "/image_id", folder + "latest/image_id"},
			})
		}
	case "windows2019", "windows2022", "windows2025":
		name := "Windows_Server-" + strings.TrimPrefix(family, "windows") + "-English-Core-EKS_Optimized-" + k
		builds = append(builds, build{
			name: name + "-" + version, arch: amd64, platform: "windows", disks: []ec2sim.Disk{{Device: "/dev/sda1", GiB: 50}},
			parameters: []string{"/aws/service/ami-windows-latest/" + name + "/image_id"},
		})
	}
	return builds
}

// PublishImages releases a new version of an alias family, such as "al2023" and "v20270101", created
// now. It becomes the family's latest. The first id returned is the standard image for x86_64.
func (w *World) PublishImages(family, version string) ([]string, error) {
	builds := w.builds(family, version)
	if len(builds) == 0 {
		return nil, fmt.Errorf("no alias has the family %q", family)
	}
	return w.publish(builds, time.Now()), nil
}

func (w *World) publish(builds []build, created time.Time) []string {
	ids := make([]string, len(builds))
	for i, b := range builds {
		ids[i] = w.EC2.AddImage(ec2sim.Image{
			ID: b.id, Name: b.name, Architecture: b.arch, Platform: b.platform, Disks: b.disks, Created: created, Owner: amazonAccount, OwnerAlias: "amazon",
		})
		for _, name := range b.parameters {
			w.SSM.Put(name, ids[i])
		}
	}
	return ids
}

// seedImages dates images from the clock and not from their names, since a test's clock starts in 2000.
// Each family's latest is 60 days old, and each earlier version 120 days older.
func (w *World) seedImages() {
	latest := time.Now().Truncate(day).Add(-60 * day)
	for _, r := range releases {
		for i, version := range r.versions {
			behind := time.Duration(len(r.versions) - 1 - i)
			w.publish(w.builds(r.family, version), latest.Add(-behind*120*day))
		}
	}
	const ecs, ubuntu = "/aws/service/ecs/optimized-ami/amazon-linux-2023/", "/aws/service/canonical/ubuntu/server/24.04/stable/current/"
	ubuntuDisks := []ec2sim.Disk{{Device: "/dev/sda1", GiB: 8}}
	w.publish([]build{
		{name: "al2023-ami-2023.8.20250915.0-kernel-6.1-x86_64", arch: amd64, parameters: []string{PlainImageParameter}},
		{name: "al2023-ami-2023.8.20250915.0-kernel-6.1-arm64", arch: arm64, parameters: []string{strings.Replace(PlainImageParameter, amd64, arm64, 1)}},
		{name: "al2023-ami-ecs-hvm-2023.0.20250915-kernel-6.1-x86_64", arch: amd64, disks: rootDisk(30), parameters: []string{ecs + "recommended/image_id"}},
		{name: "al2023-ami-ecs-hvm-2023.0.20250915-kernel-6.1-arm64", arch: arm64, disks: rootDisk(30), parameters: []string{ecs + "arm64/recommended/image_id"}},
		{name: "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20250915", arch: amd64, disks: ubuntuDisks, parameters: []string{ubuntu + "amd64/hvm/ebs-gp3/ami-id"}},
		{name: "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-arm64-server-20250915", arch: arm64, disks: ubuntuDisks, parameters: []string{ubuntu + "arm64/hvm/ebs-gp3/ami-id"}},
	}, latest)
	// These have fixed ids. Made-up ones would shift all later ids, which the recorded calls of older releases name.
	for i, arch := range [][2]string{{amd64, "amd64"}, {arm64, arm64}} {
		w.publish([]build{{
			id:   fmt.Sprintf("ami-02204%012d", i),
			name: "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-" + arch[1] + "-server-20250915", arch: arch[0], disks: ubuntuDisks,
			parameters: []string{"/aws/service/canonical/ubuntu/server/22.04/stable/current/" + arch[1] + "/hvm/ebs-gp2/ami-id"},
		}, {
			id:   fmt.Sprintf("ami-02404%012d", i),
			name: "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) 20250915 " + arch[0], arch: arch[0],
			disks:      []ec2sim.Disk{{Device: "/dev/sda1", GiB: 75}},
			parameters: []string{"/aws/service/deeplearning/ami/" + arch[0] + "/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"},
		}}, latest)
	}
}
