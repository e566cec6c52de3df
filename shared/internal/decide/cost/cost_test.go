package cost

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

var epoch = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)

// Whatever part of the changes has been folded, and in whatever order, each day costs what its machines ran.
func TestSumIsEachMachinesTimeOnEachDay(t *testing.T) {
	const days = 10
	for seed := range uint64(100) {
		dice := rand.New(rand.NewPCG(seed, 0))
		now, first := epoch.Add(days*state.Day-time.Hour), dice.IntN(days)
		var changes []state.RateChange
		var want [days]float64
		for range 30 {
			start := epoch.Add(time.Duration(dice.Int64N(int64(now.Sub(epoch)))))
			end := start.Add(time.Duration(dice.Int64N(int64(4 * state.Day))))
			change := state.RateChange{At: start, Pool: fmt.Sprint(dice.IntN(3)), Rate: state.Rate{Machines: 1, Price: dice.Int64N(5e6)}}
			change.Request = []string{"", "a", "b"}[dice.IntN(3)]
			changes = append(changes, change)
			for day := range want {
				from := max(start.Sub(epoch), time.Duration(day)*state.Day)
				to := min(end.Sub(epoch), now.Sub(epoch), time.Duration(day+1)*state.Day)
				want[day] += float64(change.Rate.Price) / 1e6 * max(to-from, 0).Hours()
			}
			if end.Before(now) {
				change.At, change.Rate = end, state.Rate{}.Plus(change.Rate, -1)
				changes = append(changes, change)
			}
		}
		dice.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
		report := Sum(partlyFolded(changes, dice.IntN(len(changes))), state.ByRequest, epoch.Add(time.Duration(first)*state.Day+time.Hour), now)

		var total, ofItems float64
		for i, dollars := range want[first:] {
			total += dollars
			if math.Abs(report.Days[i].Dollars-dollars) > 1e-6 {
				t.Fatalf("seed %d: %s cost %f, want %f", seed, report.Days[i].Date, report.Days[i].Dollars, dollars)
			}
		}
		for _, item := range report.Items {
			ofItems += item.Dollars
		}
		if math.Abs(report.Total.Dollars-total) > 1e-6 || math.Abs(ofItems-total) > 1e-6 {
			t.Fatalf("seed %d: the total is %f and the items come to %f, want %f", seed, report.Total.Dollars, ofItems, total)
		}
	}
}

func partlyFolded(changes []state.RateChange, folded int) Records {
	totals := map[state.CostKey]*state.CostTotal{}
	for _, change := range changes[:folded] {
		for _, key := range change.Keys() {
			if totals[key] == nil {
				totals[key] = &state.CostTotal{CostKey: key}
			}
			totals[key].Add(change)
		}
	}
	return Records{Totals: slices.Collect(maps.Values(totals)), Ledger: []*state.LedgerEntry{{Changes: changes[folded:]}}}
}
