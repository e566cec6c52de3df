package userdata

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// clusterBytes is about what a cluster's certificate and endpoint add to boot data.
const clusterBytes = 1800

// unregisteredTaint skips lines that are comments.
var unregisteredTaint = regexp.MustCompile(`(?m)^[ \t]*([^#\s].*)?karpenter\.sh/unregistered`)

// Check finds, without a cluster, what would keep a class's machines from booting as it asks.
// Its error is an *Error.
func Check(spec *api.NodeClassSpec) (warnings []string, err error) {
	f := amifamily.Of(spec)
	if err := checkKubelet(f, &spec.Kubelet); err != nil {
		return nil, err
	}
	// No real cluster or pool gives less than this, so nothing that would fit is refused.
	text, warnings, err := render(Input{
		Spec: spec, Cluster: &Cluster{},
		Labels: requirement.Labels{api.LabelNodePool: "", api.LabelImageID: "", requirement.CapacityType: ""},
	})
	if err != nil {
		return nil, err
	}
	if left := MaxBytes - len(text); f != api.Custom && left < clusterBytes {
		warnings = append(warnings, fmt.Sprintf(
			"user data leaves %d bytes of EC2's 16 KB, and a cluster's certificate and endpoint need about %d: shorten it", left, clusterBytes))
	}
	if amifamily.IsWindows(f) && spec.InstanceStorePolicy != "" {
		warnings = append(warnings, "Windows does not act on spec.instanceStorePolicy: set the disks up in user data, or remove it")
	}
	own := readOwn(spec)
	if own.computedPages {
		warnings = append(warnings, "user data works out a number of huge pages at boot, so they are not counted: write the number out, or declare them in a NodeOverlay's capacity")
	}
	if spec.Kubelet.MaxPods == nil && own.computedPods {
		warnings = append(warnings, "user data works out a pod limit at boot, so workloads are packed by the instance type's own: set spec.kubelet.maxPods")
	}
	if f == api.Custom && mimeStart.MatchString(spec.UserData) && !isASCII(spec.UserData) {
		warnings = append(warnings, "Custom user data is sent as it is, and cloud-init garbles a MIME part that is not ASCII: encode that part as base64")
	}
	if unregisteredTaint.MatchString(spec.UserData) {
		warnings = append(warnings, "user data names the taint karpenter.sh/unregistered, which only Karpenter removes unless pods are on, so the node would never take work: remove it")
	}
	return warnings, nil
}

func checkKubelet(f api.AMIFamily, k *api.Kubelet) error {
	refuse := func(setting, message string) error { return &Error{Field: "spec.kubelet." + setting, Message: message} }
	if _, ok := k.Other["registerWithTaints"]; ok {
		return refuse("registerWithTaints", "registerWithTaints comes from the pool: set its spec.template.spec.taints")
	}
	switch {
	case f == api.AL2023:
		return nil
	case len(k.Other) > 0:
		setting := slices.Min(slices.Collect(maps.Keys(k.Other)))
		return refuse(setting, fmt.Sprintf("%s cannot take the kubelet setting %.60q, which only AL2023 passes through: set it in user data", f, setting))
	case f != api.Custom && len(k.ClusterDNS) > 1:
		return refuse("clusterDNS", fmt.Sprintf("%s takes one clusterDNS address: keep one", f))
	case f == api.Bottlerocket && k.PodsPerCore != nil && *k.PodsPerCore > 0:
		return refuse("podsPerCore", "Bottlerocket has no podsPerCore: use maxPods")
	}
	return nil
}
