package e2e

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// replay repeats, byte for byte, every write that the workers of an older release made to DynamoDB, EC2 and IAM.
func (w world) replay(format string) {
	file := must(os.Open("testdata/" + format + "-calls.jsonl.gz"))
	defer file.Close()
	for calls := json.NewDecoder(must(gzip.NewReader(file))); calls.More(); {
		var call struct {
			Millis                        int64
			Caller, Service, Action, Body string
		}
		want(w.T, "the error", calls.Decode(&call), nil)
		time.Sleep(time.Until(testenv.Epoch.Add(time.Duration(call.Millis) * time.Millisecond)))
		w.Cloud.Tick()
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(call.Body))
		r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+call.Caller+"/20261201/us-east-1/"+call.Service+"/aws4_request")
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if call.Service == "dynamodb" {
			r.Header.Set("Content-Type", "application/x-amz-json-1.0")
			r.Header.Set("X-Amz-Target", "DynamoDB_20120810."+call.Action)
		}
		answer := httptest.NewRecorder()
		w.Cloud.ServeHTTP(answer, r)
		if answer.Code != http.StatusOK {
			w.T.Fatalf("%s: %s", call.Action, must(io.ReadAll(answer.Body)))
		}
	}
}

// The workers of commit 572d9d8 leave a static pool of two, a packed request, and in a pool limited to four machines: "held"
// with two and a lease, "open" whose worker died just after CreateFleet, and "first" and "second" waiting for two each.
func TestATableOfFormat1GoesOnWhereItWas(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.replay("format1")
		w.wantMachines(7, 8)

		w.Advance(15 * time.Minute)
		w.wantMachines(7, 8)
		want(t, "the number of Drifted events", len(w.Events(api.NodeClaimDrifted)), 0)
		want(t, "the machines of the open launch", len(w.wantFilled("open")), 2)
		w.wantRequest("first", api.Pending, "LimitReached")

		w.apply(request("held", "nodePool: default", "count: 2", "lease: 8h"), request("gone", "nodePool: default"))
		want(t, "the machines in the renewal's event", len(details[api.CapacityRequest](w, api.RequestRenewed)[0].Status.Nodes), 2)
		w.wantMachines(7, 8)

		w.apply(request("newcomer", "nodePool: default"), deletion(api.KindRequest, "held"))
		w.wantFilled("first")
		w.wantRequest("second", api.Pending, "LimitReached")
		w.wantRequest("newcomer", api.Pending, "LimitReached")

		w.apply(namedPool("static", "replicas: 1", "disruption: {onDrift: Replace}", ".readyTimeout: 5m", ".terminationGracePeriod: 1m"))
		w.Advance(2 * time.Minute)
		want(t, "the static pool's machines", w.pool("static").Status.Nodes, 1)

		for _, name := range []string{"second", "newcomer", "first", "open", "work"} {
			w.apply(deletion(api.KindRequest, name))
		}
		w.apply(deletion(api.KindNodePool, "static"), deletion(api.KindNodeClass, "default"))
		w.Advance(2 * time.Minute)
		w.wantMachines(0, 10)
		want(t, "the templates and profiles left", len(w.templates())+len(w.profiles()), 0)
	}, testenv.WithEmptyTable())
}

// The workers of commit 7aea363 leave, just after an edit of the class: a move for the pods of "web" and a static pool's
// roll, each with its replacement booting; a standby that has been replaced; and the machine of request "job".
func TestATableOfFormat2GoesOnWhereItWas(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot = time.Minute })
		w.replay("format2")
		w.Cluster.Step()
		held := w.wantFilled("job")
		w.kubectl(app("web", 2, "500m"))
		w.during(20*time.Minute, func() {
			if ready := w.pool("static").Status.ReadyNodes; ready < 2 {
				t.Fatalf("the static pool has %d machines ready", ready)
			}
		})
		want(t, "the number of ready pods", w.readyPods("web"), 2)
		want(t, "the drifted machines, of which only the request's may stay", strings.Join(w.drifted(), " "), held[0])
		want(t, "the number of machines", len(w.live()), 5)
		static := slices.DeleteFunc(w.launched(), func(m ec2sim.Instance) bool { return m.Tags[tags.NodePool] != "static" })
		want(t, "the static pool's launches, with the replacement that was booting put to use", len(static), 4)
		want(t, "the number of stored moves", len(must(w.store.Moves(t.Context()))), 0)
	}, testenv.WithEmptyTable(), testenv.WithPods())
}
