package deployment

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Queue is one of a deployment's queues.
type Queue string

// The queues. Each but the last feeds the function of its name.
const (
	NodeClassQueue Queue = "nodeclass"
	CapacityQueue  Queue = "capacity"
	InstanceQueue  Queue = "instance"
	PodsQueue      Queue = "pods"
	GitHubQueue    Queue = "github"
	DeadQueue      Queue = "dead"
)

// Settings of every work queue.
const (
	BatchSize = 10
	// MaxReceiveCount lets a message outlast about an hour of failures.
	MaxReceiveCount = 12
	// VisibilityFactor times the function's timeout is the visibility timeout, as Lambda advises.
	VisibilityFactor = 6
	Retention        = 14 * 24 * time.Hour
)

// WatchPeriod is how often the watcher is started. Each invocation holds its watch until the next has begun.
const WatchPeriod = 5 * time.Minute

// WatchLength is how long an invocation of the watcher lasts. What it has over WatchPeriod covers the start of the next.
const WatchLength = WatchPeriod + 10*time.Second

// Function is one Lambda function.
type Function struct {
	Name     string
	Feature  Feature `json:",omitempty"`
	Timeout  time.Duration
	MemoryMB int
	// Queue feeds the function, with at most Concurrency batches at a time.
	Queue       Queue
	Concurrency int
	// URL gives the function a public URL. It must authenticate its callers itself.
	URL bool `json:",omitempty"`
	// Every is the period of a scheduled function.
	Every time.Duration
	// RetryEvery is the period of a second schedule, whose input is {"retry": true}: run only if the last run failed.
	RetryEvery time.Duration `json:",omitempty"`
}

// Functions lists the workers of a deployment with some features. The launch protocol relies on capacity's
// timeout being well under ten minutes, and a renewal whose worker dies must come back within ten.
func Functions(enabled ...Feature) []Function {
	all := []Function{
		{Name: "nodeclass", Timeout: 2 * time.Minute, MemoryMB: 512, Queue: NodeClassQueue, Concurrency: 2},
		{Name: "capacity", Timeout: 90 * time.Second, MemoryMB: 1769, Queue: CapacityQueue, Concurrency: 10},
		{Name: "instance", Timeout: time.Minute, MemoryMB: 512, Queue: InstanceQueue, Concurrency: 5},
		{Name: "sweep", Timeout: 4 * time.Minute, MemoryMB: 256, Every: time.Minute},
		{Name: "catalog", Timeout: 10 * time.Minute, MemoryMB: 512, Every: time.Hour, RetryEvery: 5 * time.Minute},
		{Name: "teardown", Timeout: 14 * time.Minute, MemoryMB: 256},

		{Name: "pods", Feature: Pods, Timeout: 4 * time.Minute, MemoryMB: 1769, Queue: PodsQueue, Concurrency: 2},
		{Name: "watcher", Feature: Pods, Timeout: WatchPeriod + 30*time.Second, MemoryMB: 128, Every: WatchPeriod},

		{Name: "webhook", Feature: GitHub, Timeout: 9 * time.Second, MemoryMB: 256, URL: true}, // GitHub waits ten seconds
		{Name: "github", Feature: GitHub, Timeout: time.Minute, MemoryMB: 1024, Queue: GitHubQueue, Concurrency: 2, Every: time.Minute},
	}
	return slices.DeleteFunc(all, func(f Function) bool { return !f.Feature.In(enabled) })
}

// The detail-types of the AWS events that the instance function reads.
const (
	SpotInterruption        = "EC2 Spot Instance Interruption Warning"
	Rebalance               = "EC2 Instance Rebalance Recommendation"
	StateChange             = "EC2 Instance State-change Notification"
	ReservationInterruption = "EC2 Capacity Reservation Instance Interruption Warning"
	Health                  = "AWS Health Event"
)

// Rule routes events to a queue.
type Rule struct {
	Name    string
	Feature Feature `json:",omitempty"`
	// DefaultBus puts the rule on the account's bus instead of the deployment's.
	DefaultBus bool
	Pattern    Pattern
	Target     Queue
}

// Pattern is an EventBridge pattern of exact values.
type Pattern struct {
	Source     []string            `json:"source,omitempty"`
	DetailType []string            `json:"detail-type"`
	Detail     map[string][]string `json:"detail,omitempty"`
}

// Rules lists the rules that feed the queues of a deployment with some features.
func Rules(enabled ...Feature) []Rule {
	ec2 := []string{"aws.ec2"}
	all := []Rule{
		{Name: "nodeclass-events", Target: NodeClassQueue, Pattern: Pattern{DetailType: []string{string(api.SendNodeClass)}}},
		{Name: "capacity-events", Target: CapacityQueue, Pattern: Pattern{DetailType: []string{string(api.SendCapacity)}}},
		{Name: "interruptions", DefaultBus: true, Target: InstanceQueue, Pattern: Pattern{
			Source: ec2, DetailType: []string{SpotInterruption, Rebalance, ReservationInterruption},
		}},
		{Name: "state-changes", DefaultBus: true, Target: InstanceQueue, Pattern: Pattern{
			Source: ec2, DetailType: []string{StateChange},
			Detail: map[string][]string{"state": {"running", "stopping", "stopped", "shutting-down", "terminated"}},
		}},
		{Name: "health", DefaultBus: true, Target: InstanceQueue, Pattern: Pattern{
			Source: []string{"aws.health"}, DetailType: []string{Health},
			Detail: map[string][]string{"service": {"EC2"}, "eventTypeCategory": {"scheduledChange"}},
		}},
		{Name: "github-events", Feature: GitHub, Target: GitHubQueue, Pattern: Pattern{
			Source: []string{api.EventSource},
			DetailType: []string{
				string(api.NodeClaimLaunched), "NodeClaim Adopted", string(api.NodeClaimDraining), string(api.NodeClaimTerminated),
				string(api.RequestWaiting), string(api.RunnerProfileApplied),
			},
		}},
	}
	return slices.DeleteFunc(all, func(r Rule) bool { return !r.Feature.In(enabled) })
}

// The table's keys and its one index, which projects keys only. DueShard is a
// string, and Due and TTL are numbers of epoch seconds.
const (
	PartitionKey = "pk"
	SortKey      = "sk"
	TTL          = "ttl"
	DueIndex     = "due"
	DueShard     = "dueShard"
	Due          = "dueAt"
)

// The metrics that workers emit, in embedded metric format, with MetricDimension as their only dimension.
const (
	MetricNamespace     = "Fleetwright"
	MetricDimension     = "Deployment"
	MetricLaunched      = "MachinesLaunched"
	MetricFailures      = "MessageFailures"
	MetricConflicts     = "Conflicts"
	MetricQueueDelay    = "QueueDelay"
	MetricTimeToLaunch  = "TimeToLaunch"
	MetricStuckJobs     = "StuckJobs"
	MetricOldestPending = "OldestPendingRequest"
	MetricLimitUse      = "LimitUse"
	MetricPendingPods   = "PendingPods"
	MetricTimeToNode    = "TimeToNode"
	MetricStuckDrains   = "StuckDrains"
)
