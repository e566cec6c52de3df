package runners

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reasons to refuse a job that more than one place gives.
const (
	invalidLabel    = "InvalidLabel"
	profileNotFound = "ProfileNotFound"
)

// Allows reports whether one of a profile's patterns matches a repository. Like GitHub, it ignores case.
func Allows(spec *api.RunnerProfileSpec, repository string) bool {
	return slices.ContainsFunc(spec.Repositories, func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(repository)) // validation leaves only * special
		return matched
	})
}

// Choose names the profile whose labels serve a job that names none, or returns "" if the job is another fleet's.
// Of several, it takes one that admits the repository's visibility, then the one with the fewest labels, then the first by name.
func Choose(profiles []*state.Profile, job state.JobReport) string {
	serving := slices.DeleteFunc(slices.Clone(profiles), func(p *state.Profile) bool {
		return !runnerlabel.Lists(&p.Spec, job.Labels) || !Allows(&p.Spec, job.Repository)
	})
	if len(serving) == 0 {
		return ""
	}
	refuses := func(p *state.Profile) bool { return job.Public && !p.Spec.AllowPublic }
	return slices.MinFunc(serving, func(a, b *state.Profile) int {
		return cmp.Or(falseFirst(refuses(a), refuses(b)), cmp.Compare(len(a.Spec.Labels), len(b.Spec.Labels)), strings.Compare(a.Name, b.Name))
	}).Name
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// ProfileOf names the profile that a job is for, or returns "" if there is none.
func ProfileOf(job state.JobReport) string {
	runsOn, _ := runnerlabel.Parse(job.Labels) // the job is stored with the error
	return cmp.Or(runsOn.Profile, job.Profile)
}

// admission is what a profile makes of a job: a target and a machine, or a refusal.
type admission struct {
	target  state.RunnerTarget
	machine runnerlabel.Machine
	refusal state.Reason
}

func (s Set) admit(job state.QueuedJob, labels []string) admission {
	refuse := func(code, format string, args ...any) admission {
		return admission{refusal: state.Reasonf(code, format, args...)}
	}
	spec := s.spec()
	switch {
	case spec == nil:
		return refuse(profileNotFound, "there is no RunnerProfile %q: apply one, or change runs-on", s.Profile)
	case !Allows(spec, job.Repository):
		return refuse("RepositoryNotAllowed", "profile %q does not list %s: add it to spec.repositories", s.Profile, job.Repository)
	case job.Public && !spec.AllowPublic:
		return refuse("PublicRepository", "%s is public, so its forks could run code on the machines: set allowPublic in profile %q to accept that",
			job.Repository, s.Profile)
	}
	runsOn, err := runnerlabel.Parse(labels)
	if err = cmp.Or(err, runsOn.Check(spec)); err != nil {
		return refuse(invalidLabel, "%v", err)
	}
	machine, err := runsOn.Machine(spec, s.pool())
	if errors.Is(err, runnerlabel.ErrTooLarge) {
		return refuse("TooLarge", "profile %q: %v", s.Profile, err)
	} else if err != nil {
		return refuse("MachineNotAllowed", "profile %q: %v", s.Profile, err)
	}
	scope := strings.ToLower(job.Repository)
	if spec.Scope != api.RepositoryScope {
		scope = path.Dir(scope)
	}
	// A runner gets its job's labels and no others, so that as few other jobs as possible can take it.
	return admission{target: state.RunnerTarget{Installation: job.Installation, Scope: scope, Label: runsOn.String()}, machine: machine}
}

// admitter returns admit with a memory, since a matrix queues hundreds of jobs that differ only in their ids.
func (s Set) admitter() func(state.QueuedJob) admission {
	known := map[state.QueuedJob]admission{}
	return func(job state.QueuedJob) admission {
		key := state.QueuedJob{Installation: job.Installation, Repository: job.Repository, Public: job.Public, Label: job.Label}
		if _, ok := known[key]; !ok {
			known[key] = s.admit(key, runnerlabel.Split(key.Label))
		}
		return known[key]
	}
}

// requestSpec asks for a runner's machine. For a rerun that is on-demand, since nothing would repeat the job again.
func (s Set) requestSpec(m runnerlabel.Machine, rerun bool) *api.RequestSpec {
	spec := s.spec()
	m.OnDemand = m.OnDemand || rerun && runnerlabel.AllowsOnDemand(s.pool())
	lease := cmp.Or(spec.JobTimeout.Value(), defaultJobTimeout) + leaseMargin
	return &api.RequestSpec{
		NodePool: spec.NodePool, Count: 1, Resources: m.Resources, Requirements: m.Requirements(), RunnerImage: m.Image,
		MaxHourlyPrice: spec.MaxHourlyPrice, Deadline: api.Duration(QueueLife.String()), Lease: api.Duration(lease.String()),
	}
}
