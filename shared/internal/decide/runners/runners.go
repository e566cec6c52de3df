// Package runners decides which GitHub Actions runners to request, register and remove.
//
// GitHub gives a job to any idle runner with its labels, so runners are counted against queued jobs, and never paired
// with them: for each target, there are as many runners without a job as there are jobs without a runner.
// GitHub can be a minute late in seeing that a runner is busy, and removes it meanwhile if it is asked to. So a machine
// whose runner has listened is not ended when GitHub lets it go: it gets time to end itself, or to say that it has a job.
package runners

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	defaultMaxRunners = 100
	defaultJobTimeout = 6 * time.Hour
	// DefaultGroup is the runner group that every organization has.
	DefaultGroup = "Default"

	// QueueLife is how long GitHub keeps a job queued.
	QueueLife = 24 * time.Hour
	// A machine is registered within registerTimeout of its launch, and takes a job within idleTimeout of that.
	registerTimeout = 10 * time.Minute
	idleTimeout     = 15 * time.Minute
	// leaseMargin covers both, so that a job has all of its timeout.
	leaseMargin = registerTimeout + idleTimeout + 5*time.Minute
)

// Set is a RunnerSet with what its decisions depend on. Its methods change the RunnerSet in place.
type Set struct {
	*state.RunnerSet
	// Config is the snapshot that holds the profile and its pool.
	Config *state.Snapshot
	Now    time.Time
}

// spec returns the profile's spec, or nil if the profile is gone.
func (s Set) spec() *api.RunnerProfileSpec {
	if p := s.Config.Profile(s.Profile); p != nil {
		return &p.Spec
	}
	return nil
}

// pool returns the spec of the profile's pool. That of one which is gone allows everything, and the profile is not ready.
func (s Set) pool() *api.NodePoolSpec {
	if p := s.Config.Pool(s.spec().NodePool); p != nil {
		return &p.Spec
	}
	return &api.NodePoolSpec{}
}

// Group names the runner group that the set's runners join.
func (s Set) Group() string {
	if spec := s.spec(); spec != nil {
		return cmp.Or(spec.RunnerGroup, DefaultGroup)
	}
	return DefaultGroup
}

// RequestPrefix starts the name of every runner's request.
const RequestPrefix = "gh-"

func (s Set) nextRequestName(job *state.QueuedJob) string {
	s.Serial++
	name := fmt.Sprintf("%s%d-%d", RequestPrefix, job.ID, s.Serial)
	if !runnerlabel.NamesProfile(runnerlabel.Split(job.Label)) { // an edit can move such a job to a set with the same serial
		name += fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(s.Profile)))
	}
	return name
}

// Runner returns the runner whose request has that name, or nil.
func (s Set) Runner(request string) *state.Runner {
	return s.find(func(r *state.Runner) bool { return r.Request == request })
}

func (s Set) find(match func(*state.Runner) bool) *state.Runner {
	if i := slices.IndexFunc(s.Runners, match); i >= 0 {
		return s.Runners[i]
	}
	return nil
}

func (s Set) passed(since time.Time, d time.Duration) bool {
	return !since.IsZero() && !s.Now.Before(since.Add(d))
}
