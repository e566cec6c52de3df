package state_test

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func settledWith(instances int) func(*scene) {
	return then(planned, func(s *scene) { s.Open(s.launch, instances) })
}

func record(s *scene) { s.RecordLaunch(s.launch, 30, map[string]*state.InstanceIndex{}) }

func committedCPUs(s *scene) int64 { return s.UsageOf("default").Committed()[resources.CPU] / 1000 }

func TestLaunchTransitions(t *testing.T) {
	intent := func(s *scene) { s.OpenLaunch(s.launch, "token") }
	runTransitions(t, []transition{
		{
			"Intent reserves the largest candidate, under the pool that it read", planned, intent,
			"put Launch Request Usage; check Pool",
			func(s *scene) bool {
				return committedCPUs(s) == 16 && !s.request.NeedsLaunch(s.Now) && s.launch.Call.Token == "token"
			},
		},
		{
			"and under the class too, until the pool has acknowledged it", then(func(s *scene) { s.Class("default").ResolvedGeneration++ }, planned), intent,
			"put Launch Request Usage; check Class Pool", nil,
		},
		{
			"a freeze rewrites the usage that every Intent writes, and stops later ones", accepted,
			func(s *scene) {
				s.Freeze().Until = s.Now.Add(time.Hour)
				s.CopyFreeze("default")
			},
			"put Usage; check LaunchFreeze",
			func(s *scene) bool {
				l, why := s.Plan(s.request)
				return l == nil && why.Code == "DeploymentClosing"
			},
		},
		{
			"Intent leaves the pending queue", then(unschedulable("A", "x"), planned), intent,
			"put Launch Request Usage; delete PendingEntry; check Pool", nil,
		},
		{
			"Record trades the reservation for what launched", settledWith(1), record,
			"put InstanceIndex Launch LedgerEntry NodeClaim Request Usage; emit NodeClaim Launched",
			func(s *scene) bool { return committedCPUs(s) == 2 && s.launch.IsClosed() && s.request.Missing() == 0 },
		},
		{
			"an empty result frees the reservation and the request", settledWith(0), record, "put Launch Request Usage",
			func(s *scene) bool { return committedCPUs(s) == 0 && s.request.NeedsLaunch(s.Now) },
		},
		{
			"a machine that nobody asked for is drained", settledWith(2), record,
			"put InstanceIndex InstanceIndex Launch LedgerEntry NodeClaim NodeClaim Request Usage; emit NodeClaim Launched, NodeClaim Launched, NodeClaim Draining",
			func(s *scene) bool { return s.request.Machines == 1 && s.UsageOf("default").Active == 1 },
		},
		{
			"a machine of a request that was deleted meanwhile is drained", then(settledWith(1), deleteRequest("job")), record,
			"put InstanceIndex Launch LedgerEntry NodeClaim Request Usage; emit NodeClaim Launched, NodeClaim Draining", nil,
		},
		{
			"a Signal that came before the claim is applied", settledWith(1),
			func(s *scene) {
				id := s.launch.Result.Instances[0].ID
				s.RecordLaunch(s.launch, 30, map[string]*state.InstanceIndex{id: {ID: id, Early: []state.EarlySignal{{State: api.SignalReady}}}})
			},
			"put InstanceIndex Launch LedgerEntry NodeClaim Request Usage; emit NodeClaim Launched, NodeClaim Ready, CapacityRequest Fulfilled", nil,
		},
	})
}
