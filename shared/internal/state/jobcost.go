package state

import (
	"fmt"
	"slices"
	"time"
)

// The dimensions of runners' machines, which are known only once GitHub has said which job each took.
const (
	ByRepository Dimension = "repository"
	ByWorkflow   Dimension = "workflow"
)

// maxWorkflows keeps a day's costs within one item. The rest are summed by repository.
const maxWorkflows = 1000

// JobCosts is what the machines of one profile's jobs cost on one day. It is written with the profile's RunnerSet, so each counts once.
type JobCosts struct {
	Versioned
	// Day is a date such as 2026-12-01.
	Day       string         `json:"day"`
	Profile   string         `json:"profile"`
	Workflows []WorkflowCost `json:"workflows,omitempty"`
}

// WorkflowCost is one workflow's part of JobCosts.
type WorkflowCost struct {
	Repository string `json:"repository"`
	Workflow   string `json:"workflow"`
	Cost
}

// Expires implements Expiring.
func (c *JobCosts) Expires() time.Time {
	day, _ := time.Parse(time.DateOnly, c.Day)
	return after(day, CostRetention+Day)
}

// Days returns the dates on which a machine has run, up to some time.
func (m RunnerMachine) Days(now time.Time) (days []string) {
	for day := m.Since.UTC().Truncate(Day); !day.After(earliest(m.Until, now)); day = day.Add(Day) {
		days = append(days, day.Format(time.DateOnly))
	}
	return days
}

// Add charges a job for what a machine cost on the record's day, up to some time.
func (c *JobCosts) Add(job *Job, m RunnerMachine, now time.Time) {
	find := func(name string) int {
		return slices.IndexFunc(c.Workflows, func(w WorkflowCost) bool { return w.Repository == job.Repository && w.Workflow == name })
	}
	name := fmt.Sprintf("%.100s", job.Workflow)
	if find(name) < 0 && len(c.Workflows) >= maxWorkflows {
		name = "(other)"
	}
	if find(name) < 0 {
		c.Workflows = append(c.Workflows, WorkflowCost{Repository: job.Repository, Workflow: name})
	}
	midnight, _ := time.Parse(time.DateOnly, c.Day)
	w := &c.Workflows[find(name)]
	w.Cost = w.Plus(m.Cost(midnight, earliest(midnight.Add(Day), now)), 1)
}
