package condition

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestTransitionTimeMovesOnlyWithTheStatus(t *testing.T) {
	first := Set(nil, False("A", "One", ""), 1, start.Add(time.Millisecond))
	second := Set(first, False("A", "Two", ""), 2, start.Add(time.Hour))
	third := Set(second, True("A"), 2, start.Add(2*time.Hour))
	if c := second.Get("A"); !c.LastTransitionTime.Equal(start) || c.Reason != "Two" || c.ObservedGeneration != 2 {
		t.Errorf("with a new reason: %+v", c)
	}
	if len(third) != 1 || !third[0].LastTransitionTime.Equal(start.Add(2*time.Hour)) {
		t.Errorf("with a new status: %+v", third)
	}
	if len(Without(first, "A")) != 0 || len(Without(first, "B")) != 1 || first[0].Reason != "One" {
		t.Errorf("Without is wrong, or the original changed: %+v", first)
	}
}

func TestReady(t *testing.T) {
	a := Set(nil, True("A"), 2, start)
	failed := False("B", "NotFound", "no subnet")
	for name, tt := range map[string]struct {
		conditions     api.Conditions
		status         api.ConditionStatus
		message, cause string
	}{
		"all true":           {Set(a, True("B"), 2, start), api.True, "", "Ready"},
		"one false":          {Set(a, failed, 2, start), api.False, "B=False", "NotFound"},
		"false beats absent": {Set(nil, failed, 2, start), api.False, "B=False", "NotFound"},
		"one absent":         {a, api.Unknown, "B=Unknown", "ReconcilingDependents"},
		"true, but stale":    {Set(a, True("B"), 1, start), api.Unknown, "B=Unknown", "ReconcilingDependents"},
		"false, but stale":   {Set(a, failed, 1, start), api.Unknown, "B=Unknown", "NotFound"},
	} {
		t.Run(name, func(t *testing.T) {
			ready := Ready(tt.conditions, 2, "A", "B")
			all := Set(tt.conditions, ready, 2, start)
			if ready.Status != tt.status || ready.Message != tt.message || Cause(all).Reason != tt.cause {
				t.Errorf("got %+v, caused by %+v", ready, Cause(all))
			}
			if IsReady(all, 2) != (tt.status == api.True) || IsReady(all, 3) {
				t.Error("IsReady is wrong")
			}
		})
	}
}
