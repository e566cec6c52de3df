package infra

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
)

//go:generate go test ../shared/internal/model/deployment -run TestTheConstructsTopologyIsCurrent -update

// topologyJSON is generated from the definition that the workers and the sandbox use.
//
//go:embed topology.json
var topologyJSON string

type topology struct {
	Name                          string `json:"-"`
	DefaultName, NamePattern      string
	NameVariable, ClusterVariable string
	Prefix, ProfilePath, OwnerTag string

	Queues                     map[Queue]string
	BatchSize, MaxReceiveCount float64
	VisibilityFactor           int
	Retention                  time.Duration

	Functions []function
	Rules     []rule
	Table     struct{ PartitionKey, SortKey, TTL, DueIndex, DueShard, Due string }
	Metrics   struct{ Namespace, Dimension, Launched, Failures string }
}

type function struct {
	Name                       string
	Timeout, Every, RetryEvery time.Duration
	MemoryMB, Concurrency      float64
	Queue                      Queue
}

type rule struct {
	Name       string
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
	return t, nil
}

// capMemory lowers each function's memory to at most mb.
func (t *topology) capMemory(mb int) error {
	const least, most = 256, 10240 // what the smallest function has, and what Lambda allows
	if mb < least || mb > most {
		return fmt.Errorf("memory is %d, and must be from %d to %d megabytes", mb, least, most)
	}
	for i := range t.Functions {
		t.Functions[i].MemoryMB = min(t.Functions[i].MemoryMB, float64(mb))
	}
	return nil
}
