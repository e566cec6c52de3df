package infra

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsdynamodb"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseventstargets"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambdaeventsources"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslogs"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/constructs-go/constructs/v10"
)

func (f *Fleetwright) addTable() {
	keys := f.topology.Table
	f.Table = awsdynamodb.NewTable(f.Construct, new("Table"), &awsdynamodb.TableProps{
		TableName:           &f.topology.Prefix,
		PartitionKey:        &awsdynamodb.Attribute{Name: &keys.PartitionKey, Type: awsdynamodb.AttributeType_STRING},
		SortKey:             &awsdynamodb.Attribute{Name: &keys.SortKey, Type: awsdynamodb.AttributeType_STRING},
		TimeToLiveAttribute: &keys.TTL,
		BillingMode:         awsdynamodb.BillingMode_PAY_PER_REQUEST,
		// A retained table would block the next deploy.
		RemovalPolicy:                    awscdk.RemovalPolicy_DESTROY,
		PointInTimeRecoverySpecification: &awsdynamodb.PointInTimeRecoverySpecification{PointInTimeRecoveryEnabled: new(true)},
	})
	f.Table.AddGlobalSecondaryIndex(&awsdynamodb.GlobalSecondaryIndexProps{
		IndexName:      &keys.DueIndex,
		PartitionKey:   &awsdynamodb.Attribute{Name: &keys.DueShard, Type: awsdynamodb.AttributeType_STRING},
		SortKey:        &awsdynamodb.Attribute{Name: &keys.Due, Type: awsdynamodb.AttributeType_NUMBER},
		ProjectionType: awsdynamodb.ProjectionType_KEYS_ONLY,
	})
}

func (f *Fleetwright) addQueues() {
	t := f.topology
	add := func(q Queue, props awssqs.QueueProps) {
		props.QueueName, props.RetentionPeriod = new(t.Queues[q]), duration(t.Retention)
		props.Encryption, props.EnforceSSL = awssqs.QueueEncryption_SQS_MANAGED, new(true)
		f.Queues[q] = awssqs.NewQueue(f.Construct, new(string(q)+"-queue"), &props)
	}
	add(DeadQueue, awssqs.QueueProps{})
	for _, fn := range t.Functions {
		if fn.Queue != "" {
			add(fn.Queue, awssqs.QueueProps{
				VisibilityTimeout: duration(fn.Timeout * time.Duration(t.VisibilityFactor)),
				DeadLetterQueue:   &awssqs.DeadLetterQueue{Queue: f.Queues[DeadQueue], MaxReceiveCount: &t.MaxReceiveCount},
			})
		}
	}
}

func (f *Fleetwright) addBus() {
	f.Bus = awsevents.NewEventBus(f.Construct, new("Bus"), &awsevents.EventBusProps{EventBusName: &f.topology.Prefix})
	for _, r := range f.topology.Rules {
		props := &awsevents.RuleProps{
			RuleName:     f.named(r.Name),
			EventPattern: &awsevents.EventPattern{Source: r.Pattern.Source, DetailType: r.Pattern.DetailType, Detail: r.Pattern.Detail},
			Targets:      &[]awsevents.IRuleTarget{f.Target(r.Target, nil)},
		}
		if !r.DefaultBus {
			props.EventBus = f.Bus
		}
		awsevents.NewRule(f.Construct, &r.Name, props)
	}
}

func (f *Fleetwright) addFunction(fn function) {
	t := f.topology
	scope := constructs.NewConstruct(f.Construct, &fn.Name)
	logs := awslogs.NewLogGroup(scope, new("Logs"), &awslogs.LogGroupProps{
		LogGroupName:  new("/aws/lambda/" + *f.named(fn.Name)),
		Retention:     cmp.Or(f.props.LogRetention, awslogs.RetentionDays_ONE_MONTH),
		RemovalPolicy: awscdk.RemovalPolicy_DESTROY,
	})
	role := awsiam.NewRole(scope, new("Role"), &awsiam.RoleProps{AssumedBy: awsiam.NewServicePrincipal(new("lambda.amazonaws.com"), nil)})
	logs.GrantWrite(role)
	for _, s := range f.policy(fn.Name) {
		s.grant(role)
	}

	props := &awslambda.FunctionProps{
		// SAM finds a function by this name, and both it and the variables must be literals for that.
		FunctionName: f.named(fn.Name),
		Runtime:      awslambda.Runtime_PROVIDED_AL2023(),
		Architecture: awslambda.Architecture_ARM_64(),
		Handler:      new("bootstrap"),
		Code:         awslambda.Code_FromAsset(new(filepath.Join(f.props.Binaries, fn.Name)), nil),
		MemorySize:   &fn.MemoryMB,
		Timeout:      duration(fn.Timeout),
		Role:         role,
		LogGroup:     logs,
		Environment: &map[string]*string{
			t.NameVariable:    &t.Name,
			t.ClusterVariable: &f.props.Cluster,
			// SAM overrides only variables that are declared. The SDK ignores an empty one.
			"AWS_ENDPOINT_URL": new(""),
		},
	}
	if f.props.Pods {
		(*props.Environment)[t.PodsVariable] = new("true")
	}
	if fn.Queue != "" {
		// Workers go on with long jobs by sending requeues to their own queues. Lambda would drop such a chain at its 16th link.
		props.RecursiveLoop = awslambda.RecursiveLoop_ALLOW
		props.Events = &[]awslambda.IEventSource{awslambdaeventsources.NewSqsEventSource(f.Queues[fn.Queue], &awslambdaeventsources.SqsEventSourceProps{
			BatchSize: &t.BatchSize, MaxConcurrency: &fn.Concurrency, ReportBatchItemFailures: new(true),
		})}
	}
	if fn.Every > 0 && fn.Every < time.Hour {
		// The next run comes about as soon as a retry would, and a backlog of runs is of no use.
		props.RetryAttempts, props.MaxEventAge = new(0.0), duration(fn.Every)
	}
	if fn.Name == "watcher" {
		props.RetryAttempts = new(2.0) // nothing watches until the next run, which may be minutes away
	}
	function := awslambda.NewFunction(scope, new("Function"), props)
	f.Functions[fn.Name] = function

	schedule := func(id, name string, every time.Duration, input awsevents.RuleTargetInput) {
		target := &deadLettered{f, awseventstargets.NewLambdaFunction(function, &awseventstargets.LambdaFunctionProps{Event: input})}
		awsevents.NewRule(scope, &id, &awsevents.RuleProps{
			RuleName: f.named(name), Schedule: awsevents.Schedule_Rate(duration(every)), Targets: &[]awsevents.IRuleTarget{target},
		})
	}
	if fn.Every > 0 {
		schedule("Schedule", fn.Name, fn.Every, nil)
	}
	if fn.RetryEvery > 0 {
		schedule("Retry", fn.Name+"-retry", fn.RetryEvery, awsevents.RuleTargetInput_FromObject(map[string]any{"retry": true}))
	}
}

func (f *Fleetwright) named(suffix string) *string { return new(f.topology.Prefix + "-" + suffix) }
