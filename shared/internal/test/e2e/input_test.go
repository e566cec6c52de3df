package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func (w world) wantEmptyOutbox() {
	w.T.Helper()
	before := len(w.Events())
	w.Advance(5 * time.Minute)
	if sent := w.Events()[before:]; len(sent) > 0 || strings.Contains(w.Logs(), "published later") {
		w.T.Errorf("%d events were still to be sent", len(sent))
	}
}

func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestTheLargestClaimsCanBeRecordedAndEnded(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		taints := ".taints: [" + repeated(160, "{key: k%03d"+strings.Repeat("x", 55)+", effect: NoSchedule},") + "]"
		custom := class("amiFamily: Custom", "amiSelectorTerms: [{ssmParameter: "+account.PlainImageParameter+"}]")
		w.apply(custom, pool(taints), namedPool("system", "replicas: 300", taints), request("job", "count: 300", "nodePool: default"))
		w.Advance(time.Minute)
		want(t, "the request's machines", len(w.wantFilled("job")), 300)
		want(t, "the claims", len(w.claims()), 600)
		w.apply(deletion(api.KindRequest, "job"), deletion(api.KindNodePool, "system"))
		w.Advance(time.Minute)
		w.wantMachines(0, 600)
		want(t, "the Terminated events", len(w.Events(api.NodeClaimTerminated)), 600)
	})
}

func TestAMessageThatExpandsPastATransactionSparesItsBatch(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		noise := rand.New(rand.NewPCG(1, 1)) // so that it does not compress
		var values []string
		for range 1900 {
			values = append(values, fmt.Sprintf("v%x%x%x", noise.Uint64(), noise.Uint64(), noise.Uint64()))
		}
		body := "- {kind: CapacityRequest, metadata: {name: big}, spec: &spec {nodePool: absent, requirements: [{key: a, operator: NotIn, values: [" +
			strings.Join(values, ",") + "]}]}}\n" + repeated(35, "- {kind: CapacityRequest, metadata: {name: big-%d}, spec: *spec}\n")
		w.Send(deployment.CapacityQueue, body)
		w.apply(request("small"))
		w.wantFilled("small")
		want(t, "the requests accepted", len(w.Events(api.RequestAccepted)), 37)
		w.wantRequest("big-34", api.Pending, "NodePoolNotFound")
		want(t, "the messages left", len(w.Queued(deployment.CapacityQueue))+len(w.DeadLetters()), 0)
	})
}

func TestAnAttributeCannotSpoilAnEvent(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		long := strings.Repeat("<", 200_000)
		queues := queue.New(w.Cloud.Config("user", nil), w.Deployment)
		for _, name := range []string{"firstID", "machine", "firstSent"} {
			must(queues.Send(t.Context(), deployment.InstanceQueue, queue.Message{Body: "nonsense", Attributes: map[string]string{name: long}}))
		}
		must(queues.Send(t.Context(), deployment.NodeClassQueue, queue.Message{Body: class(), Attributes: map[string]string{"firstSent": "-9000000000000000"}}))
		w.Settle()
		w.class("default")
		want(t, "the rejections", len(w.Events(api.MessageRejected)), 3)
		for _, letter := range w.DeadLetters() {
			want(t, "whether the attribute was kept", strings.Contains(fmt.Sprint(letter.Attributes), "<<<"), false)
		}
		w.wantEmptyOutbox()
	})
}

func TestAnEventThatTheBusWillNeverTakeIsSetAside(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		var change state.Change
		for i, detail := range []string{strings.Repeat("x", 300_000), "behind it"} {
			id := fmt.Sprint(time.Now().UTC().Format(store.SortableTime), "-", i)
			event := api.Event{ID: id, Time: time.Now(), Type: api.MessageRejected, Detail: fmt.Appendf(nil, `{"reason":%q}`, detail)}
			change.Puts = append(change.Puts, &state.EventBatch{ID: id, Events: []api.Event{event}}, &state.OutboxEntry{Batch: id})
		}
		want(t, "the commit's error", w.store.Commit(t.Context(), change, time.Now()), nil)
		w.Advance(10 * time.Minute)
		got := details[api.Rejection](w, api.MessageRejected)
		if len(got) != 1 || got[0].Reason != "behind it" {
			t.Errorf("%d events reached the bus", len(got))
		}
		want(t, "the times that it was set aside", strings.Count(w.Logs(), "event cannot be published"), 1)
	})
}

func TestOurMachinesSendOnlyTheirOwnSignalsOnEveryQueue(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job", "count: 2"))
		me, neighbour := w.live()[0].ID, w.live()[1].ID
		wrapped := `{"detail-type":"Fleetwright Capacity","detail":{"kind":"Delete","target":{"kind":"CapacityRequest","name":"job"}}}`
		for _, body := range []string{
			signal(neighbour, api.SignalDone), deletion(api.KindNodeClaim, neighbour), deletion(api.KindRequest, "job"), request("more"), wrapped,
		} {
			w.SendAs(me, deployment.CapacityQueue, body)
		}
		w.SendAs(me, deployment.NodeClassQueue, deletion(api.KindNodeClaim, neighbour))
		w.SendAs(me, deployment.NodeClassQueue, deletion(api.KindNodePool, "default"))
		w.Settle()
		want(t, "the number of dead letters", len(w.DeadLetters()), 7)
		w.wantMachines(2, 2)

		w.SendAs(me, deployment.CapacityQueue, signal(me, api.SignalDone))
		w.Settle()
		w.wantMachines(1, 2)
	})
}

func TestAnInstanceThatIsNotOursMayRequestAndConfigure(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		const host = "i-0fedcba9876543210"
		w.SendAs(host, deployment.NodeClassQueue, class()+"---\n"+pool())
		w.SendAs(host, deployment.CapacityQueue, request("job"))
		w.Settle()
		w.wantFilled("job")
		w.SendAs(host, deployment.CapacityQueue, deletion(api.KindRequest, "job"))
		w.Settle()
		w.wantMachines(0, 1)
		want(t, "the number of dead letters", len(w.DeadLetters()), 0)
	})
}
