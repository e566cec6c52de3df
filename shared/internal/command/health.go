package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// health is what status reports.
type health struct {
	Deployment string `json:"deployment"`
	Region     string `json:"region"`
	// Version is the workers', and empty until the first catalog is stored.
	Version string `json:"version"`
	Healthy bool   `json:"healthy"`
	// Problems each name a cause and the way out.
	Problems        []string       `json:"problems"`
	Catalog         catalogHealth  `json:"catalog"`
	Swept           time.Time      `json:"swept,omitzero"`
	UnknownMachines []string       `json:"unknownMachines"`
	DeadLetters     *int           `json:"deadLetters"` // null if they could not be counted
	OpenLaunches    int            `json:"openLaunches"`
	Waiting         map[string]int `json:"waitingRequests"`
	UnreadyMachines int            `json:"unreadyMachines"`
	// RefusedJobs are still queued on GitHub, and SlowJobs have been queued for ten minutes.
	RefusedJobs int `json:"refusedJobs"`
	SlowJobs    int `json:"slowJobs"`
	// These say since when the oldest of each has been so.
	OpenSince      time.Time `json:"oldestOpenLaunch,omitzero"`
	WaitingSince   time.Time `json:"oldestWaitingRequest,omitzero"`
	UnreadySince   time.Time `json:"oldestUnreadyMachine,omitzero"`
	UnreadyClasses []string  `json:"unreadyClasses"`
	PausedPools    []string  `json:"pausedPools"`
	// StuckDrains names Nodes.
	StuckDrains []string `json:"stuckDrains,omitempty"`
	// Pods is absent unless they are on.
	Pods        *podsHealth `json:"pods,omitempty"`
	Pools       []poolCost  `json:"pools"`
	Nodes       int         `json:"nodes"`
	HourlyPrice api.Price   `json:"hourlyPrice"`
	// Takeover is absent unless the deployment stands in for Karpenter, or is about to.
	Takeover state.TakeoverPhase `json:"takeover,omitempty"`
	// ZonalShifts is absent unless one is in force.
	ZonalShifts []zonalShift `json:"zonalShifts,omitempty"`
	// Commitments is absent unless the Pricing has some.
	Commitments []commitment.Status `json:"commitments,omitempty"`
}

func (h *health) problemf(format string, args ...any) {
	h.Problems = append(h.Problems, fmt.Sprintf(format, args...))
}

func (h *health) checkWorkers(c *state.Snapshot, now time.Time) {
	switch {
	case c.Catalog().Problem != "":
		h.problemf("catalog: %s", c.Catalog().Problem)
	case c.Catalog().ID == "":
		h.problemf("there is no catalog, so nothing can launch: read the catalog function's log")
	case now.Sub(c.Catalog().Updated) > doctor.StaleCatalog:
		h.problemf("prices are %s old: read the catalog function's log", age(c.Catalog().Updated))
	}
	// A new deployment has had no sweep yet, and its first catalog says how new it is.
	if h.Swept.IsZero() && now.Sub(c.Catalog().Complete) > doctor.StaleSweep || !h.Swept.IsZero() && now.Sub(h.Swept) > doctor.StaleSweep {
		h.problemf("the sweep is not running, so deadlines and leases are not enforced: check its schedule and its function's log")
	}
	if len(h.UnknownMachines) > 0 {
		h.problemf("machines have this deployment's tags and no record, so they are left running: check and terminate %s", strings.Join(h.UnknownMachines, ", "))
	}
	h.checkTakeover(c, now)
	if c.Freeze().Active(now) {
		h.problemf("launches are refused until %s, because the stack is being deleted: run the destroy again to finish it, or wait", c.Freeze().Until.UTC().Format(time.RFC3339))
	}
}

func (h *health) checkObjects(c *state.Snapshot) {
	for _, class := range c.AllClasses() {
		if !class.Ready() && !class.Deleting() {
			cause := trouble(api.ObjectMeta{}, class.Status.Conditions)
			h.UnreadyClasses = append(h.UnreadyClasses, class.Name)
			h.problemf("class %q is not ready: %s: %s", class.Name, cause.Reason, cause.Message)
		}
	}
	for _, p := range c.AllPools() {
		u := c.UsageOf(p.Name)
		cost := poolCost{p.Name, u.Machines, u.Ready, u.Drifted, api.Price(u.Used[resources.HourlyPrice]), view.Pool(c, p).Status.Standby}
		h.Pools = append(h.Pools, cost)
		h.Nodes, h.HourlyPrice, h.OpenLaunches = h.Nodes+cost.Nodes, h.HourlyPrice+cost.HourlyPrice, h.OpenLaunches+len(u.InFlight)
		switch {
		case u.BootFailures.Failing(c.ConfigVersionOf(p)):
			h.PausedPools = append(h.PausedPools, p.Name)
			h.problemf("pool %q is paused: %s", p.Name, u.BootFailures.Describe())
		case p.Deleting() && u.Stalled.Code != "":
			h.problemf("pool %q is deleted, but %s; `fleetwright delete nodepool %s --now` drains its Nodes regardless", p.Name, u.Stalled.Message, p.Name)
		case p.Deleting():
		case c.Class(p.ClassName()) == nil:
			h.problemf("pool %q is not ready: %s", p.Name, c.ClassReadiness(p.ClassName()).Message)
		case p.TagProblem != "":
			h.problemf("pool %q has machines with old tags: %s", p.Name, p.TagProblem)
		case u.Stalled.Code != "" && !p.Static():
			h.problemf("pool %q has stopped replacing its machines: %s", p.Name, u.Stalled.Message)
		case u.Blocked.Code != "" && u.Active < p.Replicas():
			h.problemf("pool %q is short of its replicas: %s: %s", p.Name, u.Blocked.Code, u.Blocked.Message)
		}
	}
}

