package command

import (
	"cmp"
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
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
)

// After these ages a wait is a problem, and not just a count.
const (
	slowBoot    = 5 * time.Minute
	slowLaunch  = 5 * time.Minute
	slowRequest = 10 * time.Minute
)

type catalogHealth struct {
	Types   int       `json:"types"`
	Updated time.Time `json:"updated,omitzero"`
	Problem string    `json:"problem,omitempty"`
}

type poolCost struct {
	Name        string             `json:"name"`
	Nodes       int                `json:"nodes"`
	Ready       int                `json:"ready"`
	Drifted     int                `json:"drifted"`
	HourlyPrice api.Price          `json:"hourlyPrice"`
	Standby     *api.StandbyStatus `json:"standby,omitempty"`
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
		if h.Version != release.Version() {
			a.notef("warning: the deployment runs %s, and this command line is %s; use the same version for both",
				cmp.Or(h.Version, "an unknown version"), release.Version())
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
	} else if h.UnreadyMachines > 0 {
		verdict = "no problems yet, but " + plural.Count(h.UnreadyMachines, "machine") + " not ready"
	}
	oldest := func(count string, since time.Time) string {
		if since.IsZero() {
			return count
		}
		return count + ", the oldest for " + age(since)
	}
	if h.DeadLetters != nil {
		dead = strconv.Itoa(*h.DeadLetters)
	}
	if len(h.Waiting) > 0 {
		waiting = strings.Join(each(slices.Sorted(maps.Keys(h.Waiting)), func(reason string) string {
			return fmt.Sprintf("%d %s", h.Waiting[reason], reason)
		}), ", ")
	}
	p.table("", slices.Concat([][]string{
		{"Deployment:", h.Deployment + " in " + h.Region}, {"Version:", cmp.Or(h.Version, "unknown")}, {"Health:", verdict},
		{"Catalog:", plural.Count(h.Catalog.Types, "type") + ", updated " + ago(h.Catalog.Updated)}, {"Last sweep:", ago(h.Swept)},
		{"Dead letters:", dead}, {"Launches in flight:", oldest(strconv.Itoa(h.OpenLaunches), h.OpenSince)},
		{"Waiting requests:", oldest(waiting, h.WaitingSince)}, {"Not ready:", oldest(strconv.Itoa(h.UnreadyMachines), h.UnreadySince)},
		{"Cost:", dollars(h.HourlyPrice) + " an hour for " + plural.Count(h.Nodes, "machine") + ", at launch prices"},
	}, h.Pods.rows(), h.takeoverRows(), each(h.ZonalShifts, zonalShift.row)))
	p.section("Problems", "", each(h.Problems, func(problem string) []string { return []string{problem} }))
	p.section("Pools", "NAME NODES READY DRIFTED HOURLY", each(h.Pools, func(c poolCost) []string {
		return []string{c.Name, strconv.Itoa(c.Nodes), strconv.Itoa(c.Ready), strconv.Itoa(c.Drifted), dollars(c.HourlyPrice)}
	}))
	drawCommitments(p, h.Commitments)
	p.section("Standby", standbyHeading, standbyRows(h.Pools))
}
