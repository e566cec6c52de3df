package infra

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

//go:generate go test ../shared/internal/model/deployment -run TestTheConstructsTopologyIsCurrent -update
//go:generate go test . -run IsCurrent -update

// topologyJSON is generated from the definition that the workers and the sandbox use.
//
//go:embed topology.json
var topologyJSON string

type topology struct {
	Name                          string `json:"-"`
	DefaultName, NamePattern      string
	NameVariable, ClusterVariable string
	PodsVariable, KubernetesGroup string
	Prefix, ProfilePath, OwnerTag string

	Queues                     map[Queue]string
	BatchSize, MaxReceiveCount float64
	VisibilityFactor           int
	Retention                  time.Duration

	Functions []function
	Rules     []rule
	Table     struct{ PartitionKey, SortKey, TTL, DueIndex, DueShard, Due string }
	GitHub    struct {
		SecretsTable, Partitions string
		Parameters               struct{ WebhookURL, WebhookSecret, App string }
	}
	Metrics struct {
		Namespace, Dimension, Launched, Failures, Conflicts, QueueDelay, TimeToLaunch, OldestPending, StuckJobs string
		LimitUse, PendingPods, TimeToNode, StuckDrains                                                          string
	}
}

type function struct {
	Name                       string
	Timeout, Every, RetryEvery time.Duration
	MemoryMB, Concurrency      float64
	Queue                      Queue
	Feature                    feature
}

type rule struct {
	Name       string
	Feature    feature
	DefaultBus bool
	Target     Queue
	Pattern    struct {
		Source     *[]*string
		DetailType *[]*string `json:"detail-type"`
		Detail     *map[string]any
	}
}

// newTopology fills in the names of one deployment. The region may be a token.
func newTopology(name, region string) (topology, error) {
	var t topology
	if err := json.Unmarshal([]byte(topologyJSON), &t); err != nil {
		return t, fmt.Errorf("reading topology.json: %w", err)
	}
	if name == "" {
		name = t.DefaultName
	}
	if !regexp.MustCompile(t.NamePattern).MatchString(name) {
		return t, fmt.Errorf("deployment name %q must be 1 to 32 lowercase letters, digits and inner hyphens", name)
	}
	fill := strings.NewReplacer("{name}", name, "{region}", region).Replace
	t.Name, t.Prefix, t.ProfilePath = name, fill(t.Prefix), fill(t.ProfilePath)
	for q, pattern := range t.Queues {
		t.Queues[q] = fill(pattern)
	}
	github, parameters := &t.GitHub, &t.GitHub.Parameters
	for _, text := range []*string{&github.SecretsTable, &parameters.WebhookURL, &parameters.WebhookSecret, &parameters.App} {
		*text = fill(*text)
	}
	return t, nil
}

// feature names a part of a deployment that is off by default.
type feature string

const (
	podsFeature   feature = "pods"
	githubFeature feature = "github"
)

// keep drops the functions and rules of the features that are not on. A queue goes with its function.
func (t *topology) keep(on map[feature]bool) {
	off := func(f feature) bool { return f != "" && !on[f] }
	t.Functions = slices.DeleteFunc(t.Functions, func(fn function) bool { return off(fn.Feature) })
	t.Rules = slices.DeleteFunc(t.Rules, func(r rule) bool { return off(r.Feature) })
}

// capMemory lowers each function's memory to at most mb.
func (t *topology) capMemory(mb int) error {
	const least, most = 256, 10240 // what the smallest worker has, and what Lambda allows
	if mb < least || mb > most {
		return fmt.Errorf("memory is %d, and must be from %d to %d megabytes", mb, least, most)
	}
	for i := range t.Functions {
		t.Functions[i].MemoryMB = min(t.Functions[i].MemoryMB, float64(mb))
	}
	return nil
}
