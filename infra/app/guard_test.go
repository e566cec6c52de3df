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
	bareApp, bare := synthesize("false")
	app, ours := synthesize(nil)
	if without, with := len(*bareApp.Synth(nil).Stacks()), len(*app.Synth(nil).Stacks()); without != 1 || with != 2 {
		t.Fatalf("%d stacks without the guard and %d by default, want 1 and 2", without, with)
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

// deployed is what CloudFormation holds of the two stacks: the names that one exports, and those that the other imports.
type deployed struct{ exports, imports []string }

func deploy(t *testing.T, context object) (d deployed) {
	context["binaries"] = standIns
	app := awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir()), Context: &context})
	if _, err := newStack(app); err != nil {
		t.Fatal(err)
	}
	for _, stack := range *app.Synth(nil).Stacks() {
		type output struct {
			Value  any
			Export struct{ Name string }
		}
		for _, o := range infratest.As[struct{ Outputs map[string]output }](stack.Template()).Outputs {
			if value, ok := o.Value.(object); ok && value["Fn::ImportValue"] != nil {
				d.imports = append(d.imports, value["Fn::ImportValue"].(string))
			}
			d.exports = append(d.exports, o.Export.Name)
		}
	}
	return d
}

// refuses returns the exports in use that an update would remove.
func (d deployed) refuses(update deployed) []string {
	return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(d.imports), func(name string) bool { return slices.Contains(update.exports, name) })))
}

func TestADeployCannotDropAContextKeyButCanTurnItOff(t *testing.T) {
	on := deploy(t, object{"github": "true", "memory": 512, "nodeRoles": []any{"a"}, "dashboard": false})
	off := deploy(t, object{"github": "false", "memory": "", "nodeRoles": ""})
	bare := deploy(t, object{})
	const prefix = "fleetwright-default:deploy-needs-context-key:"
	if diff := cmp.Diff([]string{prefix + "github", prefix + "memory", prefix + "nodeRoles"}, on.refuses(bare)); diff != "" {
		t.Errorf("leaving the keys out is refused for (-want +got):\n%s", diff)
	}
	if refused := slices.Concat(on.refuses(on), on.refuses(off), off.refuses(bare), bare.refuses(on)); len(refused) > 0 {
		t.Errorf("repeating, turning off, forgetting and adding the keys is refused for %v", refused)
	}
}
