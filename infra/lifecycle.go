package infra

import (
	"strconv"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"
)

// serviceTimeout is Lambda's longest run. By default CloudFormation waits an hour for a function that died.
const serviceTimeout = 15 * time.Minute

// addLifecycle comes last, because the teardown must depend on every other resource
// to run while they are still there, in a deletion or a rollback. That only orders
// them: if the teardown refuses, CloudFormation goes on to delete the rest. See Guard.
func (f *Fleetwright) addLifecycle() {
	awscdk.NewCustomResource(f.Construct, new("FirstCatalog"), &awscdk.CustomResourceProps{
		ResourceType: new("Custom::FleetwrightCatalog"), ServiceToken: f.Functions["catalog"].FunctionArn(), ServiceTimeout: duration(serviceTimeout),
		// The catalog records the settings and the version, so a change of any runs it again.
		Properties: &map[string]any{
			"Cluster": f.props.Cluster, "Pods": strconv.FormatBool(f.props.Pods),
			"Code": awscdk.FileSystem_Fingerprint(new(bootstrap(f.props.Binaries, "catalog")), nil),
		},
	})
	function := f.Functions["teardown"].FunctionArn()
	if f.props.Pods {
		f.addNodeRelease(function)
	}
	others := *f.Construct.Node().Children()
	f.teardown = f.newTeardown(f.Construct, "Guard", function)
	for _, other := range others {
		f.KeepWhileMachinesRun(other)
	}
	for _, role := range f.props.NodeRoles {
		f.KeepWhileMachinesRun(role)
	}
	// Always exported: an app that is synthesized without its guard stack must not try to remove an export in use.
	awscdk.NewCfnOutput(f.Construct, new("TeardownArn"), &awscdk.CfnOutputProps{Value: function, ExportName: f.teardownExport()})
}

// addNodeRelease adds the resource whose deletion takes our finalizer off the cluster's Nodes. It goes when pods
// are turned off, and depends on the rest so that the pods function is still there to do it.
func (f *Fleetwright) addNodeRelease(function *string) {
	others := *f.Construct.Node().Children()
	release := awscdk.NewCustomResource(f.Construct, new("NodeRelease"), &awscdk.CustomResourceProps{
		ResourceType: new("Custom::FleetwrightNodeRelease"), ServiceToken: function, ServiceTimeout: duration(serviceTimeout),
		Properties: &map[string]any{"Scope": "Nodes"},
	})
	for _, other := range others {
		release.Node().AddDependency(other)
	}
}

// Guard makes another stack protect the deployment's. It imports an export of ours,
// so CloudFormation will not start to delete our stack while that one exists.
// Deleting it runs the teardown, which refuses while machines run unless
// TerminateOnDestroy is set. The stack must be in the same account and region, and
// should hold nothing else: a rollback of its creation runs the teardown too.
func (f *Fleetwright) Guard(stack awscdk.Stack) {
	f.newTeardown(stack, f.topology.Prefix, awscdk.Fn_ImportValue(f.teardownExport()))
	stack.AddStackDependency(awscdk.Stack_Of(f.Construct), new("it imports the teardown function"))
}

// KeepWhileMachinesRun makes the stack's deletion wait for the teardown before it
// deletes resources, such as the machines' network. Node roles wait already. If the
// teardown refuses, they are kept only if there is a guard stack. See Guard.
func (f *Fleetwright) KeepWhileMachinesRun(resources ...constructs.IDependable) {
	f.teardown.Node().AddDependency(resources...)
}

func (f *Fleetwright) teardownExport() *string { return f.named("teardown") }

func (f *Fleetwright) newTeardown(scope constructs.Construct, id string, function *string) awscdk.CustomResource {
	return awscdk.NewCustomResource(scope, &id, &awscdk.CustomResourceProps{
		ResourceType: new("Custom::FleetwrightTeardown"), ServiceToken: function, ServiceTimeout: duration(serviceTimeout),
		Properties: &map[string]any{"TerminateOnDestroy": strconv.FormatBool(f.props.TerminateOnDestroy)},
	})
}
