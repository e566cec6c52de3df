// Package runners decides which GitHub Actions runners to request, register and remove.
//
// GitHub gives a job to any idle runner with its label, so runners are counted against queued jobs, and never paired
// with them: for each target, there are as many runners without a job as there are jobs without a runner.
// A machine is given up only after GitHub has removed its runner, which it refuses to do for a busy one.
package runners

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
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

// Group names the runner group that the set's runners join.
func (s Set) Group() string {
	if spec := s.spec(); spec != nil {
		return cmp.Or(spec.RunnerGroup, DefaultGroup)
	}
	return DefaultGroup
}

// Allows reports whether one of a profile's patterns matches a repository. Like GitHub, it ignores case.
func Allows(spec *api.RunnerProfileSpec, repository string) bool {
	return slices.ContainsFunc(spec.Repositories, func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(repository)) // validation leaves only * special
		return matched
	})
}

// admission is what a profile makes of a job: a target and a size, or a refusal.
type admission struct {
	target  state.RunnerTarget
	size    api.Resources
	refusal state.Reason
}

func (s Set) admit(job state.QueuedJob) admission {
	refuse := func(code, format string, args ...any) admission {
		return admission{refusal: state.Reasonf(code, format, args...)}
	}
	spec := s.spec()
	switch {
	case spec == nil:
		return refuse("ProfileNotFound", "there is no RunnerProfile %q: apply one, or change runs-on", s.Profile)
	case !Allows(spec, job.Repository):
		return refuse("RepositoryNotAllowed", "profile %q does not list %s: add it to spec.repositories", s.Profile, job.Repository)
	case job.Public && !spec.AllowPublic:
		return refuse("PublicRepository", "%s is public, so its forks could run code on the machines: set allowPublic in profile %q to accept that",
			job.Repository, s.Profile)
	}
	label, err := runnerlabel.Parse([]string{job.Label})
	if err != nil {
		return refuse(InvalidLabel, "%v", err)
	}
	size, err := label.Resources(spec)
	if err != nil {
		return refuse("TooLarge", "%v", err)
	}
	scope := strings.ToLower(job.Repository)
	if spec.Scope != api.RepositoryScope {
		scope = path.Dir(scope)
	}
	return admission{target: state.RunnerTarget{Installation: job.Installation, Scope: scope, Label: job.Label}, size: size}
}

// admitter returns admit with a memory, since a matrix queues hundreds of jobs that differ only in their ids.
func (s Set) admitter() func(state.QueuedJob) admission {
	known := map[state.QueuedJob]admission{}
	return func(job state.QueuedJob) admission {
		key := state.QueuedJob{Installation: job.Installation, Repository: job.Repository, Public: job.Public, Label: job.Label}
		if _, ok := known[key]; !ok {
			known[key] = s.admit(key)
		}
		return known[key]
	}
}

func (s Set) requestSpec(size api.Resources) *api.RequestSpec {
	spec := s.spec()
	lease := cmp.Or(spec.JobTimeout.Value(), defaultJobTimeout) + leaseMargin
	return &api.RequestSpec{
		NodePool: spec.NodePool, Count: 1, Resources: size, MaxHourlyPrice: spec.MaxHourlyPrice,
		Deadline: api.Duration(QueueLife.String()), Lease: api.Duration(lease.String()),
	}
}

// RequestPrefix starts the name of every runner's request.
const RequestPrefix = "gh-"

// ProfileAnnotation names, on a runner's request, its profile. A tag would keep requests from sharing a launch.
const ProfileAnnotation = "fleetwright/runner-profile"

func (s Set) nextRequestName(job int64) string {
	s.Serial++
	return fmt.Sprintf("%s%d-%d", RequestPrefix, job, s.Serial)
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
