// Package podsim holds what the tests of pods share: a generator of workloads (generate.go), a judge of where
// pods are, which shares no code with the product (check.go), and a builder of snapshots for decisions (snapshot.go).
//
// Nothing here acts. A test of what happens next runs the controllers on package kubesim, as package podbench does.
package podsim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// App is a Deployment or a DaemonSet. Its pods have the label app=Name.
type App struct {
	Name     string
	Replicas int
	Template corev1.PodTemplateSpec
	Daemon   bool
	// Pods holds its pods in a World, oldest first.
	Pods []*Pod
}

// NewApp returns a Deployment.
func NewApp(name string, replicas int, spec corev1.PodSpec) *App {
	a := &App{Name: name, Replicas: replicas}
	a.Template.Labels, a.Template.Spec = map[string]string{"app": name}, spec
	return a
}

// NewDaemonSet returns a DaemonSet.
func NewDaemonSet(name string, spec corev1.PodSpec) *App {
	a := NewApp(name, 0, spec)
	a.Daemon = true
	return a
}

// Spec returns a pod spec from the insides of two YAML flow maps: its one container's requests, and its other fields.
func Spec(requests, fields string) (spec corev1.PodSpec) {
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{containers: [{name: app, resources: {requests: {%s}}}], %s}", requests, fields), &spec); err != nil {
		panic(err)
	}
	return spec
}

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

// Agents returns five DaemonSets, which take about half a CPU and 700 MiB of each Node.
func Agents() (apps []*App) {
	for i, requests := range []string{"cpu: 25m, memory: 80Mi", "cpu: 100m, memory: 60Mi", "cpu: 60m, memory: 110Mi", "cpu: 120m, memory: 180Mi", "cpu: 180m, memory: 270Mi"} {
		apps = append(apps, NewDaemonSet(fmt.Sprint("agent-", i), Spec(requests, "tolerations: [{operator: Exists}]")))
	}
	return apps
}

// Services returns seeded apps with a number of pods in all, whose names start with a prefix. spread is the share of them that
// spread over zones. A tenth keep their replicas on separate Nodes, and a tenth select a zone or a category of types.
func Services(random *rand.Rand, prefix string, pods int, spread float64, zones []string) (apps []*App) {
	for pods > 0 {
		name, fields := fmt.Sprintf("%s-%04d", prefix, len(apps)), ""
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
		apps = append(apps, NewApp(name, replicas, Spec(fmt.Sprintf("cpu: %dm, memory: %dMi", millicores, millicores*pick(random, 1, 2, 2, 3, 4, 4, 8)), fields)))
		pods -= replicas
	}
	return apps
}

// Awkward returns seeded apps whose pods can all be placed, but have every kind of rule. Some tolerate the taint team.
func Awkward(random *rand.Rand, zones []string) []*App {
	apps := append(Agents(), NewDaemonSet("zonal", Spec("cpu: 300m", "nodeSelector: {"+Zone+": "+zones[1]+"}")), NewApp("anchor", 2, Spec("cpu: 200m", "")))
	for i := range 3 + random.IntN(10) {
		name := fmt.Sprint("app-", i)
		spec := Spec(fmt.Sprintf("cpu: %dm, memory: %dMi", 50+random.IntN(2500), 50+random.IntN(6000)), pick(random,
			"", Spread(name, Zone), Spread(name, Zone)+Affinity("podAntiAffinity", name, Hostname),
			Affinity("podAntiAffinity", name, Hostname), Affinity("podAntiAffinity", "anchor", Hostname),
			Affinity("podAffinity", "anchor", Zone), Affinity("podAffinity", name, Zone),
			"nodeSelector: {"+Zone+": "+zones[2]+"}", "nodeSelector: {karpenter.k8s.aws/instance-category: r}", "tolerations: [{key: team, operator: Exists}]",
		))
		if random.IntN(12) == 0 {
			spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		}
		apps = append(apps, NewApp(name, 1+random.IntN(8), spec))
	}
	return apps
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// Requests totals the pods that some Deployments want.
func Requests(apps []*App) resources.Vector {
	var total size
	for _, a := range apps {
		total = total.plus(requestsOf(&a.Template.Spec), int64(a.Replicas))
	}
	return total.vector()
}

func (s size) vector() resources.Vector {
	return resources.Vector{resources.CPU: s.millicores, resources.Memory: s.bytes, resources.NvidiaGPU: s.gpus, resources.Pods: s.pods}
}
