// Package condition updates conditions, and derives Ready from them as Karpenter does.
package condition

import (
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// True returns a true condition, whose reason is its type.
func True(conditionType string) api.Condition {
	return api.Condition{Type: conditionType, Status: api.True, Reason: conditionType}
}

// False returns a false condition.
func False(conditionType, reason, message string) api.Condition {
	return api.Condition{Type: conditionType, Status: api.False, Reason: reason, Message: message}
}

// Set returns a copy of cs that holds c, as observed at a generation.
// The transition time moves only with the status.
func Set(cs api.Conditions, c api.Condition, generation int64, now time.Time) api.Conditions {
	c.ObservedGeneration, c.LastTransitionTime = generation, now.UTC().Truncate(time.Second)
	i := slices.IndexFunc(cs, func(old api.Condition) bool { return old.Type == c.Type })
	if i < 0 {
		return append(slices.Clone(cs), c)
	}
	if cs[i].Status == c.Status {
		c.LastTransitionTime = cs[i].LastTransitionTime
	}
	cs = slices.Clone(cs)
	cs[i] = c
	return cs
}

// Without returns a copy of cs that has no condition of a type.
func Without(cs api.Conditions, conditionType string) api.Conditions {
	return slices.DeleteFunc(slices.Clone(cs), func(c api.Condition) bool { return c.Type == conditionType })
}

// Ready is True when all dependents are True at the generation, False when one
// is False at it, and otherwise Unknown.
func Ready(cs api.Conditions, generation int64, dependents ...string) api.Condition {
	var failed, open []string
	for _, dependent := range dependents {
		switch c := cs.Get(dependent); {
		case c.ObservedGeneration != generation || c.Status == api.Unknown:
			open = append(open, dependent+"=Unknown")
		case c.Status == api.False:
			failed = append(failed, dependent+"=False")
		}
	}
	switch {
	case len(failed) > 0:
		return False(api.Ready, "UnhealthyDependents", strings.Join(failed, ", "))
	case len(open) > 0:
		return api.Condition{Type: api.Ready, Status: api.Unknown, Reason: "ReconcilingDependents", Message: strings.Join(open, ", ")}
	}
	return True(api.Ready)
}

// IsReady reports whether Ready is True at the generation.
func IsReady(cs api.Conditions, generation int64) bool {
	c := cs.Get(api.Ready)
	return c.Status == api.True && c.ObservedGeneration == generation
}

// Cause returns the first condition that explains why Ready is not True.
func Cause(cs api.Conditions) api.Condition {
	for _, status := range []api.ConditionStatus{api.False, api.Unknown} {
		for _, c := range cs {
			if c.Status == status && c.Type != api.Ready && c.Message != "" {
				return c
			}
		}
	}
	return cs.Get(api.Ready)
}
