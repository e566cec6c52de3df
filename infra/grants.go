package infra

import (
	"maps"
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"

	"github.com/fleetwright/fleetwright/shared/api"
)

// GrantRequest allows sending and deleting capacity requests, and signalling their machines.
func (f *Fleetwright) GrantRequest(grantee awsiam.IGrantable) awsiam.Grant {
	return f.grantSend(grantee, CapacityQueue, api.SendCapacity)
}

// GrantConfigure allows sending and deleting classes and pools. A class chooses
// a boot script and a role, so this is as strong as any of the node roles.
func (f *Fleetwright) GrantConfigure(grantee awsiam.IGrantable) awsiam.Grant {
	return f.grantSend(grantee, NodeClassQueue, api.SendNodeClass)
}

// GrantSignal allows sending Signals: by a machine about itself, by anyone else about any machine.
func (f *Fleetwright) GrantSignal(grantee awsiam.IGrantable) awsiam.Grant {
	return sendTo(f.queuesByName(InstanceQueue)).grant(grantee)
}

// GrantRead allows reading every object, classes' user data included, and the queues' depths.
func (f *Fleetwright) GrantRead(grantee awsiam.IGrantable) awsiam.Grant {
	queues := allow("sqs:GetQueueUrl", "sqs:GetQueueAttributes").on(f.queuesByName(slices.Sorted(maps.Keys(f.Queues))...)...)
	return allow("dynamodb:BatchGetItem", "dynamodb:Query").on(f.byName("dynamodb", "table/"+f.topology.Prefix)).grant(grantee).Combine(queues.grant(grantee))
}

func (f *Fleetwright) grantSend(grantee awsiam.IGrantable, q Queue, detailType api.EventType) awsiam.Grant {
	bus := allow("events:PutEvents").on(f.byName("events", "event-bus/"+f.topology.Prefix)).whereAll("StringEquals", "events:detail-type", string(detailType))
	return sendTo(f.queuesByName(q)).grant(grantee).Combine(bus.grant(grantee))
}

// byName spells out an ARN. A reference would make the grantee's stack depend on
// ours, which is a cycle if that stack holds a node role.
func (f *Fleetwright) byName(service, resource string) string {
	return arn(service, f.region(), f.account(), resource)
}

func (f *Fleetwright) queuesByName(queues ...Queue) []string {
	var arns []string
	for _, q := range queues {
		arns = append(arns, f.byName("sqs", f.topology.Queues[q]))
	}
	return arns
}

// OnEvent sends a target the deployment's events of some types, or with none given, all.
func (f *Fleetwright) OnEvent(id string, target awsevents.IRuleTarget, types ...api.EventType) awsevents.Rule {
	pattern := &awsevents.EventPattern{Source: jsii.Strings(api.EventSource)}
	var names []*string
	for _, t := range types {
		names = append(names, new(string(t)))
	}
	if names != nil {
		pattern.DetailType = &names
	}
	rule := awsevents.NewRule(f.Construct, &id, &awsevents.RuleProps{EventBus: f.Bus, EventPattern: pattern})
	rule.AddTarget(target)
	f.KeepWhileMachinesRun(rule)
	return rule
}
