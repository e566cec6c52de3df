package consolidation

import (
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
)

func TestALargeClusterShortlistsItsWorstMachinesAndInTimeAllOthers(t *testing.T) {
	for _, row := range []struct{ nodes, listed int }{{10, 10}, {700, 700}, {1000, 500}, {5000, 100}} {
		var machines []*disruption.Candidate
		waste := map[*disruption.Candidate]float64{}
		for i := range row.nodes {
			m := &disruption.Candidate{Node: &disruption.Node{Pods: 30}}
			machines, waste[m] = append(machines, m), float64(i)
		}
		worst := slices.Clone(machines)
		slices.Reverse(worst)

		seen := map[*disruption.Candidate]bool{}
		for hour := int64(0); len(seen) < row.nodes && hour < 2000; hour++ {
			list := shortlist(machines, waste, row.nodes, time.Unix(hour*3600, 0))
			if len(list) != row.listed || !slices.Equal(list[:row.listed/2], worst[:row.listed/2]) {
				t.Fatalf("of %d machines, %d are listed; want %d, with the most wasteful first", row.nodes, len(list), row.listed)
			}
			for _, m := range list {
				seen[m] = true
			}
		}
		if len(seen) < row.nodes {
			t.Errorf("only %d of %d machines were ever listed", len(seen), row.nodes)
		}
	}
}
