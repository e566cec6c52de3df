package binpacktest

import (
	"math/rand/v2"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const mebibyte = 1 << 20

// Kind is a family of requests.
type Kind struct {
	Name             string
	shapes, replicas int
	size             func(*rand.Rand) resources.Vector
}

// Kinds are requests that are hard in different ways. The last three have the most workloads allowed.
var Kinds = []Kind{
	{"few-services", 6, 20, service},
	{"few-awkward", 4, 12, awkward},
	{"services", 30, 300, service},
	{"many-services", 100, 250, service},
	{"awkward-100", 10, 100, awkward},
	{"awkward-3000", 25, 3000, awkward},
	{"memory-and-cpu", 16, 2000, lopsided},
	{"gpu-mix", 20, 400, accelerated},
	{"one-shape", 1, 5000, awkward},
	{"largest-singles", 500, 500, service},
	{"largest-services", 500, 100_000, service},
	{"largest-awkward", 500, 100_000, chunky},
}

// Problem returns the request of this kind that the seed names, with room for 5,000 machines.
func (k Kind) Problem(seed uint64, bins []binpack.Bin) binpack.Problem {
	random := rand.New(rand.NewPCG(seed, uint64(k.replicas)))
	p := binpack.Problem{Bins: bins, Headroom: Room()}
	for range k.shapes {
		p.Items = append(p.Items, binpack.Item{Size: k.size(random), Count: 1})
	}
	// Drawing twice makes a few workloads large and many small.
	for range k.replicas - k.shapes {
		p.Items[random.IntN(1+random.IntN(k.shapes))].Count++
	}
	return p
}

// Room is what a request has when nothing limits it but the machines in one plan.
func Room() resources.Vector {
	room := resources.Limits(nil)
	room[resources.Nodes] = 5000
	return room
}

func between(random *rand.Rand, least, most int64) int64 { return least + random.Int64N(most-least+1) }

func size(millicores, mebibytes int64) resources.Vector {
	return resources.Vector{resources.CPU: millicores, resources.Memory: mebibytes * mebibyte, resources.Pods: 1}
}

func service(random *rand.Rand) resources.Vector {
	cpu := between(random, 50, 250) << random.IntN(5)
	return size(cpu, cpu*between(random, 5, 90)/10)
}

// awkward sizes are large, and divide no machine evenly.
func awkward(random *rand.Rand) resources.Vector {
	cpu := between(random, 2100, 4900) << random.IntN(4)
	return size(cpu, cpu*between(random, 10, 90)/10)
}

// chunky sizes are as awkward as 100,000 replicas can be on 5,000 machines.
func chunky(random *rand.Rand) resources.Vector {
	cpu := between(random, 1100, 6900)
	return size(cpu, cpu*between(random, 10, 90)/10)
}

func lopsided(random *rand.Rand) resources.Vector {
	if random.IntN(2) == 0 {
		return size(between(random, 100, 1000), between(random, 6000, 40_000))
	}
	return size(between(random, 2000, 9000), between(random, 200, 2000))
}

func accelerated(random *rand.Rand) resources.Vector {
	if random.IntN(3) > 0 {
		return service(random)
	}
	gpus := int64(1) << random.IntN(3)
	v := size(gpus*between(random, 1000, 9000), gpus*between(random, 4000, 40_000))
	v[resources.NvidiaGPU] = gpus
	return v
}

// Bins returns invented instance types in EC2's proportions: five families in
// three generations, with prices that rise in step with size.
func Bins() []binpack.Bin {
	var bins []binpack.Bin
	for _, family := range []struct{ mebibytes, price, coresPerGPU int64 }{
		{2048, 38_000, 0}, {4096, 43_000, 0}, {8192, 56_500, 0}, {4096, 130_000, 4}, {8192, 95_000, 12},
	} {
		for generation, sizes := range [][]int64{{2, 4, 8, 16, 36}, {2, 4, 8, 16, 32, 48, 64, 96}, {1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192}} {
			for _, cores := range sizes {
				pods := min(8+14*cores, 234+503*(cores/64))
				bin := binpack.Bin{Price: cores * family.price * int64(100+4*generation) / 100, Uses: size(1000*cores, family.mebibytes*cores)}
				bin.Holds = size(1000*cores-60-5*cores/2, family.mebibytes*cores*925/1000-355-11*pods)
				bin.Holds[resources.Pods], bin.Uses[resources.Pods] = pods, pods
				if family.coresPerGPU > 0 {
					gpus := min(cores/family.coresPerGPU, 8)
					bin.Holds[resources.NvidiaGPU], bin.Uses[resources.NvidiaGPU] = gpus, gpus
				}
				bin.Uses[resources.Nodes], bin.Uses[resources.HourlyPrice] = 1, bin.Price
				bins = append(bins, bin)
			}
		}
	}
	return bins
}
