package instancetype

import (
	"math"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// overhead is what a class's kubelet settings keep from workloads.
type overhead struct {
	// kube holds only the amounts that replace a default.
	kube            map[resources.Name]int64
	system          resources.Vector
	memory, storage threshold
}

// threshold is an eviction threshold: an amount, or a share of capacity.
type threshold struct {
	bytes   int64
	percent float64
}

func overheadOf(k *api.Kubelet) overhead {
	o := overhead{
		kube:    map[resources.Name]int64{},
		system:  resources.Of(k.SystemReserved),
		memory:  parseThreshold(k.EvictionHard["memory.available"], threshold{bytes: 100 * mib}),
		storage: parseThreshold(k.EvictionHard["nodefs.available"], threshold{percent: 10}),
	}
	kube := resources.Of(k.KubeReserved)
	for key := range k.KubeReserved {
		if name, ok := resources.Named(key); ok {
			o.kube[name] = kube[name]
		}
	}
	return o
}

// parseThreshold reads a value that the manifest reader has validated.
func parseThreshold(text string, fallback threshold) threshold {
	if text == "" {
		return fallback
	}
	if number, ok := strings.CutSuffix(text, "%"); ok {
		percent, _ := strconv.ParseFloat(number, 64)
		if percent == 100 { // kubelet's way to turn a threshold off
			percent = 0
		}
		return threshold{percent: percent}
	}
	bytes, _ := resources.Memory.Parse(api.Quantity(text))
	return threshold{bytes: bytes}
}

func (t threshold) of(capacity int64) int64 {
	return t.bytes + int64(math.Ceil(float64(capacity)*t.percent/100))
}

func (c *class) allocatable(info *Info, capacity resources.Vector) resources.Vector {
	// Amazon Linux sizes its reservation by the type's addresses, whatever maxPods says.
	pods := c.addressablePods(info)
	if c.family == api.Bottlerocket || c.windows {
		pods = capacity[resources.Pods]
	}
	kept := resources.Vector{
		resources.CPU:     reservedMillicores(int64(info.VCPUs)),
		resources.Memory:  (11*pods + 255) * mib,
		resources.Storage: gib,
	}
	for name, amount := range c.overhead.kube {
		kept[name] = amount
	}
	kept[resources.Memory] += c.overhead.memory.of(capacity[resources.Memory]) + c.hugePages.HugePages()
	kept[resources.Storage] += c.overhead.storage.of(capacity[resources.Storage])
	return capacity.Minus(kept).Minus(c.overhead.system).Max(resources.Vector{})
}

// reservedMillicores is 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
func reservedMillicores(cores int64) int64 {
	band := func(after, upTo int64) int64 { return max(min(cores, upTo)-after, 0) }
	return 60*band(0, 1) + 10*band(1, 2) + 5*band(2, 4) + 5*band(4, cores)/2
}
