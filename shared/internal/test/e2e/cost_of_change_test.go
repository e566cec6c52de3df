package e2e

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// readUnits returns what DynamoDB would bill for the reads of do.
func (w world) readUnits(do func()) float64 {
	before := w.Cloud.DynamoDB.Usage().ReadUnits
	do()
	return w.Cloud.DynamoDB.Usage().ReadUnits - before
}

// atTwoSizes measures in a world of one size, and in one of ten times that.
func atTwoSizes(t *testing.T, size int, measure func(w world, size int) float64) (small, large float64) {
	t.Helper()
	t.Parallel()
	testenv.Run(t, func(w *testenv.World) { small = measure(worldOf(w), size) })
	testenv.Run(t, func(w *testenv.World) { large = measure(worldOf(w), 10*size) })
	t.Logf("%v at size %d, and %v at %d", small, size, large, 10*size)
	return small, large
}

func classesAndPools(n int) (manifests []string) {
	for i := range n {
		name := fmt.Sprint("team-", i)
		manifests = append(manifests, namedClass(name), namedPool(name, ".nodeClassRef: {name: "+name+"}"))
	}
	return manifests
}

func TestAMachinesLifeReadsLittleAmongAnyNumberOfPools(t *testing.T) {
	small, large := atTwoSizes(t, 10, func(w world, size int) float64 {
		w.apply(classesAndPools(size)...)
		w.apply(request("warm", "nodePool: team-0"))
		defer w.wantMachines(1, 2)
		return w.readUnits(func() {
			w.apply(request("job", "nodePool: team-1"))
			w.apply(deletion(api.KindRequest, "job"))
		})
	})
	if small > 60 || large > 60 {
		t.Error("want at most 60 read units at either size")
	}
}

func TestResolvingClassesReadsInProportionToTheirNumber(t *testing.T) {
	small, large := atTwoSizes(t, 10, func(w world, size int) float64 {
		w.apply(classesAndPools(size)...)
		time.Sleep(5 * time.Minute)
		w.ResetCalls()
		units := w.readUnits(func() {
			want(w.T, "the sweep's error", w.Invoke("sweep"), nil)
			w.Settle()
		})
		want(w.T, "the number of classes resolved", w.Count("nodeclass", "DescribeSubnets"), size)
		return units
	})
	if large > 11*small {
		t.Error("want at most 11 times the read units")
	}
}

func TestAMachineThatEndsReadsNoneOfAnotherPoolsWaiters(t *testing.T) {
	small, large := atTwoSizes(t, 10, func(w world, size int) float64 {
		w.apply(class(), namedPool("full", "limits: {nodes: 1}"), namedPool("other", "limits: {nodes: 1}"))
		for i := range size {
			w.send(request(fmt.Sprint("stuck-", i), "nodePool: full"))
		}
		w.apply(request("first", "nodePool: other"))
		w.apply(request("second", "nodePool: other"))
		w.ResetCalls()
		units := w.readUnits(func() { w.apply(deletion(api.KindRequest, "first")) })
		w.wantFilled("second")
		for _, call := range w.Calls("", "") {
			if bytes.Contains(call.Body, []byte("stuck-")) {
				w.T.Errorf("%s names another pool's waiter", call.Action)
			}
		}
		return units
	})
	want(t, "the number of read units among ten times the waiters", large, small)
}

func TestReplacingOneStaticMachineReadsTheSameInAnyPool(t *testing.T) {
	small, large := atTwoSizes(t, 30, func(w world, size int) float64 {
		w.apply(class(), pool(fmt.Sprint("replicas: ", size)))
		defer w.wantMachines(size, size+1)
		lost := w.live()[0].ID
		return w.readUnits(func() { w.apply(deletion(api.KindNodeClaim, lost)) })
	})
	want(t, "the number of read units in ten times the pool", large, small)
}

func TestShrinkingAStaticPoolByOneReadsTheSameInAnyPool(t *testing.T) {
	small, large := atTwoSizes(t, 30, func(w world, size int) float64 {
		w.apply(class(), pool(fmt.Sprint("replicas: ", size)))
		defer w.wantMachines(size-1, size)
		return w.readUnits(func() { w.apply(pool(fmt.Sprint("replicas: ", size-1))) })
	})
	want(t, "the number of read units in ten times the pool", large, small)
}

func TestWaitingForARequestReadsNothingOfOthers(t *testing.T) {
	small, large := atTwoSizes(t, 10, func(w world, size int) float64 {
		w.apply(class(), pool())
		c := client.New(w.Cloud.Config("user", nil), "demo")
		receipts := must(c.Send(w.T.Context(), &api.CapacityRequest{Metadata: api.ObjectMeta{Name: "mine"}, Spec: api.RequestSpec{Count: 1}}))
		for i := range size {
			w.send(request(fmt.Sprint("other-", i)))
		}
		w.Settle()
		return w.readUnits(func() { want(w.T, "the wait's error", c.Wait(w.T.Context(), receipts, nil), nil) })
	})
	want(t, "the number of read units among ten times the requests", large, small)
}

func TestRenewingALeaseReadsNoClaim(t *testing.T) {
	small, large := atTwoSizes(t, 50, func(w world, size int) float64 {
		job := request("job", fmt.Sprint("count: ", size), "lease: 1h")
		w.apply(class(), pool(), job)
		time.Sleep(time.Minute)
		w.Settle()
		units := w.readUnits(func() { w.apply(job) })
		renewed := details[api.CapacityRequest](w, api.RequestRenewed)
		want(w.T, "the number of machines in the event", len(renewed[0].Status.Nodes), size)
		return units
	})
	if large > small+3 { // the event lists every instance id
		t.Error("want at most 3 more read units")
	}
}
