package manifest_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

func quota(fields string) string {
	return "{apiVersion: fleetwright/v1, kind: Quota, metadata: {name: research}, spec: {" + fields + "}}"
}

func TestQuotaAndStandbyRefusals(t *testing.T) {
	for _, row := range []struct{ text, want string }{
		{quota("limits: {cpus: 2}"), "did you mean cpu?"},
		{quota("monthlySpend: $20000"), "no currency sign"},
		{quota(`monthlySpend: "20,000"`), "spec.monthlySpend"},
		{quota("monthlySpend: -1"), "spec.monthlySpend"},
		{quota("monthlySpend: 1e12"), "spec.monthlySpend"},
		{quota("monthlySpend: 1, poolSelector: {matchLabels: {team: ml}}"), "{team: research}"},
		{quota("monthlySpend: 1, poolSelector: team=ml"), "must be a map"},
		{quota("monthlySpend: 1, poolSelector: {team: }"), "spec.poolSelector.team"},
		{pool("", "standby: {resources: {cpu: 2}}"), "spec.standby.count: is required"},
		{pool("", "standby: {count: 101}"), "100"},
		{pool("", "standby: {count: -1}"), "spec.standby.count"},
		{pool("", "standby: {count: 1}", "replicas: 1"), "cannot be set beside replicas"},
		{pool("", "standby: {count: 1, resources: {memory: 16}}"), "less than a mebibyte"},
		{pool("", "standby: {count: 1, maxAge: 1d}"), "24h"},
		{pool("", `standby: {count: 1, schedule: "0 7 * * 1-5"}`), "duration"},
		{pool("", "standby: {count: 1, duration: 12h}"), "schedule"},
		{pool("", `standby: {count: 1, schedule: "7am", duration: 12h}`), "working hours look like"},
	} {
		if _, err := manifest.Read("f", []byte(row.text)); err == nil || !strings.Contains(err.Error(), row.want) {
			t.Errorf("%s: got %v, want %q", row.text, err, row.want)
		}
	}
}

func TestQuotaAndStandbyWarnings(t *testing.T) {
	for _, row := range []struct{ text, want string }{
		{quota("poolSelector: {team: ml}"), "the quota limits nothing"},
		{quota("limits: {cpu: 1}, monthlySpend: "), "spending is not limited"},
		{quota("monthlySpend: 250000.50"), ""},
		{pool("", "standby: {count: 0}"), ""},
		{pool("", "standby: {count: 1, maxAge: 1m}"), "as fast as they boot"},
		{pool("", "standby: {count: 3}", "limits: {nodes: 2}"), "below its 3 standby machines"},
	} {
		doc := read(t, row.text)[0]
		if got := manifest.Problems(doc.Warnings).Error(); !strings.Contains(got, row.want) || row.want == "" && len(doc.Warnings) > 0 {
			t.Errorf("%s: got %q, want %q", row.text, got, row.want)
		}
		roundTrip(t, doc.Manifest)
	}
}
