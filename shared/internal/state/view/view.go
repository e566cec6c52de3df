// Package view shows stored records as users read them: in events, the Go client and the command line.
package view

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func metadata(i *state.Identity, v state.Versioned) api.ObjectMeta {
	return api.ObjectMeta{
		Name: i.Name, Labels: i.Labels, Annotations: i.Annotations, UID: i.UID, Generation: i.Generation,
		ResourceVersion: strconv.FormatInt(v.Version, 10), CreationTimestamp: seconds(i.Created), DeletionTimestamp: seconds(i.Deleted),
	}
}

func seconds(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func annotate(meta *api.ObjectMeta, key, versionKey string, h state.Hash) {
	annotations := map[string]string{}
	maps.Copy(annotations, meta.Annotations)
	annotations[key], annotations[versionKey] = h.Value, strconv.Itoa(h.Version)
	meta.Annotations = annotations
}

// withWarnings shows a class's or pool's warnings on its ValidationSucceeded condition.
func withWarnings(o *state.ObjectMeta, cs api.Conditions) api.Conditions {
	cs = slices.Clone(cs)
	for i, c := range cs {
		if c.Type == api.ValidationSucceeded && c.Status == api.True && len(o.Warnings) > 0 {
			cs[i].Message = "warning: " + strings.Join(o.Warnings, "; ")
		}
	}
	return cs
}

func trueCondition(conditionType, reason, message string, since time.Time) api.Condition {
	return api.Condition{Type: conditionType, Status: api.True, Reason: reason, Message: message, LastTransitionTime: seconds(since)}
}
