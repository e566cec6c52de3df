package podsim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack/binpacktest"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// Catalog returns made-up types in EC2's proportions, such as c3.x8 with 8 CPUs. Each generation
// costs 2% more than the last, and spot 40% of on-demand.
func Catalog(generations int) *instancetype.Catalog {
	catalog := &instancetype.Catalog{ID: "podsim"}
	for _, family := range []struct {
		name             string
		mebibytes, price int64
	}{{"c", 2048, 38_000}, {"m", 4096, 43_000}, {"r", 8192, 56_500}} {
		for generation := range generations {
			for _, cpus := range []int{2, 4, 8, 16, 32, 64} {
				price := int64(cpus) * family.price * int64(100+2*generation) / 100
				info := instancetype.Info{
					Name: fmt.Sprintf("%s%d.x%d", family.name, generation+3, cpus), Zones: fixture.Zones, OnDemand: price, Spot: map[string]int64{},
					Arch: "amd64", Hypervisor: "nitro", VCPUs: cpus, MemoryMiB: int64(cpus) * family.mebibytes,
					CardInterfaces: []int{min(2+cpus/2, 8)}, IPv4PerInterface: min(8+cpus, 30),
				}
				for _, zone := range fixture.Zones {
					info.Spot[zone] = price * 4 / 10
				}
				catalog.Types = append(catalog.Types, info)
			}
		}
	}
	slices.SortFunc(catalog.Types, func(x, y instancetype.Info) int { return strings.Compare(x.Name, y.Name) })
	return catalog
}

// Spread returns the field of a pod spec that spreads an app's pods evenly over a label.
func Spread(app, key string) string {
	return fmt.Sprintf("topologySpreadConstraints: [{maxSkew: 1, topologyKey: %s, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: %s}}}], ", key, app)
}

// Affinity returns the field of a pod spec that requires podAffinity or podAntiAffinity to an app.
func Affinity(kind, app, key string) string {
	return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}, ", kind, key, app)
}

// The labels that pods most often name.
const (
	Zone     = "topology.kubernetes.io/zone"
	Hostname = "kubernetes.io/hostname"
)

// AddAgents adds five DaemonSets, which take about half a CPU and 700 MiB of each Node.
func (w *World) AddAgents() {
	for i, requests := range []string{"cpu: 25m, memory: 80Mi", "cpu: 100m, memory: 60Mi", "cpu: 60m, memory: 110Mi", "cpu: 120m, memory: 180Mi", "cpu: 180m, memory: 270Mi"} {
		w.AddDaemonSet(fmt.Sprint("agent-", i), Spec(requests, "tolerations: [{operator: Exists}]"))
	}
}

// AddServices adds seeded apps with a number of pods in all. spread is the share of them that spread over
// zones. A tenth keep their replicas on separate Nodes, and a tenth select a zone or a category of types.
func (w *World) AddServices(random *rand.Rand, pods int, spread float64) {
	zones := w.catalog.Types[0].Zones
	for pods > 0 {
		name, fields := w.newName("app"), ""
		replicas, millicores := min(pick(random, 1, 2, 3, 3, 4, 6, 6, 9, 12, 20, 40), pods), pick(random, 100, 150, 200, 250, 250, 300, 400, 500, 500, 750, 1000, 1500, 2000)
		switch draw := random.Float64(); {
		case draw < spread:
			fields = Spread(name, Zone)
		case draw > 0.95:
			fields = "nodeSelector: {karpenter.k8s.aws/instance-category: m}, "
		case draw > 0.9:
			fields = fmt.Sprintf("nodeSelector: {%s: %s}, ", Zone, pick(random, zones...))
		}
		if replicas <= 9 && random.Float64() < 0.14 {
			fields += Affinity("podAntiAffinity", name, Hostname)
		}
		w.Deploy(name, replicas, Spec(fmt.Sprintf("cpu: %dm, memory: %dMi", millicores, millicores*pick(random, 1, 2, 2, 3, 4, 4, 8)), fields))
		pods -= replicas
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// Requests totals the pods that the apps want.
func (w *World) Requests() resources.Vector {
	var total size
	for _, a := range w.Apps {
		total = total.plus(a.size, int64(a.Replicas))
	}
	return total.vector()
}

func (s size) vector() resources.Vector {
	return resources.Vector{resources.CPU: s.millicores, resources.Memory: s.bytes, resources.NvidiaGPU: s.gpus, resources.Pods: s.pods}
}

// Bound returns the dollars an hour that no machines of a pool can hold some requests for, with every DaemonSet on each.
// It ignores spread, selectors, and that pods and machines come whole.
func (w *World) Bound(pool string, requests resources.Vector) float64 {
	var daemons size
	for _, a := range w.daemons {
		daemons = daemons.plus(a.size, 1)
	}
	offerings, _ := w.Planner.Offerings(w.Txn, provisioning.Demand{Pool: pool, Owner: state.OwnedByPods})
	var bins []binpack.Bin
	for _, o := range offerings {
		bins = append(bins, binpack.Bin{Holds: o.Allocatable.Minus(daemons.vector()).Max(resources.Vector{}), Price: int64(o.Price)})
	}
	return binpacktest.FractionalBound(requests, bins) / 1e6
}
