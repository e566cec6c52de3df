package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/fleetwright/fleetwright/infra"
)

// guardSuffix makes a guard stack's name from that of the stack it guards.
const guardSuffix = "-guard"

// addGuard adds the stack that keeps the deployment from being deleted while machines run, and from losing a context key.
//
// The CDK forgets context between deploys, so a key that is left out would silently remove what it added. The deployment
// therefore exports a name for each key that is given, and the guard imports those of the keys that are in effect.
// CloudFormation refuses an update that removes an export in use. Giving a key its default keeps the export and ends the import.
func addGuard(app awscdk.App, f *infra.Fleetwright, name string, keys map[string]givenKey) {
	guard := awscdk.NewStack(app, new("FleetwrightGuard"), &awscdk.StackProps{
		StackName:   new(name + guardSuffix),
		Description: new("Fleetwright: keeps " + name + " while machines run. Deleting this stack runs the teardown"),
	})
	f.Guard(guard)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if keys[key].inEffect {
			awscdk.NewCfnOutput(guard, new("Needs"+key), &awscdk.CfnOutputProps{Value: awscdk.Fn_ImportValue(keyExport(name, key))})
		}
	}
}

// exportKeys is the deployment's part in addGuard. It does not depend on whether this app has the guard, since the account may.
func exportKeys(stack awscdk.Stack, name string, keys map[string]givenKey) {
	var flags []string
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		// The value is fixed, because an export in use cannot change either.
		awscdk.NewCfnOutput(stack, new("Given"+key), &awscdk.CfnOutputProps{Value: &key, ExportName: keyExport(name, key)})
		if keys[key].inEffect {
			flags = append(flags, fmt.Sprintf("-c %s=%s", key, keys[key].text))
		}
	}
	if len(flags) > 0 {
		awscdk.NewCfnOutput(stack, new("Context"), &awscdk.CfnOutputProps{
			Value: new(strings.Join(flags, " ")), Description: new("Each later deploy must give these keys again"),
		})
	}
}

// keyExport is worded for CloudFormation's refusal, which quotes it.
func keyExport(name, key string) *string { return new(name + ":deploy-needs-context-key:" + key) }
