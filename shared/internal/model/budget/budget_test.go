package budget_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
)

func TestAllowed(t *testing.T) {
	monday := func(hour, minute int) time.Time { return time.Date(2026, 3, 2, hour, minute, 0, 0, time.UTC) }
	freeze := []api.Budget{{Nodes: "0", Schedule: "0 9 * * mon-fri", Duration: "8h"}}
	for _, tc := range []struct {
		name    string
		budgets []api.Budget
		now     time.Time
		want    int
	}{
		{"no budget means a tenth, rounded up", nil, monday(0, 0), 3},
		{"unset nodes means a tenth", []api.Budget{{Reasons: []string{"Drifted"}}}, monday(0, 0), 3},
		{"zero stays zero", []api.Budget{{Nodes: "0"}}, monday(0, 0), 0},
		{"the smallest applies", []api.Budget{{Nodes: "50%"}, {Nodes: "4"}, {Nodes: "7"}}, monday(0, 0), 4},
		{"other reasons do not count", []api.Budget{{Nodes: "0", Reasons: []string{"Empty"}}}, monday(0, 0), 21},
		{"before a window there is no limit", freeze, monday(8, 59), 21},
		{"a window opens as it fires", freeze, monday(9, 0), 0},
		{"a window lasts its duration", freeze, monday(16, 59), 0},
		{"a window closes at its end", freeze, monday(17, 0), 21},
		{"schedules are in UTC", freeze, monday(9, 0).In(time.FixedZone("west", -8*3600)), 0},
		{"a malformed schedule allows none", []api.Budget{{Nodes: "5", Schedule: "soon", Duration: "1h"}}, monday(0, 0), 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := budget.Allowed(tc.budgets, 21, tc.now); got != tc.want {
				t.Errorf("got %d of 21, want %d", got, tc.want)
			}
		})
	}
}

func TestCheck(t *testing.T) {
	hourly := func(schedule string) api.Budget { return api.Budget{Schedule: schedule, Duration: "1h"} }
	for _, tc := range []struct {
		name   string
		budget api.Budget
		want   string
	}{
		{"a descriptor and an exported duration", api.Budget{Nodes: "100%", Schedule: "@daily", Duration: "1h30m0s"}, ""},
		{"a leap day", hourly("0 0 29 2 *"), ""},
		{"over 100%", api.Budget{Nodes: "101%"}, "nodes"},
		{"a negative count", api.Budget{Nodes: "-1"}, "nodes"},
		{"a schedule alone", api.Budget{Schedule: "@daily"}, "together"},
		{"seconds", api.Budget{Schedule: "@daily", Duration: "90s"}, "hours and minutes"},
		{"a bare time zone", hourly("TZ=UTC"), "UTC"},
		{"an interval", hourly("@every 1h"), "fixed times"},
		{"six fields", hourly("0 0 9 * * *"), "five"},
		{"a day that never comes", hourly("0 0 30 2 *"), "never"},
		{"an empty field", hourly(", * * * *"), "never"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if err := budget.Check(tc.budget); (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}