func (r *remote) health(ctx context.Context) (*health, error) {
	c, err := r.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	h := &health{
		Deployment: r.deployment.Name, Region: r.deployment.Region, Version: c.Catalog().Release, Swept: c.Heartbeat().Swept,
		Catalog:         catalogHealth{c.Catalog().Types, c.Catalog().Updated, c.Catalog().Problem},
		UnknownMachines: append([]string{}, c.Heartbeat().Unknown...), Waiting: map[string]int{},
		Problems: []string{}, UnreadyClasses: []string{}, PausedPools: []string{}, Pools: []poolCost{},
	}
	pending, err := r.store.AllPending(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	h.checkWorkers(c, now)
	h.checkObjects(c)
	h.checkQuotas(c)
	h.checkOverlays(c)
	if h.Commitments, err = r.commitmentsUsed(ctx); err != nil {
		return nil, err
	}
	h.checkPods(c, now)
	h.checkShifts(c, now)
	h.checkPending(pending, now)
	for _, p := range c.AllPools() {
		if err := h.checkProgress(ctx, r.store, c.UsageOf(p.Name), now); err != nil {
			return nil, err
		}
	}
	return h, cmp.Or(h.checkDrains(ctx, r.store, c), h.checkJobs(ctx, r, c, now))
}

// checkDrains looks for drains that can evict nothing more. Their machines bill on, and use up their pools' budgets.
func (h *health) checkDrains(ctx context.Context, table *store.Store, c *state.Snapshot) error {
	claims, err := table.StuckDrains(ctx, c)
	for _, claim := range claims {
		h.StuckDrains = append(h.StuckDrains, claim.Node.Name)
		h.problemf("the drain of Node %s (%s) has been stuck for %s: %s", claim.Node.Name, claim.ID, age(claim.Node.Blocked), claim.Node.Waiting)
	}
	return err
}

func (h *health) checkPending(oldestFirst []*state.PendingEntry, now time.Time) {
	slow := 0
	for _, entry := range oldestFirst {
		h.Waiting[entry.Reason]++
		h.WaitingSince = earlier(h.WaitingSince, entry.Created)
		if now.Sub(entry.Created) >= slowRequest {
			slow++
		}
	}
	if slow > 0 {
		first := oldestFirst[0]
		h.problemf("%s waiting for up to %s, the oldest for %s: `fleetwright describe request %s` says why",
			plural.Count(slow, "request"), age(first.Created), first.Reason, first.Request)
	}
}

// checkProgress looks for a pool's launches that stay open, and its machines that do not turn ready.
func (h *health) checkProgress(ctx context.Context, table *store.Store, u *state.Usage, now time.Time) error {
	var open, booting time.Time
	var cause string
	for _, id := range slices.Sorted(maps.Keys(u.InFlight)) {
		open, cause = earlier(open, u.InFlight[id].Created), cmp.Or(cause, u.InFlight[id].Error)
	}
	if !open.IsZero() && now.Sub(open) >= slowLaunch {
		h.problemf("pool %q has had a launch open for %s: %s", u.Pool, age(open), cmp.Or(cause, "read the capacity function's log"))
	}
	h.OpenSince = earlier(h.OpenSince, open)
	if u.Ready == u.Active {
		return nil
	}
	unready, err := unreadyClaims(ctx, table, u)
	if err != nil {
		return err
	}
	for _, c := range unready {
		booting = earlier(booting, c.Launched)
	}
	if !booting.IsZero() && now.Sub(booting) >= slowBoot {
		h.problemf("pool %q has %d of %s ready, and one has been booting for %s: `fleetwright get nodeclaims` shows what each waits for",
			u.Pool, u.Ready, plural.Count(u.Active, "machine"), age(booting))
	}
	h.UnreadyMachines += u.Active - u.Ready
	h.UnreadySince = earlier(h.UnreadySince, booting)
	return nil
}

// earlier returns the earlier of the times that are set.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
