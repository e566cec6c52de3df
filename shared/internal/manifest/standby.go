package manifest

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const (
	// maxStandby keeps a pool's standbys to one read, and their index small: every launch rewrites it.
	maxStandby = 100
	// minStandbyAge leaves a machine time to boot before it is replaced.
	minStandbyAge = 5 * time.Minute
)

func checkStandby(pool strict.Field, spec *api.NodePoolSpec) {
	at, s := pool.Key("standby"), spec.Standby
	if s == nil {
		return
	}
	if spec.Replicas != nil {
		at.Refuse("cannot be set beside replicas: a static pool takes no requests", "remove one of them")
	}
	checkDemand(at.Key("resources"), s.Resources, 1)
	checkSpan(at.Key("maxAge"), s.MaxAge, orNever)
	if age := s.MaxAge.Value(); age > 0 && age < minStandbyAge {
		at.Key("maxAge").Warn("replaces machines about as fast as they boot", "write an hour or more, such as 24h")
	}
	if _, err := budget.ParseWindow(s.Schedule, s.Duration); err != nil {
		at.Refuse(err.Error(), `working hours look like {schedule: "0 7 * * mon-fri", duration: 12h}`)
	}
	if limit := resources.Limits(spec.Limits)[resources.Nodes]; limit < int64(s.Count) {
		pool.Key("limits", "nodes").Warn(fmt.Sprintf("keeps the pool below its %d standby machines", s.Count), "raise it, or lower standby.count")
	}
}
