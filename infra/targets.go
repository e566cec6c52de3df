package infra

import (
	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawsevents"
	"github.com/aws/jsii-runtime-go"
)

// The CDK's own targets add a statement to a queue's policy for each rule, and SQS takes 20. These list the rules in one.

// Target lets a rule send to a queue. The message, if not nil, replaces the event,
// usually with a manifest. What cannot be delivered goes to the dead-letter queue.
// The rule must be in the deployment's stack, because the queues' policies name it.
func (f *Fleetwright) Target(q Queue, message awsevents.RuleTargetInput) awsevents.IRuleTarget {
	return &deadLettered{f, &queueTarget{f, q, message}}
}

type queueTarget struct {
	f       *Fleetwright
	queue   Queue
	message awsevents.RuleTargetInput
}

// Bind implements IRuleTarget.
func (t *queueTarget) Bind(rule interfacesawsevents.IRuleRef, _ *string) *awsevents.RuleTargetConfig {
	t.f.admitRule(t.queue, rule)
	queue := t.f.Queues[t.queue]
	return &awsevents.RuleTargetConfig{Arn: queue.QueueArn(), Input: t.message, TargetResource: queue}
}

// deadLettered sends what a target does not take to the dead-letter queue.
type deadLettered struct {
	f      *Fleetwright
	target awsevents.IRuleTarget
}

// Bind implements IRuleTarget.
func (t *deadLettered) Bind(rule interfacesawsevents.IRuleRef, id *string) *awsevents.RuleTargetConfig {
	t.f.admitRule(DeadQueue, rule)
	config := t.target.Bind(rule, id)
	config.DeadLetterConfig = &awsevents.CfnRule_DeadLetterConfigProperty{Arn: t.f.Queues[DeadQueue].QueueArn()}
	return config
}

// senders is the statement of a queue's policy that lets rules send, and the ARNs of those rules.
type senders struct {
	statement awsiam.PolicyStatement
	rules     []*string
}

func (f *Fleetwright) admitRule(q Queue, rule interfacesawsevents.IRuleRef) {
	s := f.senders[q]
	if s == nil {
		s = &senders{statement: awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
			Principals: &[]awsiam.IPrincipal{awsiam.NewServicePrincipal(new("events.amazonaws.com"), nil)},
			Actions:    jsii.Strings("sqs:SendMessage"), Resources: &[]*string{f.Queues[q].QueueArn()},
		})}
		f.senders[q] = s
		f.Queues[q].AddToResourcePolicy(s.statement)
	}
	s.rules = append(s.rules, rule.RuleRef().RuleArn)
	s.statement.AddCondition(new("ArnEquals"), map[string]any{"aws:SourceArn": s.rules})
}
