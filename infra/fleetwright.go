// Package infra is the CDK construct that deploys Fleetwright.
package infra

import (
	"path/filepath"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awscloudwatch"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsdynamodb"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslogs"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/constructs-go/constructs/v10"
)

// Props may all be left zero.
type Props struct {
	// Name tells deployments in one account and region apart. The default is "default".
	Name string
	// Cluster is the EKS cluster that machines join, if any.
	Cluster string
	// Pods adds the functions that give the Cluster's pending pods their machines, and their access entries.
	// An administrator must also apply what `fleetwright cluster-role` prints.
	Pods bool
	// Subnets and SecurityGroups are ids. They put those functions, and the one that calls GitHub, in a VPC,
	// for a cluster or a GitHub that is private or restricted. The subnets must also reach AWS's APIs.
	Subnets, SecurityGroups []string
	// NodeRoles are the only roles that machines may be given.
	NodeRoles []awsiam.IRole
	// ImageParameters are the SSM parameters, besides AWS's public ones, that
	// classes may read images from: names or ARNs, in which * matches anything.
	ImageParameters []string
	// KMSKeys are the ARNs of keys that encrypt volumes or images, and whose policy leaves access to IAM.
	// Another account's key always does.
	KMSKeys []string
	// MemoryMB is the most memory that any function gets, for accounts that cap it. Zero sets no cap.
	MemoryMB int
	// GitHub adds the functions that give GitHub Actions jobs their runners. See GrantRunner.
	GitHub bool
	// TerminateOnDestroy lets the stack's deletion terminate running machines instead of refusing.
	TerminateOnDestroy bool
	// Dashboard adds a CloudWatch dashboard, which costs more than the rest of an idle deployment.
	Dashboard bool
	// LogRetention is one month by default.
	LogRetention awslogs.RetentionDays
	// Binaries is a directory that holds <function>/bootstrap for linux/arm64.
	// By default the construct builds them with Go.
	Binaries string
}

// Queue names one of a deployment's queues.
type Queue string

// The queues. Each of the first three is a privilege, and accepts only its own kinds of message.
const (
	NodeClassQueue Queue = "nodeclass"
	CapacityQueue  Queue = "capacity"
	InstanceQueue  Queue = "instance"
	DeadQueue      Queue = "dead"

	podsQueue   Queue = "pods"
	githubQueue Queue = "github"
)

// Fleetwright is one deployment.
type Fleetwright struct {
	// Construct is the root of the deployment's resources.
	Construct constructs.Construct
	Table     awsdynamodb.Table
	Bus       awsevents.EventBus
	Queues    map[Queue]awssqs.Queue
	// Functions are keyed by name: nodeclass, capacity, instance, sweep, catalog, teardown, and those of the features.
	Functions map[string]awslambda.Function
	// WebhookURL is where GitHub sends its events, if Props.GitHub is set.
	WebhookURL *string
	// Alarms have no action until you add one.
	Alarms []awscloudwatch.Alarm

	props    Props
	topology topology
	teardown awscdk.CustomResource
	senders  map[Queue]*senders
}

// New adds a deployment to a stack. It fails if a setting is invalid or the binaries cannot be had.
func New(scope constructs.Construct, id string, props Props) (*Fleetwright, error) {
	t, err := newTopology(props.Name, *awscdk.Stack_Of(scope).Region())
	if err != nil {
		return nil, err
	}
	if err := checkPods(props); err != nil {
		return nil, err
	}
	t.keep(map[feature]bool{podsFeature: props.Pods, githubFeature: props.GitHub})
	if props.MemoryMB != 0 {
		if err := t.capMemory(props.MemoryMB); err != nil {
			return nil, err
		}
	}
	if props.Binaries == "" {
		props.Binaries = filepath.Join(*awscdk.Stage_Of(scope).Outdir(), "fleetwright-functions")
		if err := build(props.Binaries, t.Functions); err != nil {
			return nil, err
		}
	}
	if props.Binaries, err = filepath.Abs(props.Binaries); err != nil {
		return nil, err
	}
	if err := checkBinaries(props.Binaries, t.Functions); err != nil {
		return nil, err
	}

	f := &Fleetwright{
		Construct: constructs.NewConstruct(scope, &id),
		Queues:    map[Queue]awssqs.Queue{},
		Functions: map[string]awslambda.Function{},
		props:     props,
		topology:  t,
		senders:   map[Queue]*senders{},
	}
	f.addTable()
	f.addQueues()
	f.addBus()
	for _, fn := range t.Functions {
		f.addFunction(fn)
	}
	if props.Pods {
		f.addPods()
	}
	if props.GitHub {
		f.addGitHub()
	}
	f.addAlarms()
	if props.Dashboard {
		f.addDashboard()
	}
	f.addLifecycle()
	return f, nil
}

// Name returns the deployment's name, which clients take as FLEETWRIGHT_NAME.
func (f *Fleetwright) Name() string { return f.topology.Name }

// ResourceName checks a deployment's name, and returns that of its table and bus. It suits a stack too.
func ResourceName(name string) (string, error) {
	t, err := newTopology(name, "")
	return t.Prefix, err
}

func duration(d time.Duration) awscdk.Duration { return awscdk.Duration_Seconds(new(d.Seconds())) }
