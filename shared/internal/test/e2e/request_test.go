package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// late sends a manifest now, and has it arrive after a delay.
func (w world) late(q deployment.Queue, manifest string, delay time.Duration) {
	id := w.Send(q, manifest)
	for _, m := range w.Queued(q) {
		if m.ID == id {
			w.Cloud.SQS.Delay(w.Deployment.QueueName(q), m.Ref, delay)
		}
	}
}

func TestAtItsDeadlineARequestFailsAndItsPartialLaunchEnds(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("limits: {nodes: 2}"), request("job", "count: 3", "deadline: 150s"))
		w.Advance(140 * time.Second)
		w.wantMachines(2, 2)
		w.Advance(10 * time.Second)
		w.wantRequest("job", api.Failed, "DeadlineExceeded", "LimitReached")
		w.wantMachines(0, 2)
		want(t, "the number of Failed events", len(w.Events(api.RequestFailed)), 1)
	})
}

func TestALeaseWarnsIsRenewedBySendingAndThenEnds(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		job := request("job", "lease: 30m")
		w.apply(class(), pool(), job)
		w.Advance(19 * time.Minute)
		want(t, "the number of Expiring events", len(w.Events(api.RequestExpiring)), 0)
		w.Advance(time.Minute)
		want(t, "the number of Expiring events", len(w.Events(api.RequestExpiring)), 1)

		w.send(job)
		renewal := w.Queued(deployment.CapacityQueue)[0]
		w.Cloud.SQS.Duplicate(w.Deployment.QueueName(deployment.CapacityQueue), renewal, 15*time.Minute) // renews nothing
		w.Advance(29 * time.Minute)
		w.wantMachines(1, 1)
		want(t, "the number of Expiring events", len(w.Events(api.RequestExpiring)), 2)
		w.Advance(time.Minute)
		w.wantRequest("job", api.Ended, "LeaseExpired")
		w.apply(job)
		w.wantMachines(0, 1)
	})
}

func TestExpireAfterIsFixedAtLaunch(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(".expireAfter: 20m"), request("job"))
		w.apply(pool(".expireAfter: 1m"))
		w.Advance(19 * time.Minute)
		w.wantMachines(1, 1)
		w.Advance(time.Minute)
		w.wantRequest("job", api.Ended, "Completed")
		w.wantMachines(0, 1)
	})
}

func TestGenerateNameIsStableAcrossDeliveries(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		job := strings.Replace(request("job"), "name: job", "generateName: ci-", 1)
		w.send(job + "---\n" + job)
		for _, m := range w.Queued(deployment.CapacityQueue) {
			w.Cloud.SQS.Duplicate(w.Deployment.QueueName(deployment.CapacityQueue), m, time.Second)
		}
		w.Settle()
		w.wantMachines(2, 2)
		w.apply(job)
		w.wantMachines(3, 3)
		wantText(t, w.claims()[0].Metadata.Labels[api.LabelRequest], "ci-")
	})
}

func TestANameStaysTakenEvenWhenTheDeleteComesFirst(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), deletion(api.KindRequest, "job"))
		time.Sleep(state.Retention - time.Minute)
		w.apply(request("job"))
		w.wantMachines(0, 0)
		want(t, "the number of dead letters", len(w.DeadLetters()), 0)

		time.Sleep(time.Minute) // the table has not dropped the tombstone yet
		w.apply(request("job"))
		w.wantFilled("job")
	})
}

func TestChangesToAClassAreOrderedByWhenTheyWereSent(t *testing.T) {
	const q = deployment.NodeClassQueue
	edit := func(n int) string { return class(fmt.Sprintf("tags: {edit: e%d}", n)) }
	remove := deletion(api.KindNodeClass, "default")
	for name, c := range map[string]struct {
		slow, quick string
		gap         time.Duration
		want        string
	}{
		"an old edit loses to a new one":         {edit(1), edit(2), time.Millisecond, "e2"},
		"an old edit loses to a tombstone":       {edit(1), remove, time.Millisecond, "gone"},
		"an old Delete loses to a new edit":      {remove, edit(2), time.Millisecond, "e2"},
		"on a tie the later arrival wins":        {edit(1), edit(2), 0, "e1"},
		"on a tie a Delete wins, arriving first": {edit(1), remove, 0, "gone"},
		"on a tie a Delete wins, arriving last":  {remove, edit(2), 0, "gone"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.late(q, c.slow, time.Minute)
				time.Sleep(c.gap)
				w.Send(q, c.quick)
				w.Advance(time.Minute)
				got := "gone"
				if class := w.config().Class("default"); class != nil {
					got = class.Spec.Tags["edit"]
				}
				want(t, "the class", got, c.want)
			})
		})
	}
}

func TestAnEventIsOrderedAtWholeSecondsAndNeverInTheFuture(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		event := func(at time.Time, weight int) string {
			return fmt.Sprintf(`{"id":"e%[2]d","detail-type":"Fleetwright NodeClass","time":%[1]q,"detail":{"apiVersion":"karpenter.sh/v1","kind":"NodePool",`+
				`"metadata":{"name":"default"},"spec":{"weight":%[2]d,"template":{"spec":{"nodeClassRef":{"name":"default"}}}}}}`, at.Format(time.RFC3339), weight)
		}
		time.Sleep(700 * time.Millisecond)
		w.send(pool("weight: 1"))
		w.Send(deployment.NodeClassQueue, event(time.Now(), 2))
		w.Settle()
		want(t, "the weight after an event in the same second", *w.pool("default").Spec.Weight, 2)

		w.Send(deployment.NodeClassQueue, event(time.Now().AddDate(1, 0, 0), 3))
		w.Advance(2 * time.Second)
		w.apply(pool("weight: 4"))
		want(t, "the weight after an event from next year", *w.pool("default").Spec.Weight, 4)
	})
}

func TestRequestsInABatchShareACall(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.apply(request("a"), request("b", "count: 2"), request("c", "lease: 1h"), request("tagged", "tags: {job: x}"))
		want(t, "the number of calls", len(w.tokens()), 2)
		for name, count := range map[string]int{"a": 1, "b": 2, "c": 1, "tagged": 1} {
			want(t, "the machines of "+name, len(w.wantFilled(name)), count)
		}
	})
}
