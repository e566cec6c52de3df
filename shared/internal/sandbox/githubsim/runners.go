package githubsim

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// lostAfter is how long GitHub takes to fail the job of a runner that has gone silent.
	lostAfter = 10 * time.Minute
	// For between these two after a runner has taken its job, GitHub still calls it idle, and lets it be removed.
	leastBusyLag, mostBusyLag = 25 * time.Second, time.Minute
	// secretBytes makes a secret longer than SSM's 4 KB, as real ones can be.
	secretBytes = 3300
)

// Runner is a just-in-time runner's registration.
type Runner struct {
	ID     int64
	Name   string
	Labels []string
	// Scope is an organization, or OWNER/NAME.
	Scope  string
	Group  int64
	Online bool

	owner  *owner
	secret string
	job    *Job
	// busyFrom is when the API begins to say that it has its job.
	busyFrom time.Time
	removed  bool
}

// Busy reports whether the API says that the runner has taken its job, which it does late.
func (r *Runner) Busy() bool { return r.job != nil && !time.Now().Before(r.busyFrom) }

// Program is what the runner's program on a machine is doing.
type Program int

// The program exits after its job, or when it finds that its runner was removed before it had one.
const (
	Exited Program = iota
	Listening
	Working
)

// Program returns the state of the one that Connect started under a name.
func (g *GitHub) Program(name string) Program {
	defer g.enter()()
	switch r := g.connected[name]; {
	case r != nil && r.job != nil && r.job.Status != Completed:
		return Working
	case r == nil || r.removed:
		return Exited
	}
	return Listening
}

// Runners returns those that are registered.
func (g *GitHub) Runners() (runners []Runner) {
	defer g.enter()()
	for _, r := range g.runners {
		runners = append(runners, *r)
	}
	return runners
}

func (r *Runner) matches(j *Job) bool {
	repository := j.run.repository
	group, _ := r.owner.group(r.Group)
	inScope := r.Scope == repository.name || r.Scope == repository.owner.login && group.admits(repository)
	return inScope && !slices.ContainsFunc(j.run.Labels, func(wanted string) bool {
		return !slices.ContainsFunc(r.Labels, func(label string) bool { return strings.EqualFold(label, wanted) })
	})
}

func (g *GitHub) register(r *Runner) {
	r.ID = g.nextID()
	r.secret = base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "jitconfig %d %x%*s", r.ID, g.random.Uint64(), secretBytes, ""))
	g.runners = append(g.runners, r)
	g.stats.Minted[r.Name]++
}

func (g *GitHub) remove(r *Runner) {
	if r != nil {
		r.removed = true
	}
	g.runners = slices.DeleteFunc(g.runners, func(other *Runner) bool { return other == r })
}

// Connect starts the runner that a secret belongs to, and reports whether that is registered. It is what run.sh does.
func (g *GitHub) Connect(secret string) bool {
	defer g.enter()()
	r := find(g.runners, func(r *Runner) bool { return r.secret == secret })
	if r != nil {
		r.Online, g.connected[r.Name] = true, r
		g.assign()
	}
	return r != nil
}

// Disconnect is the death of a runner's machine. It stays registered, and its job fails some minutes later.
func (g *GitHub) Disconnect(name string) {
	defer g.enter()()
	if r := g.connected[name]; r != nil && r.Online {
		if r.Online = false; r.job != nil {
			g.after(lostAfter, func() { g.complete(r.job, "failure") })
		}
	}
}
