package resolve_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const day = 24 * time.Hour

// world is a simulated account and one class, which can be ready as it stands.
type world struct {
	*awssim.Cloud
	t          *testing.T
	deployment deployment.Deployment
	readOnly   bool
	class      *state.Class
	spec       *api.NodeClassSpec
	// calls lists the actions of the last resolution.
	calls []string
	// intercept, if set, handles every call.
	intercept func(call awssim.Call, serve func() *http.Response) (*http.Response, error)
}

func simulate(t *testing.T, test func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) {
		sim, err := awssim.New(awssim.Options{})
		if err != nil {
			t.Fatal(err)
		}
		discovery := map[string]string{account.DiscoveryTag: account.Cluster}
		class := &state.Class{Spec: api.NodeClassSpec{
			Role:                       account.NodeRole,
			AMISelectorTerms:           []api.AMISelectorTerm{{Alias: "al2023@latest"}},
			SubnetSelectorTerms:        []api.SubnetSelectorTerm{{Tags: discovery}},
			SecurityGroupSelectorTerms: []api.SecurityGroupSelectorTerm{{Tags: discovery}},
		}}
		class.Name, class.UID, class.Generation = "default", "uid-1", 1
		d := deployment.Deployment{Name: "demo", Region: awssim.Region, Cluster: account.Cluster}
		test(t, &world{Cloud: sim, t: t, deployment: d, class: class, spec: &class.Spec})
	})
}

func (w *world) try() error {
	w.calls = nil
	cfg := w.Config("nodeclass", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		w.calls = append(w.calls, call.Action)
		if w.intercept != nil {
			return w.intercept(call, serve)
		}
		return serve(), nil
	})
	resolver := resolve.Resolver{Cloud: cloudprovider.New(cfg, w.deployment), Deployment: w.deployment, ReadOnly: w.readOnly}
	return resolver.Class(w.t.Context(), w.class, time.Now())
}

func (w *world) resolve() {
	w.t.Helper()
	if err := w.try(); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) resolveReady() {
	w.t.Helper()
	if w.resolve(); !w.class.Ready() {
		w.t.Fatalf("not ready: %+v", w.class.Status.Conditions)
	}
}

func (w *world) want(conditionType string, status api.ConditionStatus, reason, says string) {
	w.t.Helper()
	if c := w.class.Status.Conditions.Get(conditionType); c.Status != status || c.Reason != reason || !strings.Contains(c.Message, says) {
		w.t.Errorf("got %+v, want %s, %s and %q", c, status, reason, says)
	}
}

func (w *world) images(f api.AMIFamily, terms ...api.AMISelectorTerm) {
	w.spec.AMIFamily, w.spec.AMISelectorTerms = f, terms
	w.class.Generation++
}

func (w *world) useTemplate(name string) {
	*w.spec = api.NodeClassSpec{LaunchTemplate: name, SubnetSelectorTerms: w.spec.SubnetSelectorTerms}
}

func (w *world) imageNames() (names []string) {
	for _, ami := range w.class.Status.AMIs {
		names = append(names, ami.Name)
	}
	return names
}
