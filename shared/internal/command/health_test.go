package command

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func TestStatusCountsWhatIsSlow(t *testing.T) {
	const configuration = `
{kind: EC2NodeClass, metadata: {name: c}, spec: {launchTemplate: demo-existing, subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]}}
---
{kind: NodePool, metadata: {name: p}, spec: {template: {spec: {nodeClassRef: {name: c}, readyTimeout: 1h}}}}`
	for name, c := range map[string]struct {
		spec, says string
		unanswered bool
	}{
		"a machine that stays unready": {spec: "count: 2", says: "0 of 2 machines ready, and one has been booting for 11m"},
		"a request that waits":         {spec: "nodePool: absent", says: "1 request waiting for up to 11m, the oldest for NodePoolNotFound"},
		"a launch that stays open":     {spec: "count: 1", says: "the link is down", unanswered: true},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Run(t, func(w *testenv.World) {
				r := &remote{store: store.New(w.Cloud.Config("test", nil), w.Deployment)}
				problems := func() string {
					h, err := r.health(w.T.Context())
					if err != nil {
						w.T.Fatal(err)
					}
					return strings.Join(h.Problems, "\n")
				}
				w.Send(deployment.NodeClassQueue, configuration)
				w.Settle()
				w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					if c.unanswered && call.Action == "CreateFleet" {
						return nil, errors.New("the link is down")
					}
					return serve(), nil
				}
				w.Send(deployment.CapacityQueue, "{kind: CapacityRequest, metadata: {name: job}, spec: {"+c.spec+"}}")
				w.Advance(time.Minute)
				if got := problems(); got != "" {
					w.T.Errorf("after a minute: %s", got)
				}
				w.Advance(10 * time.Minute)
				if got := problems(); !strings.Contains(got, c.says) {
					w.T.Errorf("got %q, want %q", got, c.says)
				}
			})
		})
	}
}

func TestAWaitOutlastsEveryDeadline(t *testing.T) {
	for deadline, want := range map[api.Duration]time.Duration{"1m": 10 * time.Minute, "": 62 * time.Minute, "6h": 362 * time.Minute} {
		receipts := []client.Receipt{{Manifest: &api.NodePool{}}, {Manifest: &api.CapacityRequest{Spec: api.RequestSpec{Deadline: deadline}}}}
		if got := longestWait(receipts); got != want {
			t.Errorf("with deadline %q it waits %s, want %s", deadline, got, want)
		}
	}
}
