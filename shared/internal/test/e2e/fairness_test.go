package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// slow has the calls of an action take time, or as long as their caller waits. Only those whose body holds a text are slowed.
func (w world) slow(action, holding string, d time.Duration) {
	w.Intercept = func(ctx context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		if call.Action == action && bytes.Contains(call.Body, []byte(holding)) {
			select {
			case <-time.After(d):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		return serve(), nil
	}
}

// manyShapes returns a request whose workloads each need machines of their own, and so their own call.
func manyShapes(name string, shapes int) string {
	var workloads []string
	for i := range shapes {
		workloads = append(workloads, fmt.Sprintf("{name: w%d, count: 1, resources: {cpu: 1500m, memory: %dMi}}", i, 1000+i))
	}
	return request(name, "resources:", "workloads: ["+strings.Join(workloads, ", ")+"]")
}

const twoCPUs = ".requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, " +
	"{key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['2']}]"

// The largest request that validation accepts makes 758 calls. These make as many, and are quicker to pack.
func TestManyCallsOverlapWithinEC2sRate(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		const calls = 758
		w.apply(class(), pool(twoCPUs))
		w.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.Throttle = true })
		w.slow("CreateFleet", "", 2*time.Second)
		w.ResetCalls()
		began := time.Now()
		w.send(manyShapes("one", calls/2), manyShapes("two", calls/2))
		for len(w.launched()) < calls && time.Since(began) < 10*time.Minute {
			if w.Deliver(deployment.CapacityQueue) == 0 {
				time.Sleep(100 * time.Millisecond)
			}
		}
		t.Logf("%d machines took %s and %d calls", len(w.launched()), time.Since(began), w.Count("", "CreateFleet"))
		if took := time.Since(began); took > 4*time.Minute {
			t.Errorf("it took %s on the simulated clock, want under 4 minutes", took)
		}
		if made := w.Count("", "CreateFleet"); made > calls*105/100 {
			t.Errorf("%d calls, so more than 5%% were throttled", made)
		}
	})
}

func TestASmallRequestTakesItsTurnBesideALargeOne(t *testing.T) {
	for _, shapes := range []int{6, 60} {
		t.Run(fmt.Sprint(shapes, " shapes"), func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(twoCPUs))
				w.slow("CreateFleet", "", 2*time.Second)
				w.ResetCalls()
				w.apply(manyShapes("a-large", shapes), request("b-small", "tags: {for: small}"))
				w.wantFilled("a-large")
				if i := slices.IndexFunc(w.Calls("", "CreateFleet"), func(c awssim.Call) bool { return bytes.Contains(c.Body, []byte("=small")) }); i < 0 || i > 1 {
					t.Errorf("the small request's call has index %d, want the first or second", i)
				}
			})
		})
	}
}

func TestAHungCallHoldsUpNeitherItsBatchNorItsSignalsNorItsEvents(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("done"))
		finished := w.live()[0].ID
		w.slow("CreateFleet", "=hangs", time.Hour)
		began := time.Now()
		w.send(request("a-hangs", "tags: {for: hangs}"), request("b-healthy"))
		w.Send(deployment.CapacityQueue, signal(finished, api.SignalDone))
		w.Deliver(deployment.CapacityQueue)

		machines := w.launched()
		want(t, "the number of machines ever launched", len(machines), 2)
		want(t, "how long the Signal waited", machines[0].Ended.Sub(began), 0)
		want(t, "how long the healthy request waited", machines[1].Launched.Sub(began), 0)
		if waited := w.Events(api.NodeClaimLaunched)[1].Time.Sub(began); waited > time.Second {
			t.Errorf("its event waited %s", waited)
		}
		for _, m := range w.Queued(deployment.CapacityQueue) {
			wantText(t, m.Body, "requeue") // none of the batch comes back
		}
		w.wantRequest("a-hangs", api.Pending, "Launching", "deadline exceeded")
	})
}

func TestASpotWarningDoesNotWaitForDescribeInstances(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("."+spotOnly), request("job", "count: 2"))
		warned, stopped := w.live()[0].ID, w.live()[1].ID
		w.slow("DescribeInstances", stopped, time.Hour)
		began := time.Now()
		w.Cloud.EC2.Terminate(stopped)
		w.Cloud.EC2.InterruptSpot(warned)
		w.Deliver(deployment.InstanceQueue)
		draining := w.Events(api.NodeClaimDraining)[0]
		wantText(t, string(draining.Detail), warned)
		if waited := draining.Time.Sub(began); waited > time.Second {
			t.Errorf("the warning waited %s", waited)
		}
	})
}

