package manifest

import (
	"fmt"
	"path"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

var (
	wellKnown = slices.Concat(requirement.TypeKeys, requirement.OfferingKeys)

	boolean = oneOf("true", "false")
	number  = matching(`0|[1-9][0-9]{0,17}`, "a whole number with no unit or leading zero")
	word    = matching(`[-a-z0-9.]+`, "it in lowercase")

	// labelValues says what the well-known labels can hold. The others hold a word.
	labelValues = map[string]strict.Rule{
		requirement.CapacityType:    oneOf("on-demand", "spot", "reserved"),
		requirement.Arch:            oneOf("amd64", "arm64"),
		requirement.OS:              oneOf("linux", "windows"),
		requirement.Tenancy:         oneOf("default", "dedicated"),
		requirement.Hypervisor:      oneOf("nitro", "xen", ""),
		requirement.ReservationType: oneOf("default", "capacity-block"),

		requirement.Flex: boolean, requirement.EncryptionInTransit: boolean, requirement.ReservationInterruptible: boolean,

		requirement.Generation: number, requirement.CPU: number, requirement.Memory: number, requirement.ClockSpeed: number,
		requirement.LocalNVMe: number, requirement.EBSBandwidth: number, requirement.NetworkBandwidth: number,
		requirement.GPUCount: number, requirement.GPUMemory: number, requirement.AcceleratorCount: number,
		requirement.PlacementPartition: number,

		requirement.InstanceType: matching(`[a-z][-a-z0-9]*\.(`+sizes+`)`, "an instance type such as m7i.large"),
		requirement.Family:       matching(`[a-z][-a-z0-9]*`, "a family such as m7i"),
		requirement.Category:     matching(`[a-z][-a-z]*`, "a category such as c, m or r"),
		requirement.Size:         matching(sizes, "a size such as large, 2xlarge or metal"),
		requirement.Region:       matching(region, "a region such as us-east-1"),
		requirement.Zone:         matching(region+`([a-z]|-[-a-z0-9]+)`, "a zone such as us-east-1a"),
		requirement.ZoneID:       matching(`[-a-z0-9]+-(az|wlz)[0-9]+`, "a zone id such as use1-az1"),
	}

	// makers can gain a member, so only a near miss is refused.
	makers    = []string{"intel", "amd", "aws", "apple", "nvidia", "habana", "qualcomm", "xilinx"}
	makerKeys = []string{requirement.CPUManufacturer, requirement.GPUManufacturer, requirement.AcceleratorManufacturer}
)

const (
	sizes  = `nano|micro|small|medium|large|[0-9]*xlarge|metal(-[a-z0-9]+)?`
	region = `[a-z]+(-[a-z]+)+-[0-9]+`
)

func checkRequirements(list strict.Field, requirements []api.Requirement) {
	for i, r := range requirements {
		at := list.Index(i)
		if checkMachineKey(at.Key("key"), r.Key) {
			warnOfCustomKey(at.Key("key"), r.Key)
		}
		checkOperands(at, r)
	}
	warnOfContradictions(list, requirement.Join(requirements))
}

// checkMachineKey checks the key of a label that machines get or are chosen by.
func checkMachineKey(at strict.Field, key string) bool {
	if requirement.WellKnown(requirement.Canonical(key)) {
		return true
	}
	near := strict.Nearest(key, wellKnown)
	switch {
	case !checkLabelKey(at, key):
	case key == requirement.NodePool, key == requirement.NodeClass, key == "kubernetes.io/hostname", inDomain(key, "fleetwright"):
		at.Refuse(key+" is reserved", "remove it; a request chooses its pool with spec.nodePool")
	case near != "":
		at.Refuse(key+" is not a well-known label", "did you mean "+near+"?")
	case karpenters(key) && namesake(key) != "":
		at.Refuse(key+" is not a well-known label", "did you mean "+namesake(key)+"?")
	case karpenters(key):
		at.Refuse(key+" is not a well-known label, and its domain is reserved", "use a well-known label, or a domain of your own")
	default:
		return true
	}
	return false
}

// namesake returns the well-known label that differs from key only in its domain.
func namesake(key string) string {
	for _, known := range wellKnown {
		if path.Base(known) == path.Base(key) {
			return known
		}
	}
	return ""
}

func warnOfCustomKey(at strict.Field, key string) {
	if meant := namesake(key); meant != "" && !requirement.WellKnown(requirement.Canonical(key)) {
		at.Warn(key+" is a custom label, so it does not narrow the choice of machine", "did you mean "+meant+"?")
	}
}

func checkOperands(at strict.Field, r api.Requirement) {
	key, values := requirement.Canonical(r.Key), at.Key("values")
	switch r.Operator {
	case api.In, api.NotIn:
		if r.Operator == api.In && len(r.Values) == 0 {
			values.Refuse("is required with In", "list the values, or use Exists")
		}
		for i, value := range r.Values {
			checkMachineValue(values.Index(i), key, value)
		}
	case api.Exists, api.DoesNotExist:
		if len(r.Values) > 0 {
			values.Refuse("cannot be set with "+string(r.Operator), "remove the values, or use In or NotIn")
		}
	case api.Gt, api.Lt, api.Gte, api.Lte:
		switch {
		case requirement.WellKnown(key) && labelValues[key].Pattern != number.Pattern:
			at.Key("operator").Refuse(fmt.Sprintf("%s compares numbers, and %s is not one", r.Operator, key), "use In or NotIn")
		case len(r.Values) != 1:
			values.Refuse(fmt.Sprintf("must hold one number with %s", r.Operator), "write one requirement for each bound")
		default:
			conform(values.Index(0), r.Values[0], number)
		}
	}
	if r.MinValues == nil || r.Operator != api.In {
		return
	}
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(r.Values)))); *r.MinValues > distinct {
		at.Key("minValues").Refuse(fmt.Sprintf("is %d, but there are %d different values", *r.MinValues, distinct), "lower it, or list more values")
	}
}

