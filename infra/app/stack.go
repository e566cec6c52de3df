package main

import (
	"fmt"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	"github.com/fleetwright/fleetwright/infra"
)

// newStack names no account or region, so it looks nothing up and synthesizes without credentials.
func newStack(app awscdk.App) (awscdk.Stack, error) {
	s, err := readSettings(func(key string) any { return app.Node().TryGetContext(&key) })
	if err != nil {
		return nil, err
	}
	name, err := infra.ResourceName(s.Name)
	if err != nil {
		return nil, err
	}
	// The id is fixed, so that the template's file is the same for every name.
	stack := awscdk.NewStack(app, new("Fleetwright"), &awscdk.StackProps{
		StackName:   &name,
		Description: new("Fleetwright: EC2 capacity on request"),
	})
	for i, role := range s.nodeRoles {
		id := new(fmt.Sprint("NodeRole", i))
		if strings.HasPrefix(role, "arn:") {
			s.NodeRoles = append(s.NodeRoles, awsiam.Role_FromRoleArn(stack, id, &role, nil))
		} else {
			s.NodeRoles = append(s.NodeRoles, awsiam.Role_FromRoleName(stack, id, &role, nil))
		}
	}
	var q quickstart
	if s.quickstart {
		q = newQuickstart(stack)
		s.NodeRoles = append(s.NodeRoles, q.role)
	}
	f, err := infra.New(stack, "Fleetwright", s.Props)
	if err != nil {
		return nil, err
	}
	manifests := "YOUR-MANIFESTS.yaml"
	if s.quickstart {
		f.GrantSignal(q.role)
		f.KeepWhileMachinesRun(q.scope)
		manifests = "events/quickstart.yaml"
	}
	if s.GitHub {
		for _, role := range s.NodeRoles {
			f.GrantRunner(role)
		}
	}
	exportKeys(stack, name, s.keys)
	if s.guard {
		addGuard(app, f, name, s.keys)
	}

	output := func(id string, value *string) { awscdk.NewCfnOutput(stack, &id, &awscdk.CfnOutputProps{Value: value}) }
	output("NodeClassQueueUrl", f.Queues[infra.NodeClassQueue].QueueUrl())
	output("CapacityQueueUrl", f.Queues[infra.CapacityQueue].QueueUrl())
	output("InstanceQueueUrl", f.Queues[infra.InstanceQueue].QueueUrl())
	output("DeadQueueUrl", f.Queues[infra.DeadQueue].QueueUrl())
	output("EventBusName", f.Bus.EventBusName())
	if s.Pods {
		output("ClusterRoleCommand", new("fleetwright cluster-role | kubectl apply -f -"))
	}
	if s.GitHub {
		output("GitHubWebhookUrl", f.WebhookURL)
	}
	output("NextCommand", new(fmt.Sprintf("AWS_REGION=%s FLEETWRIGHT_NAME=%s fleetwright apply -f %s --wait", *stack.Region(), f.Name(), manifests)))
	return stack, nil
}
