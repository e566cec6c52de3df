package consolidation

import (
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
)

func TestALargeClusterShortlistsItsWorstMachinesAndInTimeAllOthers(t *testing.T) {
	for _, row := range []struct{ nodes, inPool, listed int }{{10, 10, 10}, {700, 700, 700}, {700, 30, 30}, {1000, 1000, 500}, {1000, 200, 100}, {5000, 5000, 100}, {4000, 125, 10}} {
		var machines []*disruption.Candidate
		waste := map[*disruption.Candidate]float64{}
		for i := range row.inPool {
			m := &disruption.Candidate{Node: &disruption.Node{Pods: 30}}
			machines, waste[m] = append(machines, m), float64(i)
		}
		worst := slices.Clone(machines)
		slices.Reverse(worst)

		seen := map[*disruption.Candidate]bool{}
		for hour := int64(0); len(seen) < row.inPool && hour < 2000; hour++ {
			list, skipped := shortlist(machines, waste, row.nodes, time.Unix(hour*3600, 0))
			if len(list) != row.listed || len(skipped) != row.inPool-row.listed || !slices.Equal(list[:row.listed/2], worst[:row.listed/2]) {
				t.Fatalf("of %d machines, %d are listed; want %d, with the most wasteful first", row.inPool, len(list), row.listed)
			}
			for _, m := range list {
				seen[m] = true
			}
		}
		if len(seen) < row.inPool {
			t.Errorf("only %d of %d machines were ever listed", len(seen), row.inPool)
		}
	}
}
