package account_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
)

// world is a compute.World with a client and a record of its events.
type world struct {
	*account.World
	t      testing.TB
	ec2    *ec2.Client
	image  string
	events []string
}

type inProcess struct{ http.Handler }

func (h inProcess) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w.Result(), nil
}

func config(h http.Handler) aws.Config {
	return aws.Config{
		Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1"), HTTPClient: inProcess{h},
		Credentials: credentials.NewStaticCredentialsProvider("tester", "testing", ""),
		Retryer:     func() aws.Retryer { return aws.NopRetryer{} },
	}
}

func newWorld(t testing.TB, opts account.Options) *world {
	w := &world{t: t}
	opts.Emit = func(_, detailType string, _ []string, detail []byte) {
		var d struct{ State string }
		if err := json.Unmarshal(detail, &d); err != nil {
			t.Error(err)
		}
		w.events = append(w.events, strings.TrimPrefix(detailType+d.State, "EC2 Instance State-change Notification"))
	}
	w.World = must(account.New(opts))
	w.ec2 = ec2.NewFromConfig(config(w.EC2))
	w.image, _ = w.SSM.Get(account.PlainImageParameter)
	return w
}

// run gives a subtest its own world and a fake clock.
func run(t *testing.T, name string, test func(*testing.T, *world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, account.Options{})) })
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// code returns the error code of a call, or "" if it succeeded.
func code[T any](_ T, err error) string {
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		return e.ErrorCode()
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

func tagged(resource types.ResourceType, key, value string) types.TagSpecification {
	return types.TagSpecification{ResourceType: resource, Tags: []types.Tag{{Key: &key, Value: &value}}}
}

// fleet asks for n on-demand machines from the existing template, of those types in the first zone.
func (w *world) fleet(n int32, instanceTypes ...types.InstanceType) *ec2.CreateFleetInput {
	config := types.FleetLaunchTemplateConfigRequest{LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecificationRequest{
		LaunchTemplateName: new(account.ExistingTemplate), Version: new("$Latest"),
	}}
	for _, name := range instanceTypes {
		config.Overrides = append(config.Overrides, types.FleetLaunchTemplateOverridesRequest{InstanceType: name, SubnetId: &w.Subnets[0], ImageId: new(w.image)})
	}
	return &ec2.CreateFleetInput{
		Type: types.FleetTypeInstant, LaunchTemplateConfigs: []types.FleetLaunchTemplateConfigRequest{config},
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{TotalTargetCapacity: &n, DefaultTargetCapacityType: "on-demand"},
	}
}

// revise gives the existing template a new latest version.
func (w *world) revise(data types.RequestLaunchTemplateData) {
	must(w.ec2.CreateLaunchTemplateVersion(w.t.Context(), &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateName: new(account.ExistingTemplate), LaunchTemplateData: &data,
	}))
}

func (w *world) launch(in *ec2.CreateFleetInput) (ids []string) {
	for _, group := range must(w.ec2.CreateFleet(w.t.Context(), in)).Instances {
		ids = append(ids, group.InstanceIds...)
	}
	return ids
}

func (w *world) describe(in *ec2.DescribeInstancesInput) (instances []types.Instance) {
	for pages := ec2.NewDescribeInstancesPaginator(w.ec2, in); pages.HasMorePages(); {
		for _, r := range must(pages.NextPage(w.t.Context())).Reservations {
			instances = append(instances, r.Instances...)
		}
	}
	return instances
}

func BenchmarkNew(b *testing.B) {
	must(account.New(account.Options{}))
	for b.Loop() {
		must(account.New(account.Options{}))
	}
}

func BenchmarkLaunchAndFindOneAmong20000(b *testing.B) {
	w := newWorld(b, account.Options{})
	w.launch(w.fleet(10000, "c6i.large"))
	w.launch(w.fleet(10000, "c6i.large"))
	for b.Loop() {
		w.describe(&ec2.DescribeInstancesInput{Filters: filter("instance-id", w.launch(w.fleet(1, "c6i.large"))...)})
	}
}
