package provisioning

import (
	"maps"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// History is what one invocation has learnt beyond the stored unavailable offerings.
type History struct {
	// SpotLast puts on-demand first, once a spot call has launched fewer machines than it asked for.
	SpotLast bool
	// Failed holds the routes that EC2 has refused outright.
	Failed map[Route]compute.Failure

	// empty counts the calls in a row that launched nothing. launched is set once any call has launched something.
	empty    int
	launched bool
}

// Route is one capacity type in one pool.
type Route struct {
	Pool     string
	Capacity compute.CapacityType
}

const (
	// maxEmptyLaunches is how many calls in a row may launch nothing in one invocation.
	maxEmptyLaunches = 6
	// An all-or-nothing call tries one type in one zone, so it takes more of them.
	maxEmptyAllOrNothing = 30
	// afterRefusal spaces out launches that EC2 refuses for a cause that a person must fix.
	afterRefusal = 30 * time.Second
)

// Record takes in a settled launch. If the demand should stop for now, it returns why.
func (h *History) Record(l *state.Launch) (stop state.Reason) {
	h.empty++
	if len(l.Result.Instances) > 0 {
		h.empty, h.launched = 0, true
	}
	if len(l.Result.Instances) >= l.Call.Count {
		return state.Reason{}
	}
	failure := l.Result.PrimaryFailure()
	if h.empty >= h.recordFailure(l, failure) {
		return Refused(failure).WithBackoff()
	}
	return state.Reason{}
}

// recordFailure notes what to avoid next, and returns after how many empty calls to give up.
func (h *History) recordFailure(l *state.Launch, failure compute.Failure) (maxEmpty int) {
	maxEmpty = maxEmptyLaunches
	switch failure.Cause {
	case compute.Throttled:
		if h.launched {
			return 3 // EC2 is answering, and the rate limiter now slows down
		}
		return 0
	case compute.ProfileNotVisible:
		return 0
	case compute.TemplateMissing:
		return 2 // the next launch creates it again
	case compute.InsufficientCapacity, compute.SubnetFull, compute.SpotNotEnabled:
		// These are stored as unavailable offerings, so the next plan goes elsewhere.
		spotShortage := l.CapacityType() == compute.Spot && failure.Cause == compute.InsufficientCapacity
		if spotShortage && (!l.Call.AllOrNothing || h.empty >= maxEmptyLaunches) {
			h.SpotLast = true
		}
		if l.Call.AllOrNothing {
			maxEmpty = maxEmptyAllOrNothing
		}
	default:
		// An all-or-nothing call has one offering, and an unclassified error may be about that alone.
		aboutOffering := l.Call.AllOrNothing && failure.Cause == compute.Other && h.empty < maxEmptyLaunches-1
		if !aboutOffering && (h.empty > 0 || failure.Cause == compute.Quota) {
			if h.Failed == nil {
				h.Failed = map[Route]compute.Failure{}
			}
			h.Failed[Route{l.ClaimTemplate.Pool, l.CapacityType()}] = failure
		}
	}
	return maxEmpty
}

// Merge adds what another demand has learnt about EC2.
func (h *History) Merge(other History) {
	h.SpotLast = h.SpotLast || other.SpotLast
	if h.Failed == nil && len(other.Failed) > 0 {
		h.Failed = map[Route]compute.Failure{}
	}
	maps.Copy(h.Failed, other.Failed)
}

// Pace delays the next try of a demand that EC2 has refused outright.
func (h *History) Pace(why state.Reason, now time.Time) state.Reason {
	if len(h.Failed) > 0 && why.Code != "" {
		why.RetryAt = now.Add(afterRefusal)
	}
	return why
}
