package cloudprovider_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/aws/httpclient"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// moto returns settings for the server that FLEETWRIGHT_MOTO_URL names, and a deployment that is new to it.
func moto(t *testing.T) (aws.Config, deployment.Deployment) {
	endpoint := os.Getenv("FLEETWRIGHT_MOTO_URL")
	if endpoint == "" {
		t.Skip("FLEETWRIGHT_MOTO_URL is not set")
	}
	if !strings.HasPrefix(endpoint, "http://127.0.0.1:") {
		t.Fatal("FLEETWRIGHT_MOTO_URL must start with http://127.0.0.1:")
	}
	d := deployment.Deployment{Name: fmt.Sprint("t", time.Now().UnixNano()), Region: "us-east-1"}
	return httpclient.Wrap(aws.Config{
		Region: d.Region, BaseEndpoint: &endpoint, RetryMaxAttempts: 1,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "testing", SecretAccessKey: "testing"}, nil
		}),
	}), d
}

func TestMotoCatalogHasTypesAndAProblem(t *testing.T) {
	types, problem, err := catalog.Fetch(t.Context(), cloudprovider.New(moto(t)), nil, time.Now(), catalog.Everything)
	must(t, err)
	if len(types) < 1000 || !strings.Contains(problem, "pricing:GetProducts: HTTP 500") {
		t.Errorf("got %d types and problem %q", len(types), problem)
	}
}

func TestMotoResolvesLaunchesAndCleansUp(t *testing.T) {
	cfg, d := moto(t)
	ctx, client := t.Context(), cloudprovider.New(cfg, d)
	_, err := iam.NewFromConfig(cfg).CreateRole(ctx, &iam.CreateRoleInput{RoleName: &d.Name, AssumeRolePolicyDocument: new("{}")})
	must(t, err)
	subnets, err := client.Subnets(ctx, compute.Selector{})
	must(t, err)

	class := &state.Class{Spec: api.NodeClassSpec{
		AMIFamily: api.Custom, Role: d.Name,
		AMISelectorTerms:           []api.AMISelectorTerm{{SSMParameter: account.PlainImageParameter}},
		SubnetSelectorTerms:        []api.SubnetSelectorTerm{{ID: subnets[0].ID}},
		SecurityGroupSelectorTerms: []api.SecurityGroupSelectorTerm{{Name: "default"}},
	}}
	class.Name, class.UID, class.Generation = "class", "uid", 1
	resolver := resolve.Resolver{Cloud: client, Deployment: d}
	if must(t, resolver.Class(ctx, class, time.Now())); !class.Ready() {
		t.Fatalf("not ready: %+v", class.Status.Conditions)
	}

	image := class.Status.AMIs[0].ID
	template, err := launchtemplate.Build(
		launchtemplate.Input{Deployment: d, ClassName: class.Name, PoolName: "pool", Spec: &class.Spec, Status: &class.Status},
		launchtemplate.Variant{Image: image})
	must(t, errors.Join(err, client.CreateTemplate(ctx, template), client.CreateTemplate(ctx, template)))
	if got, err := client.LatestTemplate(ctx, template.Name); err != nil || got.Image != image || got.Version != 1 {
		t.Errorf("the template is %+v: %v", got, err)
	}
	set := tags.For(d, class.Name, "pool", tags.Set{"team": "ml"})
	set[tags.Launch] = d.Name
	result, err := client.CreateFleet(ctx, compute.Call{Token: d.Name, Count: 2, Market: compute.MarketOnDemand, Tags: set, Configs: []compute.Config{{
		Template: template.Name, Version: 1,
		Overrides: []compute.Override{{InstanceType: "m5.large", Subnet: subnets[0].ID, Zone: subnets[0].Zone, Image: image}},
	}}})
	must(t, err)
	launched, err := client.Launched(ctx, d.Name)
	if err != nil || len(result.Instances) != 2 || len(launched) != 2 {
		t.Fatalf("launched %+v and found %+v: %v", result, launched, err)
	}

	ids := []string{launched[0].ID, launched[1].ID}
	must(t, client.Retag(ctx, ids, tags.Set{"owner": "web"}, []string{"team"}))
	accepted, err := client.Terminate(ctx, append(ids, unknownID))
	if err != nil || len(accepted) != 2 {
		t.Errorf("terminated %v: %v", accepted, err)
	}
	for _, want := range []int{1, 0} {
		templates, errTemplates := client.Templates(ctx, class.Name)
		profiles, errProfiles := client.Profiles(ctx, class.UID)
		must(t, errors.Join(errTemplates, errProfiles, client.DeleteTemplate(ctx, template.Name), client.DeleteProfile(ctx, class.Status.InstanceProfile)))
		if len(templates) != want || len(profiles) != want {
			t.Errorf("listed %v and %v, want %d of each", templates, profiles, want)
		}
	}
}
