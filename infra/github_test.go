package infra_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"

	"github.com/fleetwright/fleetwright/infra"
	"github.com/fleetwright/fleetwright/infra/internal/infratest"
)

// githubResources returns the type and name of each resource that is there for GitHub.
func githubResources(all map[string]infratest.Resource) (found []string) {
	for _, r := range all {
		for _, key := range []string{"FunctionName", "QueueName", "TableName", "Name", "TargetFunctionArn"} {
			name, _ := r.Properties[key].(string)
			ours := strings.Contains(name, "github") || strings.Contains(name, "webhook") || strings.Contains(name, "runner")
			if ours && r.Type != "AWS::Lambda::Permission" {
				found = append(found, r.Type+" "+name)
			}
		}
	}
	slices.Sort(found)
	return found
}

func TestGitHubIsOffUnlessTurnedOn(t *testing.T) {
	if got := githubResources(resources); got != nil {
		t.Errorf("with GitHub off, there are %v", got)
	}
	stack := awscdk.NewStack(awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir())}), new("GitHub"), nil)
	props := infra.Props{Name: "ci", GitHub: true, Binaries: filepath.Join(filepath.Dir(outdir), "binaries")}
	props.Subnets, props.SecurityGroups = []string{"subnet-0a"}, []string{"sg-0a"}
	if _, err := infra.New(stack, "Fleetwright", props); err != nil {
		t.Fatal(err)
	}
	all := infratest.Resources(assertions.Template_FromStack(stack, nil))
	want := []string{
		"AWS::DynamoDB::Table fleetwright-ci-runner-secrets",
		"AWS::Events::Rule fleetwright-ci-github", "AWS::Events::Rule fleetwright-ci-github-events",
		"AWS::Lambda::EventSourceMapping fleetwright-ci-github",
		"AWS::Lambda::Function fleetwright-ci-github", "AWS::Lambda::Function fleetwright-ci-webhook",
		"AWS::Lambda::Url fleetwright-ci-webhook", "AWS::SQS::Queue fleetwright-ci-github",
		"AWS::SSM::Parameter /fleetwright/ci/github/webhook-url",
	}
	got := slices.DeleteFunc(githubResources(all), func(s string) bool { return strings.Contains(s, "EventInvokeConfig") })
	if !slices.Equal(got, want) {
		t.Errorf("with GitHub on, there are\n%s", strings.Join(got, "\n"))
	}
	for name, f := range podsFunctions(all) {
		if inVPC := slices.Equal(f.Subnets, props.Subnets); inVPC != (name == "github") {
			t.Errorf("function %s has the subnets %v", name, f.Subnets)
		}
	}
	alarmed := false
	for _, r := range all {
		alarmed = alarmed || r.Type == "AWS::CloudWatch::Alarm" && r.Properties["MetricName"] == "StuckJobs"
	}
	if !alarmed {
		t.Error("no alarm watches StuckJobs")
	}
	if ids := infratest.Unguarded(all); len(ids) > 0 {
		t.Errorf("the teardown does not depend on %v", ids)
	}
}
