package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// movePlan is what plan shows with no file. The pods function works it out, so that it needs no access to the cluster.
type movePlan struct {
	// Moves holds those under way, and then those that wait for a budget or for consolidateAfter, which have no id.
	Moves         []api.Move       `json:"moves"`
	HourlySavings api.Price        `json:"hourlySavings"`
	Blocked       []blockedMachine `json:"blocked"`
	// Omitted counts the machines that the report had no room for.
	Omitted int `json:"omitted,omitempty"`
	// CannotSurge names pods that a move evicts before their successors start. CannotSurgeOmitted counts the rest.
	CannotSurge        []state.UnsurgedPod `json:"cannotSurge"`
	CannotSurgeOmitted int                 `json:"cannotSurgeOmitted,omitempty"`

	groups []state.BlockedGroup
}

type blockedMachine struct {
	Name     string `json:"name"`
	NodePool string `json:"nodePool"`
	Reason   string `json:"reason"`
	Message  string `json:"message"`
}

func (a *app) planMoves(ctx context.Context, output format, detailedExitCode bool) error {
	r, err := a.connect(ctx)
	if err != nil {
		return err
	}
	var report state.SavingsReport
	if err := r.readReport(ctx, &report); errors.Is(err, errPodsOff) {
		return errors.New("no manifests given: add -f FILE, -f DIRECTORY, or -f - for stdin\n  with no file, plan shows the moves of machines for pods, which are off in this deployment")
	} else if err != nil {
		return err
	}
	stored, err := r.store.Moves(ctx)
	if err != nil {
		return err
	}
	plan := movePlanOf(stored, &report)
	if err := a.print(output, plan, func(p *page) { drawMoves(p, plan) }); err != nil || !detailedExitCode || len(plan.Moves) == 0 {
		return err
	}
	return errChanges
}

// movePlanOf names each machine once. The report may be older than the moves, which are then believed.
func movePlanOf(stored []*state.Move, report *state.SavingsReport) movePlan {
	plan := movePlan{Moves: []api.Move{}, Blocked: []blockedMachine{}, Omitted: report.Omitted}
	plan.CannotSurge, plan.CannotSurgeOmitted = append([]state.UnsurgedPod{}, report.CannotSurge...), report.CannotSurgeOmitted
	moving := map[string]bool{}
	isMoving := func(id string) bool { return moving[id] }
	add := func(m *state.Move) {
		plan.Moves = append(plan.Moves, view.Move(m))
		plan.HourlySavings += view.Move(m).HourlySavings
		for _, id := range m.Claims {
			moving[id] = true
		}
	}
	slices.SortFunc(stored, func(x, y *state.Move) int { return x.Started.Compare(y.Started) })
	for _, m := range stored {
		if m.Stage != state.Undone {
			add(m)
		}
	}
	for _, m := range report.Next {
		if !slices.ContainsFunc(m.Claims, isMoving) {
			add(&m)
		}
	}
	for _, g := range report.Groups {
		if g.Machines = slices.DeleteFunc(slices.Clone(g.Machines), isMoving); len(g.Machines) > 0 {
			plan.groups = append(plan.groups, g)
		}
		for _, name := range g.Machines {
			plan.Blocked = append(plan.Blocked, blockedMachine{name, g.Pool, g.Reason, g.Message})
		}
	}
	return plan
}

func drawMoves(p *page, plan movePlan) {
	for _, m := range plan.Moves {
		stage := "under way"
		if m.ID == "" {
			stage = "next"
		}
		p.linef("> %s in pool %s, %s: %s\n    %s\n", m.Reason, m.NodePool, stage, oneLine(m.Message), strings.Join(m.Machines, " "))
	}
	for _, g := range plan.groups {
		p.linef("= %s of pool %s kept by %s: %s\n    %s\n", plural.Count(len(g.Machines), "machine"), g.Pool, g.Reason, oneLine(g.Message), firstFew(g.Machines))
	}
	unsurged := map[string][]string{}
	for _, pod := range plan.CannotSurge {
		unsurged[pod.Message] = append(unsurged[pod.Message], pod.Namespace+"/"+pod.Name)
	}
	for _, why := range slices.Sorted(maps.Keys(unsurged)) {
		p.linef("! %s cannot surge, and may be down during a move: %s\n    %s\n", plural.Count(len(unsurged[why]), "pod"), why, firstFew(unsurged[why]))
	}
	summary := "no moves."
	if len(plan.Moves) > 0 {
		summary = fmt.Sprintf("%s, saving %s an hour.", plural.Count(len(plan.Moves), "move"), dollars(plan.HourlySavings))
	}
	p.linef("Plan: %s", summary)
}
