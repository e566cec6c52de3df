package command

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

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

// forEachMachine returns a command's body, which acts on each instance id or Node's name among its arguments.
func forEachMachine(act func(ctx context.Context, machine string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		refs, err := parseNames(args, api.KindNodeClaim)
		if err != nil {
			return usageError(cmd, err)
		}
		for _, ref := range refs {
			if err := act(cmd.Context(), ref.Name); err != nil {
				return err
			}
		}
		return nil
	}
}

const machineIDs = "An ID is an instance id or a Node's name."

func (a *app) interruptCommand() *cobra.Command {
	return &cobra.Command{
		Use: "interrupt ID...", Short: "Interrupt spot machines in a running sandbox",
		Long:    "Send EC2's warning now. EC2 takes the machine two minutes later, unless it has been terminated by then.\n" + machineIDs,
		Example: "  fleetwright sandbox interrupt i-0123456789abcdef0",
		RunE: forEachMachine(func(ctx context.Context, machine string) error {
			if err := sandbox.InterruptControl.Send(ctx, sandboxEndpoint(), machine); err != nil {
				return err
			}
			a.notef("%s is warned, and EC2 takes it in two minutes", machine)
			return nil
		}),
	}
}

func (a *app) maintenanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "maintenance ID...", Short: "Schedule maintenance for machines in a running sandbox",
		Long:    "Send AWS Health's notice of a retirement now. EC2 stops the machine at its start time.\n" + machineIDs,
		Example: "  fleetwright sandbox maintenance i-0123456789abcdef0 --in 48h",
	}
	in := cmd.Flags().Duration("in", 48*time.Hour, "the time from now to the start of the maintenance")
	cmd.RunE = forEachMachine(func(ctx context.Context, machine string) error {
		if err := sandbox.MaintenanceControl.Send(ctx, sandboxEndpoint(), sandbox.Maintenance{Machine: machine, In: *in}); err != nil {
			return err
		}
		a.notef("%s has its notice, and EC2 stops it at %s", machine, time.Now().Add(*in).UTC().Format(time.RFC3339))
		return nil
	})
	return cmd
}

func (a *app) impairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "impair ID...", Short: "Make machines in a running sandbox fail a status check",
		Long:    "Have DescribeInstanceStatus report the machine's system status as impaired. As on AWS, no event says so.\n" + machineIDs,
		Example: "  fleetwright sandbox impair ip-10-0-1-7.ec2.internal",
	}
	passes := cmd.Flags().Bool("clear", false, "make them pass it again")
	cmd.RunE = forEachMachine(func(ctx context.Context, machine string) error {
		if err := sandbox.ImpairControl.Send(ctx, sandboxEndpoint(), sandbox.Impairment{Machine: machine, Clear: *passes}); err != nil {
			return err
		}
		if *passes {
			a.notef("%s passes its status checks", machine)
		} else {
			a.notef("%s fails its system status check, until `fleetwright sandbox impair --clear %[1]s`", machine)
		}
		return nil
	})
	return cmd
}

func (a *app) publishImageCommand() *cobra.Command {
	return &cobra.Command{
		Use: "publish-image [ALIAS]", Short: "Release new AMIs in a running sandbox",
		Long: "Release a new version of an alias's images, or with no ALIAS of every family's. It becomes what @latest selects.",
		Example: `  fleetwright sandbox publish-image
  fleetwright sandbox publish-image bottlerocket
  fleetwright sandbox publish-image al2023@v20270101`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usageError(cmd, errors.New("give one alias, such as al2023, or none"))
			}
			if err := sandbox.PublishImageControl.Send(cmd.Context(), sandboxEndpoint(), strings.Join(args, "")); err != nil {
				return err
			}
			a.notef("new images are published; as on AWS, the workers find them within five minutes")
			return nil
		},
	}
}
