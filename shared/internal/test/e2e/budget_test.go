package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// callsTo lists the actions that a function has asked of a service.
func (w world) callsTo(function, service string) (actions []string) {
	for _, c := range w.Calls(function, "") {
		if c.Service == service {
			actions = append(actions, c.Action)
		}
	}
	slices.Sort(actions)
	return actions
}

func TestAWarmLaunchKeepsToItsBudgetOfCalls(t *testing.T) {
	for name, spec := range map[string][]string{
		"in a pool without limits": nil,
		"in a limited pool":        {"limits: {cpu: 1000, nodes: 10, hourlyPrice: 100}"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(spec...), request("first"))
				w.ResetCalls()

				// Only DynamoDB moves the fake clock, so the time that passes counts round trips.
				const trip = time.Millisecond
				began, trips := time.Now(), 0
				w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					if call.Service == "dynamodb" {
						time.Sleep(trip)
					} else if call.Action == "CreateFleet" {
						trips = int(time.Since(began) / trip)
					}
					return serve(), nil
				}
				w.send(request("second"))
				w.Deliver(deployment.CapacityQueue)

				w.wantMachines(2, 2)
				want(t, "the list of EC2 calls", fmt.Sprint(w.callsTo("capacity", "ec2")), "[CreateFleet]")
				if requests := w.callsTo("capacity", "dynamodb"); trips < 1 || trips > 3 || len(requests) > 8 {
					t.Errorf("%d round trips before CreateFleet, want 1 to 3; requests %v, want at most 8", trips, requests)
				}
			})
		})
	}
}

func TestAThousandMachinesTakeTwoCallsAndNoTagging(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.ResetCalls() // a class is validated with a dry run of CreateFleet
		w.apply(request("job", "count: 1000", "tags: {job: j1}"))
		want(t, "the number of machines", len(w.wantFilled("job")), 1000)
		want(t, "the number of CreateFleet calls", w.Count("", "CreateFleet"), 2)
		want(t, "the number of CreateTags calls", w.Count("", "CreateTags"), 0)
	})
}

func TestAThousandRequestsShareTheirCalls(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		for i := range 1000 {
			w.send(request(fmt.Sprint("job-", i)))
		}
		w.Settle()
		w.wantMachines(1000, 1000)
		want(t, "the number of requests filled", len(w.Events(api.RequestFulfilled)), 1000)
		if calls := w.Count("", "CreateFleet"); calls > 120 {
			t.Errorf("%d CreateFleet calls, want at most 120", calls)
		}
	})
}

func TestASweepWithNothingDueReadsTheSameAtAnySize(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		sweep := func() (calls string, units float64) {
			w.ResetCalls()
			before := w.Cloud.DynamoDB.Usage().ReadUnits
			want(t, "the sweep's error", w.Invoke("sweep"), nil)
			return fmt.Sprint(w.callsTo("sweep", "dynamodb"), w.callsTo("sweep", "ec2")), w.Cloud.DynamoDB.Usage().ReadUnits - before
		}
		w.apply(class(), pool(), request("few", "count: 5", "lease: 8h"))
		sweep() // the first makes the ten-minute comparison
		calls, units := sweep()

		w.apply(request("many", "count: 500", "lease: 8h"))
		w.wantMachines(505, 505)
		callsAtScale, unitsAtScale := sweep()
		want(t, "the list of calls", callsAtScale, calls)
		want(t, "the number of read units", unitsAtScale, units) // one query can hold hundreds of claims
	})
}
