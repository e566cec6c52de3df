package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

func TestABadMessageGoesToTheDeadQueueWholeAndSparesItsBatch(t *testing.T) {
	const capacity, nodeclass = deployment.CapacityQueue, deployment.NodeClassQueue
	for name, c := range map[string]struct {
		queue        deployment.Queue
		body, reason string
	}{
		"malformed":                {capacity, "kind: [", "message:"},
		"not a manifest":           {capacity, "hello", "message:"},
		"an unknown kind":          {capacity, "apiVersion: apps/v1\nkind: Deployment\n", "Deployment"},
		"an unknown field":         {capacity, request("bad", "cuont: 2"), "count"},
		"oversized":                {capacity, request("bad") + "#" + strings.Repeat("x", 300<<10), "256"},
		"too many manifests":       {capacity, strings.Repeat(request("bad")+"---\n", 101), "100"},
		"too many machines":        {capacity, request("bad", "count: 5001"), "count"},
		"a class as capacity":      {capacity, request("bad") + "---\n" + namedClass("sneaky"), "nodeclass queue"},
		"a class's Delete":         {capacity, deletion(api.KindNodeClass, "default"), "nodeclass queue"},
		"a request as a class":     {nodeclass, request("bad"), "capacity queue"},
		"a request as a signal":    {deployment.InstanceQueue, request("bad"), "capacity queue"},
		"a name that is taken":     {capacity, request("bad") + "---\n" + request("held", "count: 2"), "name is taken"},
		"one name asked for twice": {capacity, request("bad") + "---\n" + request("bad", "count: 2"), "name is taken"},
		"replicas added to a pool": {nodeclass, namedClass("sneaky") + "---\n" + pool("replicas: 2"), "replicas"},
		"another queue's requeue":  {capacity, `{"requeue":"classes","names":["default"]}`, "requeue"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(), request("held"))
				w.send(request("before"))
				w.Send(c.queue, c.body)
				w.send(request("after"))
				w.Settle()

				letters := w.DeadLetters()
				if len(letters) != 1 || letters[0].Body != c.body {
					t.Fatalf("there are %d dead letters, want the message, intact", len(letters))
				}
				wantText(t, letters[0].Reason, c.reason)
				want(t, "the event's reason", details[api.Rejection](w, api.MessageRejected)[0].Reason, letters[0].Reason)
				w.wantMachines(3, 3)
				want(t, "the number of classes", len(w.config().AllClasses()), 1)
			})
		})
	}
}

func TestManifestsCanComeOnTheBus(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class())
		w.Put(api.SendCapacity, `{"apiVersion":"fleetwright/v1","kind":"CapacityRequest","metadata":{"name":"job"},"spec":{"count":2}}`)
		w.Put(api.SendNodeClass, `{"apiVersion":"karpenter.sh/v1","kind":"NodePool","metadata":{"name":"p"},"spec":{"template":{"spec":{"nodeClassRef":{"name":"default"}}}}}`)
		w.Settle()
		want(t, "the number of machines", len(w.wantFilled("job")), 2)
	})
}

func TestAPassingErrorIsRetried(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.on("BatchGetItem", serverError)
		w.apply(request("job"))
		w.wantMachines(0, 0)
		want(t, "whether it is to come back early", w.Count("capacity", "ChangeMessageVisibility") > 0, true)
		w.Intercept = nil
		w.Advance(time.Minute)
		w.wantFilled("job")
		want(t, "the number of dead letters", len(w.DeadLetters()), 0)
	})
}

func TestAMachineMayOnlySignalItself(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job", "count: 2"))
		me, neighbour := w.live()[0].ID, w.live()[1].ID
		forged := `{"source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","detail":{"instance-id":"` + neighbour + `"}}`
		for _, body := range []string{signal(neighbour, api.SignalDone), forged, signal(me, api.SignalDone) + "---\n" + signal(neighbour, api.SignalDone)} {
			w.SendAs(me, deployment.InstanceQueue, body)
		}
		w.Settle()
		want(t, "the number of dead letters", len(w.DeadLetters()), 3)
		w.wantMachines(2, 2)

		w.SendAs(me, deployment.InstanceQueue, signal(me, api.SignalDone))
		w.Settle()
		w.wantMachines(1, 2)
	})
}

func TestTheRightToRequestDoesNotReachAStaticPool(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("replicas: 1"))
		id := w.live()[0].ID
		w.Send(deployment.CapacityQueue, signal(id, api.SignalDone))
		w.Send(deployment.CapacityQueue, deletion(api.KindNodeClaim, id))
		w.apply(request("job", "nodePool: default"))
		want(t, "the number of dead letters", len(w.DeadLetters()), 2)
		w.wantRequest("job", api.Pending, "NodePoolIsStatic")
		w.wantMachines(1, 1)

		w.apply(deletion(api.KindNodeClaim, id))
		w.wantMachines(1, 2)
	})
}
