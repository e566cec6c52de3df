package provisioning

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Demand is a number of machines that are all alike.
type Demand struct {
	// Pool is empty where any open pool will do.
	Pool  string
	Owner state.OwnerKind
	// HeadOf names a pool's or a quota's pending queue in which nothing is ahead of the demand.
	HeadOf string
	// Position is its place in a quota's queue. Without one, it comes after all that wait.
	Position state.Position
	Count    int
	// Need is each machine's least nominal size or, with Replicas, its least allocatable.
	Need     resources.Vector
	Replicas map[string]int
	// Extended is what each machine must have besides.
	Extended resources.Extended
	// Exotic lets metal and accelerated types compete with plain ones, because the packer chose one.
	Exotic bool
	// ReservedHeadroom is room under the pool's limits that later launches of the same plan will need.
	ReservedHeadroom resources.Vector

	Requirements []api.Requirement
	// Labels go into the machines' boot data, beside the pool's.
	Labels      requirement.Labels
	RunnerImage api.RunnerImage
	Tags        tags.Set
	// MaxList and MaxPrice, if set, cap each machine's list price and effective price.
	MaxList      *price.List
	MaxPrice     *price.Effective
	AllOrNothing bool
	// Replaces holds what the machines that are about to go take from commitments, which these may have instead.
	Replaces []commitment.Use
	// DisplacedFrom names the heavier pool that the machines stand in for, if any.
	DisplacedFrom string
	// Allocations says who gets the machines.
	Allocations []state.Allocation

	History History

	// largestRequest is the count of the largest request that it is for, with the machines that it already has.
	largestRequest int
	// zonePinned and typePinned are set where the planner has narrowed the requirements to a choice of its own.
	zonePinned, typePinned bool
}

// demandOf returns what requests with one BatchKey still need.
func demandOf(requests []*state.Request) Demand {
	first := requests[0]
	d := Demand{
		Owner: state.OwnedByRequest, Pool: first.Spec.NodePool, Need: resources.Of(first.Spec.Resources), Requirements: first.Spec.Requirements,
		Tags: first.Spec.Tags, AllOrNothing: first.Spec.AllOrNothing, Position: first.Position(),
		Extended: resources.ExtendedOf(first.Spec.Resources), RunnerImage: first.Spec.RunnerImage,
	}
	if most := first.Spec.MaxHourlyPrice; most > 0 { // a manifest cannot set it to zero
		d.MaxList = new(price.List(most))
	}
	for _, r := range requests {
		d.Count += r.Unplanned()
		d.largestRequest = max(d.largestRequest, r.Spec.Count)
		d.Allocations = append(d.Allocations, state.Allocation{Request: r.Name, UID: r.UID, Count: r.Unplanned()})
	}
	if d.AllOrNothing && first.Placed > 0 {
		d.Pool = first.Pin.Pool
		d = d.with(requirement.InstanceType, first.Pin.InstanceType).with(requirement.Zone, first.Pin.Zone)
		d.zonePinned, d.typePinned = true, true
	}
	return d
}

func (d Demand) with(key, value string) Demand {
	d.Requirements = append(slices.Clip(d.Requirements), api.Requirement{Key: key, Operator: api.In, Values: []string{value}})
	return d
}

// SchedulingKey is equal for requests that the same machines would suit, so that what stops one stops them all.
func SchedulingKey(r *state.Request) string {
	spec := state.CanonicalSpec(r.Spec)
	spec.Count, spec.Tags = len(spec.Tags), nil // only their number can stop a launch
	if spec.AllOrNothing || len(spec.Workloads) > 0 {
		spec.NodePool += "/" + r.Name
	}
	return digest(spec)
}

// BatchKey is equal for requests that would make the same call, and so can share one.
func BatchKey(r *state.Request) string {
	return SchedulingKey(r) + digest(api.RequestSpec{Tags: r.Spec.Tags})
}

func digest(spec api.RequestSpec) string {
	text, _ := json.Marshal(spec) // a spec always encodes
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// allocations returns the demand's allocations of the first count machines.
func (d Demand) allocations(count int) []state.Allocation {
	var allocations []state.Allocation
	for _, s := range d.Allocations {
		s.Count = min(s.Count, count)
		if s.Count > 0 {
			allocations, count = append(allocations, s), count-s.Count
		}
	}
	return allocations
}
