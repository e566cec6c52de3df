package testenv_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func TestOnlyAdvanceRunsSchedules(t *testing.T) {
	testenv.Run(t, func(w *testenv.World) {
		time.Sleep(5 * time.Minute)
		w.Settle()
		if n := w.Count("", ""); n > 0 {
			w.T.Errorf("settling an idle world made %d calls", n)
		}
		w.Advance(54 * time.Minute)
		if sweep, catalog := w.Count("sweep", ""), w.Count("catalog", ""); sweep < 55 || catalog > 0 {
			w.T.Errorf("within the hour, the sweep made %d calls and the catalog %d", sweep, catalog)
		}
		w.Advance(time.Minute)
		if w.Count("catalog", "") == 0 {
			w.T.Error("the catalog was not refreshed on the hour")
		}
	})
}

func TestACrashEndsTheInvocationAndItsBatchComesBack(t *testing.T) {
	testenv.Run(t, func(w *testenv.World) {
		w.Intercept = func(context.Context, awssim.Call, func() *http.Response) (*http.Response, error) {
			return nil, testenv.ErrCrash
		}
		w.Send(deployment.CapacityQueue, "nonsense")
		w.Settle()
		if calls, queued := w.Count("capacity", ""), len(w.Queued(deployment.CapacityQueue)); calls != 1 || queued != 1 {
			w.T.Fatalf("after the crash: %d calls and %d messages, want one of each", calls, queued)
		}
		w.Intercept = nil
		w.Advance(15 * time.Minute)
		if dead := w.DeadLetters(); len(dead) != 1 || dead[0].Reason == "" {
			w.T.Errorf("dead letters: %+v", dead)
		}
	})
}

func TestDeploymentsAreSeparate(t *testing.T) {
	testenv.Run(t, func(w *testenv.World) {
		other := w.Deploy(deployment.Deployment{Name: "other"})
		other.Send(deployment.NodeClassQueue, "nonsense")
		w.Settle()
		if len(other.DeadLetters()) != 1 || len(other.Events()) != 1 {
			w.T.Errorf("other has dead letters %v and events %v, want one of each", other.DeadLetters(), other.Events())
		}
		if len(w.DeadLetters())+len(w.Events())+w.Count("", "") > 0 {
			w.T.Error("demo was disturbed")
		}
	})
}

const classAndPool = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: demo-node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {name: default}
      requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
`

func TestSettleWaitsForMachinesToRun(t *testing.T) {
	testenv.Run(t, func(w *testenv.World) {
		w.Send(deployment.NodeClassQueue, classAndPool)
		w.Put(api.SendCapacity, `{"apiVersion": "fleetwright/v1", "kind": "CapacityRequest", "metadata": {"name": "job"}, "spec": {"count": 2}}`)
		w.Settle()
		if len(w.Events(api.RequestFulfilled)) != 1 {
			w.T.Errorf("events: %v\ndead letters: %+v", w.Events(), w.DeadLetters())
		}
	})
}
