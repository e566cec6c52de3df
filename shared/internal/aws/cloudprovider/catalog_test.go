package cloudprovider_test

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func (w *world) fetch(previous []instancetype.Info, depth catalog.Depth) ([]instancetype.Info, string) {
	types, problem, err := catalog.Fetch(w.t.Context(), w.client, previous, time.Now(), depth)
	must(w.t, err)
	return types, problem
}

func TestFetchReadsEveryTypeZoneAndPrice(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.EC2.Configure(func(s *ec2sim.Settings) { s.EmptyPages = true })
		types, problem := w.fetch(nil, catalog.SpotPrices)
		if problem != "" || len(types) != len(w.Catalog.Types()) {
			t.Fatalf("got %d of %d types, and problem %q", len(types), len(w.Catalog.Types()), problem)
		}
		for _, want := range w.Catalog.Types() {
			i, found := slices.BinarySearchFunc(types, want.Name, func(t instancetype.Info, name string) int { return strings.Compare(t.Name, name) })
			if !found {
				t.Fatalf("%s is missing or out of order", want.Name)
			}
			if got := types[i]; got.OnDemand != want.OnDemand || got.Spot[w.Zones[2]] != want.Spot(w.Zones[2]) || !slices.Equal(got.Zones, w.Zones) {
				t.Errorf("got %+v, want prices %d and %d", got, want.OnDemand, want.Spot(w.Zones[2]))
			}
		}
	})
}

func TestFetchKeepsOldPricesWhenTheyCannotBeHad(t *testing.T) {
	for _, action := range []string{"GetProducts", "DescribeSpotPriceHistory"} {
		simulate(t, func(t *testing.T, w *world) {
			before, _ := w.fetch(nil, catalog.Everything)
			w.intercept = func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
				if call.Action == action {
					return awssim.ServerError(call), nil
				}
				return serve(), nil
			}
			after, problem := w.fetch(before, catalog.Everything)
			if !cmp.Equal(before, after) || !strings.Contains(problem, action) {
				t.Errorf("without %s: problem %q, changes %s", action, problem, cmp.Diff(before, after))
			}
		})
	}
}

func TestFetchOfSpotAloneLeavesTheRestAndItsInput(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		previous := []instancetype.Info{{Name: "m5.large", Zones: w.Zones[:1], OnDemand: 7, Spot: map[string]int64{w.Zones[0]: 1}}}
		types, _ := w.fetch(previous, catalog.SpotPrices)
		if got := types[0]; len(types) != 1 || got.OnDemand != 7 || len(got.Spot) != 1 || got.Spot[w.Zones[0]] <= 1 || previous[0].Spot[w.Zones[0]] != 1 {
			t.Errorf("got %+v from %+v", types, previous)
		}
		for _, call := range w.calls {
			if call.Action != "DescribeSpotPriceHistory" {
				t.Errorf("called %s", call.Action)
			}
		}
	})
}

func TestFetchFailsWithoutOfferings(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.EC2.Deny("DescribeInstanceTypeOfferings")
		if _, _, err := catalog.Fetch(t.Context(), w.client, nil, time.Now(), catalog.Everything); err == nil || !strings.Contains(err.Error(), "ec2:DescribeInstanceTypeOfferings") {
			t.Errorf("got %v", err)
		}
	})
}

// signatures keeps the host and signature of the first and the last request, and sends nothing.
type signatures struct{ first, last string }

func (s *signatures) Do(r *http.Request) (*http.Response, error) {
	s.last = r.URL.Host + " " + r.Header.Get("Authorization")
	if s.first == "" {
		s.first = s.last
	}
	return nil, errors.New("not sent")
}

func TestPricingIsSignedForItsOwnRegionAtTheConfiguredEndpoint(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		for region, want := range map[string]string{
			"us-west-2": "us-east-1", "eu-west-1": "eu-central-1", "ap-northeast-1": "ap-south-1", "cn-north-1": "cn-northwest-1", "us-gov-west-1": "",
			"eusc-de-east-1": "eusc-de-east-1",
		} {
			seen, cfg := &signatures{}, w.Config("test", nil)
			cfg.Region, cfg.HTTPClient = region, seen
			_, err := cloudprovider.New(cfg, deployment.Deployment{Name: "demo", Region: region}).OnDemandPrices(t.Context())
			if want == "" {
				if seen.last != "" || !errors.Is(err, errors.ErrUnsupported) {
					t.Errorf("%s: asked %q and got %v", region, seen.last, err)
				}
			} else if !strings.HasPrefix(seen.first, "awssim.invalid ") || !strings.Contains(seen.first, "/"+want+"/pricing/") {
				t.Errorf("%s: asked %q, want %s", region, seen.first, want)
			}
			commercial := slices.Contains([]string{"us-east-1", "eu-central-1", "ap-south-1"}, want)
			if strings.Contains(seen.last, "/us-east-1/pricing/") != commercial {
				t.Errorf("%s: fell back to %q", region, seen.last)
			}
		}
	})
}

func TestDataFetchedTypesEqualKarpentersTable(t *testing.T) {
	dir := os.Getenv("FLEETWRIGHT_DATA")
	if dir == "" {
		t.Skip("FLEETWRIGHT_DATA is not set")
	}
	records, errRecords := os.ReadFile(filepath.Join(dir, "catalog.json"))
	published, errPublished := os.ReadFile(filepath.Join(dir, "instance-labels.json"))
	var table map[string]struct {
		Labels    requirement.Labels
		Resources api.Resources
	}
	must(t, errors.Join(errRecords, errPublished, json.Unmarshal(published, &table)))

	infos, _ := newWorld(t, records).fetch(nil, catalog.Everything)
	spec := &api.NodeClassSpec{AMISelectorTerms: []api.AMISelectorTerm{{Alias: "al2023@latest"}}}
	var equal, bandwidth, newlyTrunked int
	for _, got := range instancetype.ForClass(&instancetype.Catalog{Types: infos}, spec, &api.NodeClassStatus{}) {
		labels, allocatable := maps.Clone(got.Labels), got.Allocatable
		wantLabels, wantAllocatable := table[got.Name].Labels, resources.Of(table[got.Name].Resources)
		if labels[requirement.NetworkBandwidth] == wantLabels[requirement.NetworkBandwidth] {
			bandwidth++
		}
		delete(labels, requirement.NetworkBandwidth)
		delete(wantLabels, requirement.NetworkBandwidth)
		// The published table is older than the figures for branch interfaces in Karpenter's code, which are ours too.
		if wantAllocatable[resources.PodENI] == 0 && allocatable[resources.PodENI] > 0 {
			newlyTrunked++
			allocatable[resources.PodENI] = 0
		}
		if maps.Equal(labels, wantLabels) && allocatable == wantAllocatable {
			equal++
		} else {
			t.Logf("%s has %v, want %v\n%s", got.Name, allocatable, wantAllocatable, cmp.Diff(wantLabels, labels))
		}
	}
	t.Logf("of %d types, %d are equal; network bandwidth is on %d", len(infos), equal, bandwidth)
	if len(infos) != 1345 || equal < 1330 {
		t.Error("want at least 1,330 of 1,345 equal")
	}
	if newlyTrunked != 56 {
		t.Errorf("%d types have pod-eni that the published table lacks, want 56", newlyTrunked)
	}
}
