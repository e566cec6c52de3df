package binpacktest_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack/binpacktest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// baseline is a request, with what Karpenter made of it.
type baseline struct {
	name      string
	problem   binpack.Problem
	Karpenter float64 `json:"karpenter_usd_hour"`
	Bound     float64 `json:"lower_bound_usd_hour"`
}

func TestDataPlansBeatKarpenterAndNearTheBound(t *testing.T) {
	for _, b := range baselines(t) {
		sum, err := binpacktest.Check(b.problem, binpack.Solve(b.problem))
		price := float64(sum.Price) / 1e6
		t.Logf("%-20s %+.2f%% on the bound, %+.1f%% on Karpenter, %+v", b.name, 100*(price/b.Bound-1), 100*(price/b.Karpenter-1), sum)
		if err != nil || sum.Unplaced > 0 || price > b.Karpenter || price > 1.03*b.Bound || price < b.Bound {
			t.Errorf("%s: $%v with %d left out, against a bound of $%v and Karpenter's $%v: %v", b.name, price, sum.Unplaced, b.Bound, b.Karpenter, err)
		}
	}
}

func BenchmarkData(b *testing.B) {
	for _, base := range baselines(b) {
		b.Run(base.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				binpack.Solve(base.problem)
			}
		})
	}
}

func baselines(t testing.TB) []baseline {
	types := realTypes(t)
	var byName map[string]baseline
	must(t, json.Unmarshal(read(t, "packing/baseline.json"), &byName))
	var all []baseline
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		documents, err := manifest.Read(name, read(t, "packing/"+name+".yaml"))
		must(t, err)
		spec := documents[0].Manifest.(*api.CapacityRequest).Spec
		b := byName[name]
		b.name, b.problem = name, binpack.Problem{Bins: bins(types, spec.Requirements), Headroom: binpacktest.Room()}
		for _, w := range spec.Workloads {
			size := resources.Of(w.Resources)
			size[resources.Pods] = 1
			b.problem.Items = append(b.problem.Items, binpack.Item{Size: size, Count: w.Count})
		}
		all = append(all, b)
	}
	if len(all) == 0 {
		t.Fatal("baseline.json names no problem")
	}
	return all
}

func realTypes(t testing.TB) []instancetype.Type {
	sim, err := awssim.New(awssim.Options{Catalog: read(t, "catalog.json")})
	must(t, err)
	client := cloudprovider.New(sim.Config("test", nil), deployment.Deployment{Name: "test", Region: awssim.Region})
	infos, _, err := catalog.Fetch(t.Context(), client, nil, time.Now(), catalog.Everything)
	must(t, err)
	spec := &api.NodeClassSpec{AMISelectorTerms: []api.AMISelectorTerm{{Alias: "al2023@latest"}}}
	return instancetype.ForClass(&instancetype.Catalog{Types: infos}, spec, &api.NodeClassStatus{})
}

// bins returns the types that meet the requirements, on demand. Like the planner and the baselines, it takes no slice of a GPU for a whole one.
func bins(types []instancetype.Type, requirements []api.Requirement) []binpack.Bin {
	set := slices.DeleteFunc(requirement.Join(requirements), func(r api.Requirement) bool { return !slices.Contains(requirement.TypeKeys, r.Key) })
	var all []binpack.Bin
	for _, t := range types {
		if t.OnDemand > 0 && t.Unsuited == "" && !t.FractionalGPU() && set.Matches(t.Labels) {
			uses := t.Capacity
			uses[resources.Nodes], uses[resources.HourlyPrice] = 1, t.OnDemand
			all = append(all, binpack.Bin{Holds: t.Allocatable, Price: t.OnDemand, Uses: uses})
		}
	}
	return all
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
