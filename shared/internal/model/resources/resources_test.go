package resources

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

func TestParse(t *testing.T) {
	for _, tt := range []struct {
		name Name
		text api.Quantity
		want int64
	}{
		{CPU, "500m", 500}, {CPU, "1k", 1_000_000}, {CPU, ".5", 500}, {CPU, "1n", 1}, {CPU, "1e-99", 1},
		{Memory, "1.5Gi", 3 << 29}, {Memory, "1G", 1e9}, {Memory, "12e3", 12000}, {Memory, "1Ei", 1 << 60},
		{HourlyPrice, "0.0416", 41600}, {Nodes, "0", 0},
	} {
		if got, err := tt.name.Parse(tt.text); got != tt.want || err != nil {
			t.Errorf("%s %s: got %d, %v; want %d", tt.name, tt.text, got, err, tt.want)
		}
	}
	for _, text := range []api.Quantity{"", "-1", "16GB", "1 Gi", "Gi", "1\n", "1e-999999999", "1e99", "9Pi", "9999999999999999999Ei"} {
		if got, err := CPU.Parse(text); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestVectorsSurviveQuantitiesAndJSON(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var v, stored Vector
		for n := range v {
			v[n] = random.Int64N(1000) << random.IntN(38)
		}
		data, err := json.Marshal(v)
		if err == nil {
			err = json.Unmarshal(data, &stored)
		}
		if got := Of(v.Quantities()); got != v || stored != v || err != nil {
			t.Fatalf("seed %d: %v became %v and %v, %v", seed, v, got, stored, err)
		}
	}
}

func TestArithmetic(t *testing.T) {
	a, b := Vector{CPU: 1500, Memory: 1 << 30}, Vector{CPU: 2000, Pods: 3}
	for want, got := range map[string]Vector{
		"cpu 3500m, memory 1Gi, pods 3":  a.Plus(b),
		"cpu -500m, memory 1Gi, pods -3": a.Minus(b),
		"cpu 3, memory 2Gi":              a.Times(2),
		"cpu 2, memory 1Gi, pods 3":      a.Max(b),
	} {
		if got.String() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestHolds(t *testing.T) {
	each := Vector{CPU: 2000, Nodes: 1}
	for name, tt := range map[string]struct {
		room     Vector
		count    int
		scarcest Name
	}{
		"the scarcest decides":           {Limits(api.Resources{"cpu": "9", "nodes": "3"}), 3, Nodes},
		"a limit of zero is a limit":     {Limits(api.Resources{"nodes": "0"}), 0, Nodes},
		"no limits":                      {Limits(nil), math.MaxInt32, CPU},
		"overdrawn":                      {Vector{CPU: -5000, Nodes: 9}, 0, CPU},
		"overdrawn in what is not asked": {Vector{CPU: 5000, Nodes: 9, NvidiaGPU: -1}, 2, CPU},
	} {
		if count, scarcest := tt.room.Holds(each); count != tt.count || scarcest != tt.scarcest {
			t.Errorf("%s: got %d, %s", name, count, scarcest)
		}
	}
}
