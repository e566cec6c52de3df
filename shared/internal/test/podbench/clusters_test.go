// Package podbench runs the controllers on generated clusters, and measures them against their targets.
// docs/internals/pod-performance.md has the method and the figures.
package podbench

import (
	"bytes"
	"cmp"
	"encoding/json"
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

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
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
		apps, b := load(t, name), all[name]
		run(t, func(c *cluster) {
			c.addPool("default", "on-demand", "", "")
			c.launchAll(apps)
			price := c.hourlyPrice()
			savings = append(savings, 1-price/b.Karpenter)
			t.Logf("%-10s $%.3f on %d machines: %+.1f%% on Karpenter, %+.1f%% on the bound", name, price, len(c.machines()), percent(price, b.Karpenter), percent(price, b.Bound))
			if price > b.Karpenter || price < b.Bound || podsim.Requests(apps)[resources.Pods] >= 200 && price > 1.1*b.Bound {
				t.Errorf("%s costs $%v, against a bound of $%v and Karpenter's $%v", name, price, b.Bound, b.Karpenter)
			}
		}, realCatalog(t))
		checkAllocatable(t, apps)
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
				w := newSnapshot(t, "on-demand")
				w.Add(podsim.Agents()...)
				w.Add(podsim.Services(rand.New(rand.NewPCG(seed, uint64(pods))), "app", pods, spread, zones)...)
				plan := w.Schedule()
				if len(plan.Unplaced) > 0 {
					t.Errorf("seed %d: %d of %d pods get no machine", seed, len(plan.Unplaced), pods)
				}
				gaps = append(gaps, percent(float64(plan.HourlyPrice())/1e6, w.Bound("default", podsim.Requests(w.Apps))))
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
	apps, b := load(t, "web-300"), baselines(t)["web-300"]
	run(t, func(c *cluster) {
		c.addPool("default", "on-demand", "", "")
		c.launchAll(apps)
		for _, a := range deployments(apps) {
			c.scale(a, (a.Replicas+1)/2)
			c.setBudget(a, 1)
		}
		c.settle()
		price := c.hourlyPrice()
		t.Logf("$%.3f on %d machines after %d moves and %d evictions of %d pods: %+.1f%% on Karpenter",
			price, len(c.machines()), c.count(api.MoveStarted), c.evictions.Load(), podsim.Requests(apps)[resources.Pods], percent(price, b.Halved))
		if price > b.Halved || len(c.pending()) > 0 {
			t.Errorf("it settles at $%v with %d pods pending, against Karpenter's $%v", price, len(c.pending()), b.Halved)
		}
	}, realCatalog(t))
}

func percent(of, above float64) float64 { return 100 * (of/above - 1) }

// checkAllocatable compares each machine's room with what Karpenter publishes for its type.
func checkAllocatable(t testing.TB, apps []*podsim.App) {
	w := newSnapshot(t, "on-demand")
	w.Add(apps...)
	w.LaunchPlanned()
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

// load returns a cluster's Deployments and DaemonSets.
func load(t testing.TB, name string) (apps []*podsim.App) {
	for text := range strings.SplitSeq(string(read(t, "clusters/"+name+".yaml")), "\n---\n") {
		var d appsv1.Deployment // a DaemonSet has its template in the same place
		must(t, yaml.Unmarshal([]byte(text), &d))
		if d.Kind == "DaemonSet" {
			apps = append(apps, podsim.NewDaemonSet(d.Name, d.Spec.Template.Spec))
		} else {
			apps = append(apps, podsim.NewApp(d.Name, int(*cmp.Or(d.Spec.Replicas, new(int32(1)))), d.Spec.Template.Spec))
		}
	}
	return apps
}

// catalogData returns the real catalog, with one discount for all spot. The simulator's own are random, which would make the bound a matter of luck.
func catalogData(t testing.TB) []byte {
	return bytes.Replace(read(t, "catalog.json"), []byte("{"), []byte(`{"SpotFraction": 0.4, `), 1)
}

func realCatalog(t testing.TB) testenv.Option { return testenv.WithCatalog(catalogData(t)) }

var fetched struct {
	sync.Once
	types []instancetype.Info
}

// newSnapshot returns a snapshot with the real catalog, and the pool that Karpenter's baseline was measured with.
func newSnapshot(t testing.TB, capacityType string) *podsim.World {
	data := catalogData(t)
	fetched.Do(func() {
		sim, err := awssim.New(awssim.Options{Catalog: data})
		must(t, err)
		client := cloudprovider.New(sim.Config("test", nil), deployment.Deployment{Name: "test", Region: awssim.Region})
		fetched.types, _, err = catalog.Fetch(t.Context(), client, nil, time.Now(), catalog.Everything)
		must(t, err)
	})
	w := podsim.New(t, &instancetype.Catalog{ID: "data", Types: fetched.types})
	w.AddPool("default", "", requirements(capacityType))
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
