package faultsim

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func TestSabotageInAClusterIsCaught(t *testing.T) {
	for _, test := range []struct {
		name     string
		sabotage sabotage
		caughtBy invariant
	}{
		{"machines that are joining are forgotten", sabotage{request: forget("joining")}, launchOnce},
		{"our taint is never taken off", sabotage{cluster: keepTaint}, taintLifted},
		{"an unreachable cluster is read as an empty one", sabotage{cluster: readFailureAsEmpty}, podsKept},
		{"pods are evicted as soon as their Node is tainted", sabotage{cluster: evictOnTaint}, roomFirst},
		{"a released pod does not wait for its successor", sabotage{cluster: evictAtOnce}, keptReady},
		{"a release is not recorded", sabotage{cluster: releaseUnrecorded}, owned},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			for seed := uint64(1); seed <= withPods().seeds; seed++ {
				if v := withPods().simulate(t, seed, test.sabotage).violation; v != nil && v.invariant == test.caughtBy {
					t.Logf("seed %d: %s", seed, v.detail)
					return
				}
			}
			t.Errorf("none of %d seeds broke %q", withPods().seeds, test.caughtBy)
		})
	}
}

// patchOf returns the body of a call that patches a Node or a pod, or nil.
func patchOf(r *http.Request) []byte {
	if r.Method != http.MethodPatch {
		return nil
	}
	return must(io.ReadAll(must(r.GetBody())))
}

// keepTaint leaves the taints out of each patch that would take ours off.
func keepTaint(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if body := patchOf(r); body != nil && !bytes.Contains(body, []byte(api.TaintUnbound)) {
			var patch map[string]json.RawMessage
			if err := json.Unmarshal(body, &patch); err != nil {
				return nil, err
			}
			delete(patch, "spec")
			r = r.Clone(r.Context())
			r.Body = io.NopCloser(bytes.NewReader(must(json.Marshal(patch))))
		}
		return next.RoundTrip(r)
	})
}

// readFailureAsEmpty has an empty cluster answer each list that fails.
func readFailureAsEmpty(next http.RoundTripper) http.RoundTripper {
	empty := kubesim.Transport(kubesim.New())
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if r.URL.Query().Has("limit") && (err != nil || response.StatusCode != http.StatusOK) {
			return empty.RoundTrip(r)
		}
		return response, err
	})
}

func evictOnTaint(next http.RoundTripper) http.RoundTripper {
	client := must(kube.New(&rest.Config{Host: "https://kubesim.invalid", Transport: next}))
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && strings.Contains(string(patchOf(r)), disruptedTaint) {
			pods, _ := client.PodsOn(r.Context(), path.Base(r.URL.Path)) // after a fault there is nothing to evict
			for _, p := range pods {
				_ = client.Evict(r.Context(), p) // the checks see those that succeed
			}
		}
		return response, err
	})
}
