package state_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// launchIn opens a launch, and describes its transaction. It returns "" if there is no room.
func launchIn(w *fixture.World, pool string, count int) string {
	id := fmt.Sprint("job-", len(w.Requests))
	l, _ := w.Plan(w.AddRequest(id, fmt.Sprintf("nodePool: %s, count: %d", pool, count)))
	if l == nil {
		return ""
	}
	w.OpenLaunch(l, id)
	return w.Commit()
}

func TestOnlyALaunchPastItsPoolsAllowanceWritesTheQuota(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("a", "", "")
	w.AddPool("b", "", "")
	w.AddQuota("all", "limits: {nodes: 100}")
	for _, step := range []struct {
		name, pool string
		count      int
		writes     string
	}{
		{"the first takes an allowance", "a", 1, "put Launch Quota Request Usage;"},
		{"the next stays within it", "a", 10, "put Launch Request Usage;"},
		{"another pool takes its own", "b", 1, "put Launch Quota Request Usage;"},
		{"one that needs the other's takes it back", "b", 88, "put Launch Quota Request Usage Usage;"},
	} {
		if got := launchIn(w, step.pool, step.count); !strings.HasPrefix(got, step.writes) {
			t.Errorf("%s: %s, want %s", step.name, got, step.writes)
		}
	}
}

func TestALaunchAfterAnEditTakesBackVoidAllowances(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("a", "", "")
	w.AddPool("b", "", "")
	w.AddQuota("all", "limits: {nodes: 100}")
	launchIn(w, "a", 1)
	w.ApplyQuota(w.Parse(api.KindQuota, "all", "limits: {nodes: 101}").Manifest.(*api.Quota), w.Options())
	w.Commit()
	if got := launchIn(w, "b", 100); !strings.Contains(got, "Usage Usage") {
		t.Errorf("%s, so a worker that read the quota before the edit could still launch in pool a", got)
	}
}

// A transaction's items turn visible one at a time, so the directory can list what still reads as absent.
func TestAQuotaAndAPoolThatAreMadeTogetherCannotMissEachOther(t *testing.T) {
	w := fixture.New(t)
	hiddenPool := w.AddPool("a", "", "")
	hiddenPool.UID = ""
	w.ApplyQuota(w.Parse(api.KindQuota, "all", "limits: {nodes: 100}").Manifest.(*api.Quota), w.Options())
	hiddenQuota := w.Quota("all")
	w.EnforceQuota(hiddenQuota, 1)
	if !slices.Contains(w.Flush().Checks, state.Record(hiddenPool)) {
		t.Error("the quota would be enforced without the pool")
	}

	hiddenQuota.UID = ""
	pool := w.Parse(api.KindNodePool, "b", "template: {spec: {nodeClassRef: {name: default}}}")
	if err := w.Apply(pool, w.Options(), specdiff.Current()); err != nil || !slices.Contains(w.Flush().Checks, state.Record(hiddenQuota)) {
		t.Errorf("the pool would be stored outside the quota: %v", err)
	}
}

func TestAllowancesNeverPassAQuotaAndStrandNoRoom(t *testing.T) {
	const limit = 150
	for seed := range uint64(20) {
		random, w := rand.New(rand.NewPCG(seed, 0)), fixture.New(t)
		pools := 1 + random.IntN(40)
		for i := range pools {
			w.AddPool(fmt.Sprint("p", i), "", "")
		}
		q := w.AddQuota("all", fmt.Sprintf("limits: {nodes: %d}", limit))
		var used int64
		for launchIn(w, fmt.Sprint("p", random.IntN(pools)), 1+random.IntN(8)) != "" {
			var held int64
			used = 0
			for _, u := range w.UsagesUnder(q) {
				used += u.Committed()[resources.Nodes]
				held += u.Committed().Max(u.Allowances[q.Name].Ceiling)[resources.Nodes]
			}
			if held > limit {
				t.Fatalf("seed %d: the pools could come to %d machines without writing the quota", seed, held)
			}
		}
		if used != limit {
			t.Errorf("seed %d: launches stopped at %d machines of %d", seed, used, limit)
		}
	}
}

func TestSpendIsAnnouncedOnceAtEachThreshold(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("a", "", "")
	q, december := w.AddQuota("all", "monthlySpend: 100"), state.StartOfMonth(w.Now)
	for _, step := range []struct {
		name          string
		months        int
		dollars       api.Price
		want          string
		holdsLaunches bool
	}{
		{"under 80%", 0, 79, "put Quota", false},
		{"at 80%", 0, 80, "put Quota; emit Quota NearlySpent", false},
		{"an older reading that comes late", 0, 70, "nothing", false},
		{"at 100%", 0, 100, "put Quota; emit Quota Spent", true},
		{"past it", 0, 120, "put Quota", true},
		{"a new month", 1, 1, "put Quota", false},
		{"the last month's reading that comes late", 0, 130, "nothing", false},
		{"both at once", 1, 100, "put Quota; emit Quota NearlySpent, Quota Spent", true},
	} {
		w.RecordSpend(q, december.AddDate(0, step.months, 0), map[string]api.Price{"a": step.dollars * 1e6, "outside": 1000e6})
		if got := w.Commit(); got != step.want || q.IsSpent() != step.holdsLaunches {
			t.Errorf("%s: %s, and spent is %v", step.name, got, q.IsSpent())
		}
	}
}
