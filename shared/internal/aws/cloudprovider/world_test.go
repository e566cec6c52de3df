package cloudprovider_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
)

var (
	demo  = deployment.Deployment{Name: "demo", Region: awssim.Region, Cluster: account.Cluster}
	other = deployment.Deployment{Name: "other", Region: awssim.Region}
)

// world is a simulated account, and a client for deployment demo.
type world struct {
	*awssim.Cloud
	t      *testing.T
	client *cloudprovider.Client
	image  string
	calls  []awssim.Call
	// intercept, if set, handles every call.
	intercept func(call awssim.Call, serve func() *http.Response) (*http.Response, error)
}

func newWorld(t *testing.T, catalog []byte) *world {
	sim, err := awssim.New(awssim.Options{Catalog: catalog})
	must(t, err)
	w := &world{Cloud: sim, t: t}
	w.image, _ = sim.SSM.Get(account.PlainImageParameter)
	w.client = w.clientOf(demo)
	return w
}

func simulate(t *testing.T, test func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, nil)) })
}

func (w *world) clientOf(d deployment.Deployment) *cloudprovider.Client {
	return cloudprovider.New(w.Config(d.Name, func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		w.calls = append(w.calls, call)
		if w.intercept != nil {
			return w.intercept(call, serve)
		}
		return serve(), nil
	}), d)
}

func (w *world) template(d deployment.Deployment, class, name string) launchtemplate.Template {
	template := launchtemplate.Template{
		Name: name, Tags: tags.For(d, class, "pool"), Image: w.image, InstanceProfile: account.NodeRole,
		Interfaces: []launchtemplate.Interface{{SecurityGroups: []string{w.SecurityGroup}}},
	}
	must(w.t, w.clientOf(d).CreateTemplate(w.t.Context(), template))
	return template
}

func (w *world) call(d deployment.Deployment, token string, count int) compute.Call {
	set := tags.For(d, "class", "pool", tags.Set{"team": "ml"})
	set[tags.Launch] = token
	return compute.Call{Token: token, Count: count, Market: compute.MarketOnDemand, Tags: set, Configs: []compute.Config{{
		Template: w.template(d, "class", "of-"+d.Name).Name, Version: 1,
		Overrides: []compute.Override{{InstanceType: "m5.large", Subnet: w.Subnets[1], Zone: w.Zones[1], Image: w.image}},
	}}}
}

func (w *world) launch(d deployment.Deployment, token string, count int) (ids []string) {
	result, err := w.clientOf(d).CreateFleet(w.t.Context(), w.call(d, token, count))
	must(w.t, err)
	for _, machine := range result.Instances {
		ids = append(ids, machine.ID)
	}
	if len(ids) != count {
		w.t.Fatalf("launched %d of %d: %v", len(ids), count, result.Failures)
	}
	return ids
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
