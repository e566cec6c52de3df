package main

import (
	"maps"
	"slices"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/infra/internal/infratest"
)

func TestTheGuardStackImportsTheTeardownAndChangesNothingElse(t *testing.T) {
	synthesize := func(guard any) (awscdk.App, awscdk.Stack) {
		context := object{"name": "ci", "terminateOnDestroy": true, "binaries": standIns}
		if guard != nil {
			context["guard"] = guard
		}
		app := awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir()), Context: &context})
		ours, err := newStack(app)
		if err != nil {
			t.Fatal(err)
		}
		return app, ours
	}
	bareApp, bare := synthesize(nil)
	app, ours := synthesize("true")
	if without, with := len(*bareApp.Synth(nil).Stacks()), len(*app.Synth(nil).Stacks()); without != 1 || with != 2 {
		t.Fatalf("%d stacks by default and %d with the guard, want 1 and 2", without, with)
	}
	guarded := assertions.Template_FromStack(ours, nil)
	if diff := cmp.Diff(assertions.Template_FromStack(bare, nil).ToJSON(), guarded.ToJSON()); diff != "" {
		t.Errorf("the guard changes the deployment's stack (-without +with):\n%s", diff)
	}

	const export = "fleetwright-ci-teardown"
	function := slices.Collect(maps.Keys(*guarded.FindResources(new("AWS::Lambda::Function"), object{"Properties": object{"FunctionName": export}})))
	guarded.HasOutput(new("*"), object{"Export": object{"Name": export}, "Value": object{"Fn::GetAtt": []any{function[0], "Arn"}}})

	guard := awscdk.Stack_Of(app.Node().FindChild(new("FleetwrightGuard")))
	if got := *guard.StackName(); got != "fleetwright-ci-guard" {
		t.Errorf("the guard stack is %s", got)
	}
	if after := *guard.Dependencies(); len(after) != 1 || *after[0].StackName() != "fleetwright-ci" {
		t.Error("the guard stack does not depend on the deployment's alone")
	}
	want := []infratest.Resource{{Type: "Custom::FleetwrightTeardown", Properties: object{
		"ServiceToken": object{"Fn::ImportValue": export}, "ServiceTimeout": "900", "TerminateOnDestroy": "true",
	}}}
	if diff := cmp.Diff(want, slices.Collect(maps.Values(infratest.Resources(assertions.Template_FromStack(guard, nil))))); diff != "" {
		t.Errorf("the guard stack holds (-want +got):\n%s", diff)
	}
}
