package command

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// checkShifts notes the zonal shifts in force. A shift is no problem of the deployment's, but being unable to read them is.
func (h *health) checkShifts(c *state.Snapshot, now time.Time) {
	for _, id := range slices.Sorted(maps.Keys(c.Unavailable().Shifts)) {
		if c.Unavailable().IsShifted(id, now) {
			h.ZonalShifts = append(h.ZonalShifts, zonalShift{c.Unavailable().Shifts[id], zoneName(c, id)})
		}
	}
	if problem := c.Heartbeat().ShiftProblem; problem != "" {
		h.problemf("zonal shifts cannot be read, so a new one would not be heeded: %s; deploy this release's stack, and check the account's service control policies", problem)
	}
}

type zonalShift struct {
	compute.ZonalShift
	// Zone is empty if no class has a subnet there.
	Zone string `json:"zone,omitempty"`
}

func zoneName(c *state.Snapshot, id string) string {
	for _, class := range c.AllClasses() {
		for _, subnet := range class.Status.Subnets {
			if subnet.ZoneID == id {
				return subnet.Zone
			}
		}
	}
	return ""
}

func (s zonalShift) row() []string {
	zone, end := s.ZoneID, s.Until.UTC().Format(time.RFC3339)
	if s.Zone != "" {
		zone = s.Zone + " (" + s.ZoneID + ")"
	}
	if s.Auto {
		end = "AWS ends its autoshift"
	}
	return []string{"Zonal shift:", "away from " + zone + " until " + end + "; nothing is launched or disrupted there"}
}

func (a *app) zonalShiftCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "zonal-shift [ZONE]", Short: "Shift a running sandbox's cluster away from a zone",
		Long:    "Start a zonal shift, as Application Recovery Controller would. EKS cordons the zone's Nodes until it ends.",
		Example: "  fleetwright sandbox zonal-shift us-east-1a --for 30m\n  fleetwright sandbox zonal-shift --clear",
	}
	var s sandbox.ZonalShift
	cmd.Flags().DurationVar(&s.For, "for", time.Hour, "how long it lasts")
	cmd.Flags().BoolVar(&s.Clear, "clear", false, "cancel the shift instead")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			s.Zone = args[0]
		} else if !s.Clear || len(args) > 1 {
			return usageError(cmd, errors.New("give one zone, by its name or its id, or --clear"))
		}
		if err := sandbox.ZonalShiftControl.Send(cmd.Context(), sandboxEndpoint(), s); err != nil {
			return err
		}
		a.notef("as on AWS, the workers notice within a minute, and `fleetwright status` then shows it")
		return nil
	}
	return cmd
}
