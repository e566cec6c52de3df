// Package command is the fleetwright command line. Data goes to stdout and the
// rest to stderr, and state changes only by sending messages.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
)

// app is what all commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	name, region, profile string
	// remote is set once connect has succeeded.
	remote *remote
	// showedPrices is set once output for people has held an amount of money.
	showedPrices bool
	// skipCatalogNote is set if those prices are not a deployment's.
	skipCatalogNote bool
}

// Run runs one command line and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // cobra reads nil as the process's own
	err := root.ExecuteContext(ctx)
	a.notePrices(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, errChanges) {
		return 2
	}
	if _, located := errors.AsType[manifest.Problems](err); located {
		a.notef("%v", err)
	} else {
		a.notef("error: %v", a.advise(err))
	}
	return 1
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "fleetwright",
		Short: "Launch EC2 machines for pods, CI jobs and requests, from Karpenter's manifests",
		Example: `  fleetwright audit                        # what a cluster costs, and what it could; it only reads
  fleetwright sandbox                      # a local AWS; paste its export lines into another shell
  fleetwright apply -f manifests/ --wait
  fleetwright get nodeclaims`,
		Version: release.Version(), SilenceErrors: true, SilenceUsage: true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("fleetwright {{.Version}}\n")
	root.SetFlagErrorFunc(usageError)
	flags := root.PersistentFlags()
	flags.StringVar(&a.name, "name", "", `the deployment (default $FLEETWRIGHT_NAME, else "default")`)
	flags.StringVar(&a.region, "region", "", "the AWS region (default $AWS_REGION, else the profile's)")
	flags.StringVar(&a.profile, "profile", "", "the AWS profile (default $AWS_PROFILE)")
	root.AddCommand(
		a.auditCommand(), a.validateCommand(), a.planCommand(), a.applyCommand(), a.deleteCommand(), a.getCommand(), a.describeCommand(),
		a.statusCommand(), a.doctorCommand(), a.eventsCommand(), a.retryCommand(), a.sandboxCommand(), a.versionCommand(),
	)
	root.AddCommand(a.costCommand(), a.metricsCommand(), a.commitmentsCommand(), a.githubCommand(), a.clusterRoleCommand())
	root.AddCommand(a.takeoverCommand(), a.handbackCommand(), a.crdsCommand())
	root.AddCommand(a.waitCommand(), a.rolloutCommand(), a.renewCommand())
	return root
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: noArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.stdout, "fleetwright", release.Version())
			return err
		},
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\n  see: %s --help", err, cmd.CommandPath())
}

func noArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.Flags().Lookup("filename") != nil:
		return usageError(cmd, fmt.Errorf("unexpected argument %q: put -f before each file, or name their directory", args[0]))
	}
	return usageError(cmd, fmt.Errorf("unexpected argument %q", args[0]))
}
