package manifest

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

func checkQuota(root strict.Field, q *api.Quota) {
	checkMetadata(root.Key("metadata"), api.KindQuota, &q.Metadata)
	at, spec := root.Key("spec"), &q.Spec
	if at.Key("poolSelector", "matchLabels").Kind() == strict.Map || at.Key("poolSelector", "matchExpressions").Kind() == strict.List {
		at.Key("poolSelector").Refuse("is a plain map of labels, as a Service's selector is", "write it like {team: research}")
	}
	for key, value := range sorted(spec.PoolSelector) {
		checkLabelKey(at.Key("poolSelector", key), key)
		checkLabelValue(at.Key("poolSelector", key), value)
	}
	checkLimits(at.Key("limits"), spec.Limits)
	if len(spec.Limits) == 0 && spec.MonthlySpend == nil {
		at.Warn("the quota limits nothing", "set limits or monthlySpend")
	}
}
