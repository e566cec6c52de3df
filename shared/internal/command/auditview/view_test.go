package auditview

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
)

func TestLaterIsSaidOnlyIfItMatters(t *testing.T) {
	for later, want := range map[api.Price]string{7_950_000: "", 7_000_000: "Moves that must wait, as for a Node to age, would save another $730 a month within three days."} {
		v := View{Report: &audit.Report{CurrentHourlyPrice: 10 * api.Dollar, HourlyPrice: 8 * api.Dollar, LaterHourlyPrice: later}}
		if got := v.Later(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestVerdict(t *testing.T) {
	for _, tc := range []struct {
		after   api.Price
		unknown []audit.Unknown
		want    string
	}{
		{after: 6_000_600, want: "Fleetwright would save $2,921 a month (40%), with 1,200 evictions on the way."}, // $7,301 less $4,380, as they are shown
		{after: 6_000_600, unknown: make([]audit.Unknown, 1), want: "Fleetwright might save $2,921 a month (40%), but not all could be read."},
		{after: 9_700_000, want: "There is little to save as the cluster is set up today: $220 a month (3%)."},
		{after: 10_000_800, want: "There is nothing to save as the cluster is set up today."},
		{after: 11_000_800, want: "There is nothing to save: replacing unhealthy or drifted Nodes would add $730 a month."},
	} {
		v := View{Report: &audit.Report{CurrentHourlyPrice: 10_000_800, HourlyPrice: tc.after, Evictions: 1200, Unknown: tc.unknown, CurrentNodes: make([]audit.Node, 1)}}
		if got := v.Verdict(); got != tc.want {
			t.Errorf("got  %s\nwant %s", got, tc.want)
		}
	}
}