func TestAPackedRequestGetsItsMachinesInABusyPool(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(twoCPUs), request("first"))
		// Another worker writes the pool's usage just before every second commit.
		var mu sync.Mutex
		commits := 0
		w.on("TransactWriteItems", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			commits++
			if commits%2 == 1 {
				w.touchUsage("default")
			}
			return serve(), nil
		})
		w.apply(manyShapes("packed", 20))
		want(t, "the number of machines", len(w.wantFilled("packed")), 20)
		w.wantMachines(21, 21)
	})
}

func TestLaunchesInUnrelatedPoolsTouchNoCommonItem(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), namedPool("one"), namedPool("two"))
		touched := func(pool string) (keys []string) {
			w.ResetCalls()
			w.apply(request("in-"+pool, "nodePool: "+pool))
			for _, call := range w.Calls("", "TransactWriteItems") {
				for _, match := range sortKey.FindAllSubmatch(call.Body, -1) {
					keys = append(keys, string(match[1]))
				}
			}
			return keys
		}
		one, two := touched("one"), touched("two")
		want(t, "whether the usage is among them", slices.Contains(one, "usage#one"), true)
		want(t, "the common items", fmt.Sprint(slices.DeleteFunc(one, func(key string) bool { return !slices.Contains(two, key) })), "[]")
	})
}

var sortKey = regexp.MustCompile(`"sk":{"S":"([^"]*)"`)

func TestYoungerRequestsDoNotPassAWaitingGroup(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool("limits: {nodes: 3}"), request("a"), request("b"), request("c"))
		w.apply(request("never", "count: 4", "allOrNothing: true"))
		w.apply(request("group", "count: 3", "allOrNothing: true"))
		w.wantRequest("never", api.Pending, "LimitReached", "can never fit")
		for _, name := range []string{"a", "b", "c"} {
			w.apply(request("after-"+name), deletion(api.KindRequest, name))
			w.wantRequest("after-"+name, api.Pending, "LimitReached")
		}
		w.wantFilled("group")
		w.apply(deletion(api.KindRequest, "group"))
		for _, name := range []string{"a", "b", "c"} {
			w.wantFilled("after-" + name)
		}
	})
}

func TestOneInvocationServesOnlyTheHeadOfALongQueue(t *testing.T) {
	small, large := atTwoSizes(t, 30, func(w world, size int) float64 {
		w.apply(class(), pool("limits: {nodes: 0}"), request("first"))
		for i := range size {
			w.send(request(fmt.Sprint("job-", i)))
		}
		w.Settle()
		w.send(pool("limits: {nodes: 1000}"))
		for len(w.launched()) == 0 {
			if w.Deliver(deployment.NodeClassQueue)+w.Deliver(deployment.CapacityQueue) == 0 {
				w.T.Fatal("nothing was launched")
			}
		}
		first := len(w.launched())
		w.Settle()
		w.wantMachines(size+1, size+1)
		return float64(first)
	})
	want(t, "the number of machines that the first invocation launches for ten times the queue", large, small)
}

func TestARequestHeldBackByLaunchesInFlightGoesOnOnceTheySettle(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		const mostInFlight = 160
		w.apply(class(), pool())
		w.on("CreateFleet", serverError)
		for i := range mostInFlight {
			w.send(request(fmt.Sprint("job-", i), fmt.Sprintf("tags: {job: j%d}", i)))
		}
		for len(w.config().UsageOf("default").InFlight) < mostInFlight {
			w.Deliver(deployment.CapacityQueue)
			time.Sleep(100 * time.Millisecond)
		}
		w.apply(request("late"))
		w.wantRequest("late", api.Pending, "LaunchesInFlight")
		w.Intercept = nil
		w.Advance(5 * time.Minute)
		w.wantFilled("late")
		w.wantMachines(mostInFlight+1, mostInFlight+1)
	})
}

func TestOtherTrafficDoesNotResetARequestsBackoff(t *testing.T) {
	for _, others := range []int{6, 60} {
		t.Run(fmt.Sprint(others, " messages a minute"), func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool())
				w.on("CreateFleet", func(call awssim.Call, _ func() *http.Response) (*http.Response, error) {
					return awssim.Throttle(call), nil
				})
				w.ResetCalls()
				w.send(request("job"))
				for i := range others {
					w.send(request("job"), deletion(api.KindRequest, fmt.Sprint("other-", i)))
					for w.Deliver(deployment.CapacityQueue) > 0 {
						w.Cloud.Tick()
					}
					time.Sleep(time.Minute / time.Duration(others))
				}
				if calls := w.Count("", "CreateFleet"); calls < 3 || calls > 7 {
					t.Errorf("%d throttled calls in a minute, want 3 to 7", calls)
				}
			})
		})
	}
}

func (w world) touchUsage(pool string) {
	usage := w.config().UsageOf(pool)
	want(w.T, "the other worker's error", w.store.Commit(w.T.Context(), state.Change{Puts: []state.Record{usage}}, time.Now()), nil)
}
