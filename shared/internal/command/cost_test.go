package command_test

import (
	"math"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

func TestCostCountsMachinesThatStillRun(t *testing.T) {
	start(t, sandbox.Options{})
	has(t, ok(t, "cost"), "No machine has run since")
	ok(t, "apply --wait -f -", class, pool("default", "limits: {nodes: 9}"),
		request("name: tagged", "count: 2, tags: {team: ml}"), request("name: plain", ""))

	for by, names := range map[string][]string{
		"pool": {"default"}, "request": {"tagged", "plain"}, "tag:team": {"ml", "(none)"}, "tag:absent": {"(none)"},
	} {
		report := decode[struct {
			Total float64
			Items []struct {
				Name           string
				Dollars, Hours float64
			}
		}](t, "cost --since 7d --by "+by)
		if len(report.Items) != len(names) || report.Total <= 0 {
			t.Fatalf("by %s: %+v, want %v", by, report, names)
		}
		rest := report.Total
		for i, item := range report.Items {
			rest -= item.Dollars
			if item.Name != names[i] || item.Hours <= 0 {
				t.Errorf("by %s: item %d is %+v, want %s", by, i, item, names[i])
			}
		}
		if math.Abs(rest) > 1e-9 {
			t.Errorf("by %s: the items leave $%g of the total", by, rest)
		}
	}
	has(t, ok(t, "cost --by tag:team"), "TAG:team", "ml", "Total: $")
}

func TestCostRefusesWhatItCannotAnswer(t *testing.T) {
	isolate(t)
	for flags, why := range map[string]string{
		"--since 401d": "kept for 400 days", "--since -1h": "in the future", "--since 30": "such as 30d", "--since 99999999999d": "such as 30d",
		"--since " + time.Now().AddDate(0, 0, 2).Format(time.DateOnly): "in the future",
		"--by team": "tag:KEY", "--by tag:": "tag:KEY", "--by pool:x": "tag:KEY", "--by tag:fleetwright:nodepool": "--by pool",
	} {
		has(t, fails(t, "cost "+flags), why)
	}
}
