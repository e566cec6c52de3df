package runner

import (
	"cmp"
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// agenda is what an invocation has to do.
type agenda struct {
	// reports have yet to be given to their sets.
	reports []state.JobReport
	// work is by profile. Jobs that have none are under "".
	work map[string]*work
}

func (a *agenda) of(profile string) *work {
	if a.work == nil {
		a.work = map[string]*work{}
	}
	if a.work[profile] == nil {
		a.work[profile] = &work{}
	}
	return a.work[profile]
}

func (a *agenda) report(r state.JobReport) { a.reports = append(a.reports, r) }

func (a *agenda) assign(profile string, r state.JobReport) {
	work := a.of(profile)
	work.reports = append(work.reports, r)
}

// route gives each report to the sets that it concerns, and drops those of other fleets' jobs. It returns why each that it could not place was not.
func (w *worker) route(ctx context.Context, todo *agenda) (unstored map[int64]error) {
	var listed []state.JobReport
	for _, r := range todo.reports {
		if runnerlabel.NamesProfile(r.Labels) { // only that profile's runners have the label, so nothing need be read
			todo.assign(runners.ProfileOf(r), r)
		} else {
			listed = append(listed, r)
		}
	}
	if err := w.routeByLabels(ctx, todo, listed); err != nil {
		return failAll(listed, err)
	}
	return map[int64]error{}
}

func (w *worker) routeByLabels(ctx context.Context, todo *agenda, reports []state.JobReport) error {
	if len(reports) == 0 {
		return nil
	}
	tx, err := w.Store.Begin(ctx, state.Scope{})
	if err != nil {
		return err
	}
	profiles := tx.Profiles()
	sets, setsErr := w.Store.RunnerSets(ctx)
	stored, jobsErr := w.Store.Jobs(ctx, idsOf(reports)...)
	if err := cmp.Or(tx.Err(), setsErr, jobsErr); err != nil {
		return err
	}
	for _, r := range reports {
		var names []string
		if r.Profile = runners.Choose(profiles, r); r.Profile != "" {
			names = append(names, r.Profile)
		}
		for _, set := range sets {
			if set.Profile != r.Profile && runners.Holds(set, r) {
				names = append(names, set.Profile)
			}
		}
		if job := stored[r.ID]; job != nil && len(names) == 0 {
			names = append(names, job.Profile)
		}
		for _, name := range names {
			todo.assign(name, r)
		}
	}
	return nil
}

func idsOf(reports []state.JobReport) (ids []int64) {
	for _, r := range reports {
		ids = append(ids, r.ID)
	}
	return ids
}

func failAll(reports []state.JobReport, err error) map[int64]error {
	causes := map[int64]error{}
	for _, r := range reports {
		causes[r.ID] = err
	}
	return causes
}
