package realcluster_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// baseline is what Karpenter made of a cluster, in dollars an hour.
type baseline struct {
	Karpenter float64 `json:"karpenter_usd_hour"`
	Halved    float64 `json:"karpenter_halved_usd_hour"`
	Bound     float64 `json:"lower_bound_usd_hour"`
}

func readData(t *testing.T, file string) []byte {
	if os.Getenv("FLEETWRIGHT_DATA") == "" {
		t.Skip("FLEETWRIGHT_DATA is not set")
	}
	data, err := os.ReadFile(filepath.Join(os.Getenv("FLEETWRIGHT_DATA"), file))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestDataClustersRunForLessThanKarpenters(t *testing.T) {
	var baselines map[string]baseline
	if err := json.Unmarshal(readData(t, "clusters/baseline.json"), &baselines); err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Sorted(maps.Keys(baselines)) {
		t.Run(name, func(t *testing.T) {
			w, b := start(t, readData(t, "catalog.json")), baselines[name]
			w.patience = 20 * time.Minute
			s := w.launch(string(readData(t, "clusters/"+name+".yaml")))
			price := s.HourlyPrice()
			t.Logf("%d pods cost $%.3f on %d machines: %+.1f%% on Karpenter, %+.1f%% on the bound",
				len(s.AppPods()), price, len(s.Machines), 100*(price/b.Karpenter-1), 100*(price/b.Bound-1))
			if price > b.Karpenter || len(s.AppPods()) >= 200 && price > 1.1*b.Bound {
				t.Errorf("Karpenter's price is $%v, and the bound $%v", b.Karpenter, b.Bound)
			}
			if b.Halved > 0 && w.halveAndEmpty().HourlyPrice() > b.Halved {
				t.Errorf("halved, it is dearer than Karpenter's fresh launch, at $%v", b.Halved)
			}
		})
	}
}
