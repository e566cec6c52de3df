package runnerimage

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

// freeGiB is the room that a root volume gets beside its image, where the class leaves it none.
const freeGiB = 50

// Class returns a class's spec as it is for an image's AMIs: it joins no cluster, and boots into a runner.
// Its error says why the class cannot do that, and the way out.
func Class(spec api.NodeClassSpec, amis []api.AMI, d deployment.Deployment) (api.NodeClassSpec, error) {
	switch {
	case spec.LaunchTemplate != "":
		return spec, errors.New("a launchTemplate has its own image and user data: use a class without one, or remove the profile's image")
	case amifamily.Metadata(&spec).HTTPEndpoint == "disabled":
		return spec, errors.New("the boot script needs the metadata service: enable metadataOptions.httpEndpoint")
	case strings.Contains(spec.UserData, "-runner-secrets"): // it would run first, and fail on this image or take the secret
		return spec, errors.New("its user data starts a runner too: remove that script, or remove the profile's image")
	}
	boot, err := userdata.ThenScript(spec.UserData, Script(d))
	if err != nil {
		return spec, err
	}
	disks, root := rootOf(&spec, &amis[0])
	for _, ami := range amis {
		if amifamily.VolumeGiB(root.VolumeSize) <= snapshotGiB(&ami) {
			grow(root, snapshotGiB(&ami)+freeGiB)
		}
	}
	spec.AMIFamily, spec.AMISelectorTerms, spec.UserData, spec.BlockDeviceMappings = api.Custom, nil, boot, disks
	spec.Kubelet, spec.InstanceStorePolicy = api.Kubelet{}, ""
	return spec, nil
}

// WithDisk returns a class's spec with a root volume of at least some size.
func WithDisk(spec api.NodeClassSpec, ami *api.AMI, gib int32) api.NodeClassSpec {
	disks, root := rootOf(&spec, ami)
	grow(root, max(gib, snapshotGiB(ami)))
	spec.BlockDeviceMappings = disks
	return spec
}

// rootOf copies a class's disks, with its root volume on the AMI's root device, and returns that volume too.
// A class that was written for Amazon Linux calls its root /dev/xvda, which on Ubuntu would be a second disk.
func rootOf(spec *api.NodeClassSpec, ami *api.AMI) ([]api.BlockDeviceMapping, *api.EBS) {
	disks := slices.Clone(spec.BlockDeviceMappings)
	on := func(device string) int {
		return slices.IndexFunc(disks, func(m api.BlockDeviceMapping) bool { return m.DeviceName == device })
	}
	i := on(ami.RootDeviceName)
	if i < 0 {
		i = on(amifamily.MisplacedRoot(spec, ami))
	}
	if i < 0 {
		i = len(disks)
		disks = append(disks, api.BlockDeviceMapping{EBS: &api.EBS{Encrypted: new(true)}})
	}
	root := *disks[i].EBS
	root.VolumeType = cmp.Or(root.VolumeType, "gp3")
	disks[i].DeviceName, disks[i].EBS = ami.RootDeviceName, &root
	return disks, &root
}

func snapshotGiB(ami *api.AMI) int32 {
	for _, v := range ami.Volumes {
		if v.DeviceName == ami.RootDeviceName {
			return v.SizeGiB
		}
	}
	return 0
}

func grow(volume *api.EBS, gib int32) {
	if gib > amifamily.VolumeGiB(volume.VolumeSize) {
		volume.VolumeSize = api.Quantity(fmt.Sprint(gib, "Gi"))
	}
}

var (
	// mayStartRunner matches user data that speaks of a runner, or that fetches or unpacks something which may.
	mayStartRunner = regexp.MustCompile(`(?i)runner|://|base64|\b(curl|wget|aws|git|docker)\b`)
	// scriptDeployment matches the line by which a class's own script names its deployment.
	scriptDeployment = regexp.MustCompile(`(?m)^\s*deployment=([-a-z0-9]+)\s*$`)
)

// CheckOwnScript says why a class cannot start a runner by itself. It gives the benefit of the doubt:
// an AMI of the user's own, or a launch template, may start one with no user data at all.
func CheckOwnScript(spec *api.NodeClassSpec, d deployment.Deployment) error {
	stock := len(spec.AMISelectorTerms) > 0 && !slices.ContainsFunc(spec.AMISelectorTerms, func(term api.AMISelectorTerm) bool {
		return term.Alias == "" && !strings.HasPrefix(term.SSMParameter, "/aws/service/")
	})
	if stock && !mayStartRunner.MatchString(spec.UserData) {
		return fmt.Errorf("it boots a stock image, and no user data starts a runner: set the profile's image, such as %s", api.Ubuntu2404)
	}
	named := scriptDeployment.FindStringSubmatch(spec.UserData)
	if named != nil && named[1] != d.Name && strings.Contains(spec.UserData, "fleetwright-$deployment-runner-secrets") {
		return fmt.Errorf("its script looks for the secrets of deployment %q: write deployment=%s", named[1], d.Name)
	}
	return nil
}
