package kubelet

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

const (
	mib = 1 << 20
	gib = 1 << 30
	// visibleMemory is the share of a type's memory that its kernel reports. Most real types report a little more,
	// so what fits here fits there.
	visibleMemory = 0.925
	// uninitialized is the taint that the cloud controller removes once it has labelled a Node.
	uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
	// annotationSimulated tells these Nodes from real ones.
	annotationSimulated = "fleetwright/simulated"
)

// newNode returns the Node that a machine registers. It has no addresses, so that nothing dials it.
func newNode(h *ec2sim.Host, s *settings) *corev1.Node {
	arch, os := "amd64", cmp.Or(h.Platform, "linux")
	if h.Architecture == "arm64" {
		arch = "arm64"
	}
	node := &corev1.Node{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: h.Hostname, Annotations: map[string]string{annotationSimulated: "true"}, Labels: labels.Merge(s.labels, labels.Set{
			corev1.LabelHostname: h.Hostname, corev1.LabelArchStable: arch, corev1.LabelOSStable: os,
			"beta.kubernetes.io/arch": arch, "beta.kubernetes.io/os": os,
		})},
		Spec: corev1.NodeSpec{
			ProviderID: "aws:///" + h.Zone + "/" + h.ID,
			Taints:     append(slices.Clone(s.Taints), corev1.Taint{Key: uninitialized, Value: "true", Effect: corev1.TaintEffectNoSchedule}),
		},
		Status: corev1.NodeStatus{Conditions: readyCondition(corev1.ConditionFalse, "KubeletNotReady")},
	}
	node.Status.Capacity, node.Status.Allocatable = resourcesOf(h, s)
	if os == "linux" {
		setHugePagesAside(&node.Status, hugePagesOf(h.UserData))
	}
	return node
}

func readyCondition(status corev1.ConditionStatus, reason string) []corev1.NodeCondition {
	return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, Reason: reason, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}}
}

// initialize does to a Node what AWS's cloud controller does.
func initialize(node *corev1.Node, h *ec2sim.Host) {
	node.Labels = labels.Merge(node.Labels, labels.Set{
		corev1.LabelInstanceTypeStable: h.Type, corev1.LabelTopologyZone: h.Zone, corev1.LabelTopologyRegion: h.Region,
		corev1.LabelInstanceType: h.Type, corev1.LabelFailureDomainBetaZone: h.Zone, corev1.LabelFailureDomainBetaRegion: h.Region,
		"topology.k8s.aws/zone-id": h.ZoneID,
	})
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitialized })
}

func resourcesOf(h *ec2sim.Host, s *settings) (capacity, allocatable corev1.ResourceList) {
	addresses := int64(h.Hardware.Interfaces*(h.Hardware.AddressesPerInterface-1) + 2)
	pods := cmp.Or(s.MaxPods, addresses)
	if h.Platform == "windows" {
		pods = cmp.Or(s.MaxPods, 110)
	}
	if s.PodsPerCore > 0 {
		pods = min(pods, s.PodsPerCore*int64(h.VCPUs))
	}
	if s.reserveByMaxPods {
		addresses = pods
	}
	disk := int64(h.DiskGiB) * gib
	if s.raid0 && h.Hardware.InstanceStoreGB > 0 {
		disk = h.Hardware.InstanceStoreGB * 1e9
	}
	capacity = corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(h.VCPUs), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(math.Ceil(float64(h.MemoryMiB)*visibleMemory))*mib, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(disk, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(pods, resource.DecimalSI),
	}
	// The defaults are those of EKS's images.
	kube := labels.Merge(labels.Set{
		"cpu": strconv.Itoa(reservedMillicores(h.VCPUs)) + "m", "memory": strconv.FormatInt(11*addresses+255, 10) + "Mi", "ephemeral-storage": "1Gi",
	}, s.KubeReserved)
	eviction := labels.Set{
		"memory": cmp.Or(s.EvictionHard["memory.available"], "100Mi"), "ephemeral-storage": cmp.Or(s.EvictionHard["nodefs.available"], "10%"),
	}
	allocatable = corev1.ResourceList{}
	for name, whole := range capacity {
		left := whole.DeepCopy()
		for _, kept := range []map[string]string{kube, s.SystemReserved, eviction} {
			left.Sub(amountOf(kept[string(name)], whole))
		}
		if left.Sign() < 0 {
			left.Set(0)
		}
		allocatable[name] = left
	}
	return capacity, allocatable
}

// amountOf reads a quantity or a percentage. Kubelet takes 100% to mean none.
func amountOf(text string, whole resource.Quantity) resource.Quantity {
	if number, ok := strings.CutSuffix(text, "%"); ok {
		percent, _ := strconv.ParseFloat(number, 64)
		return *resource.NewQuantity(int64(float64(whole.Value())*math.Mod(percent, 100)/100), resource.BinarySI)
	}
	amount, _ := resource.ParseQuantity(text)
	return amount
}

func reservedMillicores(cores int) int {
	quarters := 0 // of a millicore
	for core := range cores {
		quarters += []int{240, 40, 20, 20, 10}[min(core, 4)]
	}
	return quarters / 4
}

// withDevices adds what device plugins and the VPC resource controller advertise, as if the cluster ran them all.
func withDevices(list corev1.ResourceList, h *ec2sim.Host) corev1.ResourceList {
	gpus := map[string]corev1.ResourceName{"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}
	list = maps.Clone(list)
	if branches := instancetype.BranchInterfaces(h.Type); branches > 0 && h.Platform != "windows" {
		list["vpc.amazonaws.com/pod-eni"] = *resource.NewQuantity(int64(branches), resource.DecimalSI)
	}
	for name, count := range map[corev1.ResourceName]int{
		gpus[h.Hardware.GPUMaker]: h.GPUs, "vpc.amazonaws.com/efa": h.EFAs,
		"aws.amazon.com/neuron": h.Hardware.NeuronDevices, "aws.amazon.com/neuroncore": h.Hardware.NeuronCores,
	} {
		if name != "" && count > 0 {
			list[name] = *resource.NewQuantity(int64(count), resource.DecimalSI)
		}
	}
	return list
}
