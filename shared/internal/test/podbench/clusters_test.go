// Package podbench measures the decisions about pods against their targets. docs/pod-performance.md has the method and the figures.
package podbench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// baseline is what Karpenter made of a cluster.
type baseline struct {
	Karpenter float64 `json:"karpenter_usd_hour"`
	Halved    float64 `json:"karpenter_halved_usd_hour"`
	Bound     float64 `json:"lower_bound_usd_hour"`
}

func TestDataClustersBeatKarpenterAndNearTheBound(t *testing.T) {
	all := baselines(t)
	var savings []float64
	for _, name := range slices.Sorted(maps.Keys(all)) {
		w, b := load(t, name), all[name]
		price := launchAll(t, w)
		savings = append(savings, 1-price/b.Karpenter)
		t.Logf("%-10s $%.3f on %d machines: %+.1f%% on Karpenter, %+.1f%% on the bound", name, price, len(w.Machines), percent(price, b.Karpenter), percent(price, b.Bound))
		if price > b.Karpenter || price < b.Bound || w.Requests()[resources.Pods] >= 200 && price > 1.1*b.Bound {
			t.Errorf("%s costs $%v, against a bound of $%v and Karpenter's $%v", name, price, b.Bound, b.Karpenter)
		}
		checkAllocatable(t, w)
	}
	slices.Sort(savings)
	if median := savings[len(savings)/2]; median < 0.15 {
		t.Errorf("the median saving is %.1f%%", 100*median)
	}
}

func TestDataSeededClustersNearTheBound(t *testing.T) {
	for _, pods := range []int{200, 300, 1000} {
		for _, spread := range []float64{0.3, 0.7} {
			var gaps []float64
			for seed := range uint64(10) {
				w := newWorld(t, "on-demand")
				w.AddAgents()
				w.AddServices(rand.New(rand.NewPCG(seed, uint64(pods))), pods, spread)
				gaps = append(gaps, percent(launchAll(t, w), w.Bound("default", w.Requests())))
			}
			slices.Sort(gaps)
			t.Logf("%4d pods, %.0f%% of apps spread: a median of %+.1f%% on the bound, at worst %+.1f%%", pods, 100*spread, gaps[len(gaps)/2], slices.Max(gaps))
			if slices.Max(gaps) > 10 {
				t.Errorf("%d pods: %.1f", pods, gaps)
			}
		}
	}
}

func TestDataHalvedClusterSettlesBelowKarpentersFreshLaunch(t *testing.T) {
	w, b := load(t, "web-300"), baselines(t)["web-300"]
	launchAll(t, w)
	for _, a := range w.Apps {
		a.Replicas, a.MaxUnavailable = (a.Replicas+1)/2, new(1)
	}
	w.Consolidating = true
	w.Settle()
	price := w.HourlyPrice().Dollars()
	t.Logf("$%.3f on %d machines after %d moves and %d evictions of %d pods: %+.1f%% on Karpenter, %+.1f%% on the bound",
		price, len(w.Machines), w.Moves, w.Evictions, w.Requests()[resources.Pods], percent(price, b.Halved), percent(price, w.Bound("default", w.Requests())))
	if price > b.Halved || len(w.Pending()) > 0 {
		t.Errorf("it settles at $%v with %d pods pending, against Karpenter's $%v", price, len(w.Pending()), b.Halved)
	}
}

func percent(of, above float64) float64 { return 100 * (of/above - 1) }

// launchAll runs a world from no machines until its pods have theirs, and returns the dollars an hour.
func launchAll(t testing.TB, w *podsim.World) float64 {
	w.Step()
	first := w.Launches
	w.Settle()
	if faults := w.Faults(); len(faults) > 0 || w.Launches > first {
		t.Errorf("%d machines were an afterthought; faults: %v", w.Launches-first, faults)
	}
	return w.HourlyPrice().Dollars()
}

// checkAllocatable compares each machine's room with what Karpenter publishes for its type.
func checkAllocatable(t testing.TB, w *podsim.World) {
	var published map[string]struct{ Resources map[string]resource.Quantity }
	must(t, json.Unmarshal(read(t, "instance-labels.json"), &published))
	for _, m := range w.Machines {
		has := published[m.Type()].Resources
		if m.Allocatable[resources.CPU] > new(has["cpu"]).MilliValue() || m.Allocatable[resources.Memory] > new(has["memory"]).Value() || m.Allocatable[resources.Pods] > new(has["pods"]).Value() {
			t.Errorf("%s is packed to %s, and has %v", m.Type(), m.Allocatable, has)
		}
	}
}

func baselines(t testing.TB) (all map[string]baseline) {
	must(t, json.Unmarshal(read(t, "clusters/baseline.json"), &all))
	return all
}

// load returns a world with a cluster's Deployments and DaemonSets.
func load(t testing.TB, name string) *podsim.World {
	w := newWorld(t, "on-demand")
	for text := range strings.SplitSeq(string(read(t, "clusters/"+name+".yaml")), "\n---\n") {
		var d appsv1.Deployment // a DaemonSet has its template in the same place
		must(t, yaml.Unmarshal([]byte(text), &d))
		if d.Kind == "DaemonSet" {
			w.AddDaemonSet(d.Name, d.Spec.Template.Spec)
		} else {
			w.Deploy(d.Name, int(*cmp.Or(d.Spec.Replicas, new(int32(1)))), d.Spec.Template.Spec)
		}
	}
	return w
}

var fetched struct {
	sync.Once
	types []instancetype.Info
}

// newWorld returns a world with the real catalog, and the pool that Karpenter's baseline was measured with.
func newWorld(t testing.TB, capacityTypes string) *podsim.World {
	data := read(t, "catalog.json")
	fetched.Do(func() {
		sim, err := awssim.New(awssim.Options{Catalog: data})
		must(t, err)
		client := cloudprovider.New(sim.Config("test", nil), deployment.Deployment{Name: "test", Region: awssim.Region})
		fetched.types, _, err = catalog.Fetch(t.Context(), client, nil, time.Now(), catalog.Everything)
		must(t, err)
		for _, info := range fetched.types { // the simulator's are random, which would make the bound a matter of luck
			for zone := range info.Spot {
				info.Spot[zone] = info.OnDemand * 4 / 10
			}
		}
	})
	w := podsim.New(t, &instancetype.Catalog{ID: "data", Types: fetched.types})
	w.AddPool("default", "", fmt.Sprintf(`requirements: [
		{key: kubernetes.io/arch, operator: In, values: [amd64]}, {key: karpenter.sh/capacity-type, operator: In, values: [%s]},
		{key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}, {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}]`, capacityTypes))
	return w
}

func read(t testing.TB, file string) []byte {
	dir := os.Getenv("FLEETWRIGHT_DATA")
	if dir == "" {
		t.Skip("FLEETWRIGHT_DATA is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, file))
	must(t, err)
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
