package command

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Each is a few missed runs of its function.
const (
	staleCatalog = 3 * time.Hour
	staleSweep   = 5 * time.Minute
)

// health is what status reports.
type health struct {
	Deployment string `json:"deployment"`
	Region     string `json:"region"`
	Healthy    bool   `json:"healthy"`
	// Problems each name a cause and the way out.
	Problems        []string       `json:"problems"`
	Catalog         catalogHealth  `json:"catalog"`
	Swept           time.Time      `json:"swept,omitzero"`
	UnknownMachines []string       `json:"unknownMachines"`
	DeadLetters     *int           `json:"deadLetters"` // null if they could not be counted
	OpenLaunches    int            `json:"openLaunches"`
	Waiting         map[string]int `json:"waitingRequests"`
	UnreadyClasses  []string       `json:"unreadyClasses"`
	PausedPools     []string       `json:"pausedPools"`
	Pools           []poolCost     `json:"pools"`
	Nodes           int            `json:"nodes"`
	HourlyPrice     api.Price      `json:"hourlyPrice"`
}

type catalogHealth struct {
	Types   int       `json:"types"`
	Updated time.Time `json:"updated,omitzero"`
	Problem string    `json:"problem,omitempty"`
}

type poolCost struct {
	Name        string    `json:"name"`
	Nodes       int       `json:"nodes"`
	Ready       int       `json:"ready"`
	Drifted     int       `json:"drifted"`
	HourlyPrice api.Price `json:"hourlyPrice"`
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show the deployment's health and hourly cost", Args: noArgs,
		Long:    "Show the deployment's health, and what its machines cost at launch prices. It exits 0 whenever it can read the table.",
		Example: "  fleetwright status\n  fleetwright status -o json | jq -e .healthy",
	}
	output := outputFlag(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, r *remote) error {
		h, err := r.health(ctx)
		if err != nil {
			return err
		}
		if dead, err := r.queues.CountDeadLetters(ctx); err != nil {
			a.notef("warning: %v", err)
		} else {
			h.DeadLetters = &dead
			if dead > 0 {
				h.problemf("%s: `fleetwright retry --dry-run` says why", plural.Count(dead, "dead letter"))
			}
		}
		h.Healthy = len(h.Problems) == 0
		return a.print(*output, h, h.draw)
	})
	return cmd
}

func (r *remote) health(ctx context.Context) (*health, error) {
	c, err := r.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	h := &health{
		Deployment: r.deployment.Name, Region: r.deployment.Region, Swept: c.Heartbeat.Swept,
		Catalog:         catalogHealth{c.Catalog.Types, c.Catalog.Updated, c.Catalog.Problem},
		UnknownMachines: append([]string{}, c.Heartbeat.Unknown...), Waiting: map[string]int{},
		Problems: []string{}, UnreadyClasses: []string{}, PausedPools: []string{}, Pools: []poolCost{},
	}
	for w, err := range r.store.PendingEntries(ctx) {
		if err != nil {
			return nil, err
		}
		h.Waiting[w.Reason]++
	}
	now := time.Now()
	h.checkWorkers(c, now)
	h.checkObjects(c)
	return h, nil
}

func (h *health) problemf(format string, args ...any) {
	h.Problems = append(h.Problems, fmt.Sprintf(format, args...))
}

func (h *health) checkWorkers(c *state.Snapshot, now time.Time) {
	switch {
	case c.Catalog.Problem != "":
		h.problemf("catalog: %s", c.Catalog.Problem)
	case c.Catalog.ID == "":
		h.problemf("there is no catalog, so nothing can launch: read the catalog function's log")
	case now.Sub(c.Catalog.Updated) > staleCatalog:
		h.problemf("prices are %s old: read the catalog function's log", age(c.Catalog.Updated))
	}
	// A new deployment has had no sweep yet, and its first catalog says how new it is.
	if h.Swept.IsZero() && now.Sub(c.Catalog.Complete) > staleSweep || !h.Swept.IsZero() && now.Sub(h.Swept) > staleSweep {
		h.problemf("the sweep is not running, so deadlines and leases are not enforced: check its schedule and its function's log")
	}
	if len(h.UnknownMachines) > 0 {
		h.problemf("machines have this deployment's tags and no record, so they are left running: check and terminate %s", strings.Join(h.UnknownMachines, ", "))
	}
	if c.Freeze.Active(now) {
		h.problemf("launches are refused until %s, because the stack is being deleted", c.Freeze.Until.UTC().Format(time.RFC3339))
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
		cost := poolCost{p.Name, u.Machines, u.Ready, u.Drifted, api.Price(u.Used[resources.HourlyPrice])}
		h.Pools = append(h.Pools, cost)
		h.Nodes, h.HourlyPrice, h.OpenLaunches = h.Nodes+cost.Nodes, h.HourlyPrice+cost.HourlyPrice, h.OpenLaunches+len(u.InFlight)
		switch {
		case u.BootFailures.Failing(c.ConfigVersionOf(p)):
			h.PausedPools = append(h.PausedPools, p.Name)
			h.problemf("pool %q is paused: %s", p.Name, u.BootFailures.Describe())
		case p.Deleting():
		case c.Class(p.ClassName()) == nil:
			h.problemf("pool %q is not ready: %s", p.Name, c.ClassReadiness(p.ClassName()).Message)
		case p.TagProblem != "":
			h.problemf("pool %q has machines with old tags: %s", p.Name, p.TagProblem)
		case u.Blocked.Code != "" && u.Active < p.Replicas():
			h.problemf("pool %q is short of its replicas: %s: %s", p.Name, u.Blocked.Code, u.Blocked.Message)
		}
	}
}

func (h *health) draw(p *page) {
	ago := func(t time.Time) string {
		if t.IsZero() {
			return "not yet"
		}
		return age(t) + " ago"
	}
	verdict, dead, waiting := "healthy", "unknown", "0"
	if !h.Healthy {
		verdict = plural.Count(len(h.Problems), "problem")
	}
	if h.DeadLetters != nil {
		dead = strconv.Itoa(*h.DeadLetters)
	}
	if len(h.Waiting) > 0 {
		waiting = strings.Join(each(slices.Sorted(maps.Keys(h.Waiting)), func(reason string) string {
			return fmt.Sprintf("%d %s", h.Waiting[reason], reason)
		}), ", ")
	}
	p.table("", [][]string{
		{"Deployment:", h.Deployment + " in " + h.Region}, {"Health:", verdict},
		{"Catalog:", plural.Count(h.Catalog.Types, "type") + ", updated " + ago(h.Catalog.Updated)}, {"Last sweep:", ago(h.Swept)},
		{"Dead letters:", dead}, {"Open launches:", strconv.Itoa(h.OpenLaunches)}, {"Waiting requests:", waiting},
		{"Cost:", dollars(h.HourlyPrice) + " an hour for " + plural.Count(h.Nodes, "machine") + ", at launch prices"},
	})
	p.section("Problems", "", each(h.Problems, func(problem string) []string { return []string{problem} }))
	p.section("Pools", "NAME NODES READY DRIFTED HOURLY", each(h.Pools, func(c poolCost) []string {
		return []string{c.Name, strconv.Itoa(c.Nodes), strconv.Itoa(c.Ready), strconv.Itoa(c.Drifted), dollars(c.HourlyPrice)}
	}))
}
