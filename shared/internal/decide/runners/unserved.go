package runners

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// maxUnserved keeps the list small, since every step reads it. A job that finds it full is only not counted.
	maxUnserved = 500
	// unservedChecks is how many of them GitHub is asked about each minute.
	unservedChecks = 5
	// SlowStart is the wait after which a queued job is a problem.
	SlowStart = 10 * time.Minute
)

// TrackUnserved lists a job for as long as it is unfinished, and no set has it.
func TrackUnserved(list *state.UnservedJobs, job *state.Job, now time.Time) {
	entry := state.UnservedJob{ID: job.ID, Profile: ProfileOf(job.JobReport), Refusal: job.Refusal.Code, Since: now}
	unserved := entry.Refusal != "" || job.Phase == api.JobRunning && entry.Profile == "" && job.Machine.ID == ""
	switch i := slices.IndexFunc(list.Jobs, func(u state.UnservedJob) bool { return u.ID == job.ID }); {
	case i >= 0 && unserved:
		entry.Since = list.Jobs[i].Since
		list.Jobs[i] = entry
	case i >= 0:
		list.Jobs = slices.Delete(list.Jobs, i, i+1)
	case unserved && len(list.Jobs) < maxUnserved:
		list.Jobs = append(list.Jobs, entry)
	}
}

// ExpireUnserved drops the jobs that must have ended, whatever GitHub could be asked.
func ExpireUnserved(list *state.UnservedJobs, now time.Time) {
	list.Jobs = slices.DeleteFunc(list.Jobs, func(u state.UnservedJob) bool { return now.Sub(u.Since) >= followupLife })
}

// UnservedToCheck returns this minute's jobs to ask GitHub about. They come round by the clock, so nothing is stored.
func UnservedToCheck(list *state.UnservedJobs, now time.Time) (jobs []state.UnservedJob) {
	first := int(now.Unix()/60) * unservedChecks
	for i := range min(len(list.Jobs), unservedChecks) {
		jobs = append(jobs, list.Jobs[(first+i)%len(list.Jobs)])
	}
	return jobs
}

// Stuck holds the ids of the jobs that somebody should look at, oldest first within each profile.
type Stuck struct{ Refused, Slow []int64 }

// FindStuck returns the jobs that were refused, and those that have been queued for SlowStart.
func FindStuck(list *state.UnservedJobs, sets []*state.RunnerSet, now time.Time) (stuck Stuck) {
	for _, u := range list.Jobs {
		if u.Refusal != "" && now.Sub(u.Since) < QueueLife {
			stuck.Refused = append(stuck.Refused, u.ID)
		}
	}
	for _, set := range sets {
		for _, q := range set.Queued {
			if now.Sub(q.Since) >= SlowStart {
				stuck.Slow = append(stuck.Slow, q.ID)
			}
		}
	}
	return stuck
}
