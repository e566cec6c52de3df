package provisioning_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func TestFreedRoomGoesToTheOldestDemand(t *testing.T) {
	// Each step is a minute after the last.
	steps := map[string]func(w *fixture.World, queue string){
		"request": func(w *fixture.World, queue string) {
			w.MarkUnschedulable(w.AddRequest("job", "nodePool: default"), waitsIn(queue), "")
		},
		"pods":    func(w *fixture.World, queue string) { w.QueuePods(map[string]time.Time{queue: w.Now}) },
		"podsGo":  func(w *fixture.World, _ string) { w.QueuePods(nil) },
		"silence": func(w *fixture.World, _ string) { w.Advance(10 * time.Minute) },
		"static":  func(w *fixture.World, queue string) { w.SetBlocked(w.Pool("static"), waitsIn(queue)) },
	}
	for _, row := range []struct{ queue, waiting, mayLaunch string }{
		{"default", "", "newcomer pods standby static"},
		{"default", "request", "request static"},
		{"default", "pods", "pods static"},
		{"default", "request pods", "request static"},
		{"default", "pods request", "pods static"},
		{"default", "pods request podsGo", "request static"},
		{"default", "pods silence", "newcomer pods standby static"},
		{"quota/all", "request", "request"},
		{"quota/all", "pods", "pods"},
		{"quota/all", "static", "static"},
		{"quota/all", "request pods static", "request"},
		{"quota/all", "pods static request", "pods"},
		{"quota/all", "static request pods", "static"},
		{"quota/all", "pods request silence", "request"},
	} {
		t.Run(row.queue+": "+row.waiting, func(t *testing.T) {
			w := fixture.New(t)
			w.AddPool("default", "limits: {nodes: 9}", "")
			w.AddPool("static", "replicas: 1", "")
			w.AddQuota("all", "limits: {nodes: 9}")
			for step := range strings.FieldsSeq(row.waiting) {
				steps[step](w, row.queue)
				w.Advance(time.Minute)
			}
			var got []string
			try := func(name, pool string, d provisioning.Demand) {
				if !provisioning.BehindOthers(w.Txn, w.Pool(pool), d) {
					got = append(got, name)
				}
			}
			if r := w.Requests["job"]; r != nil {
				w.SetHead(row.queue, []*state.PendingEntry{{Request: r.Name, Created: r.Created}})
				try("request", "default", provisioning.Demand{Owner: state.OwnedByRequest, HeadOf: row.queue, Position: r.Position()})
			}
			try("newcomer", "default", provisioning.Demand{Owner: state.OwnedByRequest, Position: state.Position{Since: w.Now}})
			try("pods", "default", provisioning.Demand{Owner: state.OwnedByPods})
			try("standby", "default", provisioning.Demand{Owner: state.OwnedByStandby})
			try("static", "static", provisioning.Demand{Owner: state.OwnedByStaticPool})
			if strings.Join(got, " ") != row.mayLaunch {
				t.Errorf("%q may launch, want %q", got, row.mayLaunch)
			}
		})
	}
}

func waitsIn(queue string) state.Reason {
	return state.Reason{Code: provisioning.LimitReached, Limits: state.Queues{queue}}
}