// otherNames are what EC2 and uname call the architectures.
var otherNames = map[string]string{"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64"}

func checkMachineValue(at strict.Field, key, value string) {
	rule, ruled := labelValues[key]
	switch near := strict.Nearest(value, makers); {
	case key == requirement.Arch && otherNames[value] != "":
		at.Refuse(fmt.Sprintf("%q is not a known value", value), "write "+otherNames[value])
	case slices.Contains(makerKeys, key) && near != "" && near != value:
		at.Refuse(fmt.Sprintf("%q is not a known value", value), "did you mean "+near+"?")
	case ruled:
		conform(at, value, rule)
	case checkLabelValue(at, value) && requirement.WellKnown(key):
		conform(at, value, word)
	}
}

func warnOfContradictions(list strict.Field, set requirement.Set) {
	operators := map[string][]api.Operator{}
	for _, r := range set {
		operators[r.Key] = append(operators[r.Key], r.Operator)
	}
	for i, r := range set {
		used := operators[r.Key]
		// Choose tries only a few numbers, so beside NotIn its failure proves nothing unless In lists the values.
		decidable := slices.Contains(used, api.In) || !slices.Contains(used, api.NotIn)
		if len(used) < 2 || !decidable || r.Operator == api.NotIn || r.Operator == api.DoesNotExist {
			continue
		}
		delete(operators, r.Key)
		if _, ok := set.Choose(r.Key); !ok {
			list.Index(i).Warn(fmt.Sprintf("no machine can meet all the requirements on %.100s", r.Key),
				"entries for one key must all hold; list alternatives in one In")
		}
	}
}

// kubeletMaySet mirrors the check that kubelet makes of its --node-labels.
func kubeletMaySet(key string) bool {
	return !inDomain(key, "kubernetes.io", "k8s.io") || inDomain(key, "kubelet.kubernetes.io", "node.kubernetes.io") ||
		requirement.WellKnown(requirement.Canonical(key))
}
