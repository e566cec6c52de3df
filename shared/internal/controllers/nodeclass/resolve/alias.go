package resolve

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// variant is the hardware that an image has drivers for.
type variant string

const (
	anyHardware variant = ""
	standard    variant = "standard"
	nvidia      variant = "nvidia"
	neuron      variant = "neuron"
)

// requirements returns what a type must have to use an image of the variant.
func (v variant) requirements(arch string, aliased api.AMIFamily) []api.Requirement {
	list := []api.Requirement{{Key: requirement.Arch, Operator: api.In, Values: []string{arch}}}
	switch v {
	case standard:
		list = append(list,
			api.Requirement{Key: requirement.GPUCount, Operator: api.DoesNotExist},
			api.Requirement{Key: requirement.AcceleratorCount, Operator: api.DoesNotExist})
	case nvidia:
		list = append(list, api.Requirement{Key: requirement.GPUCount, Operator: api.Exists})
	case neuron:
		list = append(list, api.Requirement{Key: requirement.AcceleratorCount, Operator: api.Exists})
	}
	if amifamily.IsWindows(aliased) {
		list = append(list,
			api.Requirement{Key: requirement.OS, Operator: api.In, Values: []string{"windows"}},
			api.Requirement{Key: requirement.WindowsBuild, Operator: api.In, Values: []string{amifamily.WindowsBuild(aliased)}})
	}
	return list
}

// parameter is an SSM parameter that holds the id of an image for a variant.
type parameter struct {
	name    string
	variant variant
}

// aliasParameters lists where AWS publishes the images of an alias, for a version of Kubernetes.
func aliasParameters(f api.AMIFamily, version, kubernetes string) []parameter {
	var list []parameter
	add := func(path string, variants ...variant) {
		for _, v := range variants {
			list = append(list, parameter{"/aws/service/" + path + "/image_id", v})
		}
	}
	eks := func(directory, image string) string {
		release := "recommended"
		if version != "latest" {
			release = image + "-" + kubernetes + "-" + version
		}
		return "eks/optimized-ami/" + kubernetes + "/" + directory + "/" + release
	}
	switch f {
	case api.AL2023:
		al2023 := func(arch string, variants ...variant) {
			for _, v := range variants {
				add(eks(fmt.Sprintf("amazon-linux-2023/%s/%s", arch, v), fmt.Sprintf("amazon-eks-node-al2023-%s-%s", arch, v)), v)
			}
		}
		al2023("x86_64", standard, nvidia, neuron)
		al2023("arm64", standard, nvidia)
	case api.AL2:
		add(eks("amazon-linux-2", "amazon-eks-node"), standard)
		add(eks("amazon-linux-2-arm64", "amazon-eks-arm64-node"), standard)
		add(eks("amazon-linux-2-gpu", "amazon-eks-gpu-node"), nvidia, neuron)
	case api.Bottlerocket:
		base, release := "bottlerocket/aws-k8s-"+kubernetes, strings.TrimPrefix(version, "v")
		add(base+"/x86_64/"+release, standard, neuron)
		add(base+"/arm64/"+release, standard)
		add(base+"-nvidia/x86_64/"+release, nvidia)
		add(base+"-nvidia/arm64/"+release, nvidia)
	default:
		year := strings.TrimPrefix(string(f), "Windows")
		add("ami-windows-latest/Windows_Server-"+year+"-English-Core-EKS_Optimized-"+kubernetes, anyHardware)
	}
	return list
}

// unsupportedAlias says why AWS publishes no images of a family for a version of Kubernetes, or returns "".
func unsupportedAlias(f api.AMIFamily, kubernetes string) string {
	minor, err := strconv.Atoi(strings.TrimPrefix(kubernetes, "1."))
	switch {
	case err == nil && f == api.AL2 && minor >= 33:
		return "al2 images ended with Kubernetes 1.32, and the cluster runs " + kubernetes + "; use the alias al2023 or bottlerocket"
	case err == nil && f == api.Windows2025 && minor < 35:
		return "windows2025 images start with Kubernetes 1.35, and the cluster runs " + kubernetes + "; use the alias windows2022, or upgrade the cluster"
	}
	return ""
}
