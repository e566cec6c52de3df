package command

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

const bootModes = "ready (signal ready and drained), fail (never run), or silent (run, and send no Signal)"

// sandboxEndpoint is the setting that a running sandbox exports.
func sandboxEndpoint() string { return os.Getenv("AWS_ENDPOINT_URL") }

func (a *app) bootCommand() *cobra.Command {
	return &cobra.Command{
		Use: "boot MODE", Short: "Change what a running sandbox's new machines do", Long: "The modes are " + bootModes + ".",
		Example: "  fleetwright sandbox boot fail", ValidArgs: []string{"ready", "fail", "silent"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, errors.New("give one mode: "+bootModes))
			}
			if err := sandbox.BootControl.Send(cmd.Context(), sandboxEndpoint(), sandbox.BootMode(args[0])); err != nil {
				return err
			}
			a.notef("new machines boot as %q", args[0])
			return nil
		},
	}
}

func (a *app) shortageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "shortage", Short: "Make a running sandbox's EC2 run short", Args: noArgs,
		Long: "Have EC2 answer InsufficientInstanceCapacity for what the flags name, or with none for everything. Shortages add up.",
		Example: `  fleetwright sandbox shortage --capacity-type spot
  fleetwright sandbox shortage --type 'p5.*' --zone us-east-1a
  fleetwright sandbox shortage --clear`,
	}
	var s sandbox.Shortage
	cmd.Flags().StringVar(&s.Type, "type", "", "an instance type, or a pattern such as 'c6i.*'")
	cmd.Flags().StringVar(&s.Zone, "zone", "", "an availability zone")
	cmd.Flags().StringVar(&s.CapacityType, "capacity-type", "", "spot or on-demand")
	cmd.Flags().BoolVar(&s.Clear, "clear", false, "end the shortage instead")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := sandbox.ShortageControl.Send(cmd.Context(), sandboxEndpoint(), s); err != nil {
			return err
		}
		if s.Clear {
			a.notef("the shortage is over; as on AWS, the workers leave an offering alone for three minutes after EC2 refuses it")
		} else {
			a.notef("EC2 has run short, until `fleetwright sandbox shortage --clear`")
		}
		return nil
	}
	return cmd
}

func (a *app) interruptCommand() *cobra.Command {
	return &cobra.Command{
		Use: "interrupt ID...", Short: "Interrupt spot machines in a running sandbox",
		Long:    "Send EC2's warning now. EC2 takes the machine two minutes later, unless it has been terminated by then.",
		Example: "  fleetwright sandbox interrupt i-0123456789abcdef0",
		RunE: func(cmd *cobra.Command, args []string) error {
			refs, err := parseNames(args, api.KindNodeClaim)
			if err != nil {
				return usageError(cmd, err)
			}
			for _, ref := range refs {
				if err := sandbox.InterruptControl.Send(cmd.Context(), sandboxEndpoint(), ref.Name); err != nil {
					return err
				}
				a.notef("%s is warned, and EC2 takes it in two minutes", ref.Name)
			}
			return nil
		},
	}
}
