package command

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
)

func (a *app) sandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "sandbox", Short: "Run a whole deployment on a simulated, local AWS", Args: noArgs,
		Long: "Run deployment \"demo\" and the AWS services that it uses in this process, until interrupted. Nothing is kept.\n" +
			"Paste the export lines into another shell to point fleetwright, the AWS CLI or any SDK at it.",
		Example: `  fleetwright sandbox
  fleetwright sandbox --from manifests/ --boot ready
  fleetwright sandbox --listen 127.0.0.1:0 --verbose`,
	}
	var o sandbox.Options
	cmd.Flags().StringVar(&o.Listen, "listen", sandbox.DefaultListen, "host:port to serve on; port 0 picks a free one")
	cmd.Flags().BoolVar(&o.NoWorkers, "no-workers", false, "leave the queues and schedules to workers that run elsewhere")
	cmd.Flags().StringVar((*string)(&o.Boot), "boot", string(sandbox.BootSilent), "what machines do: "+bootModes)
	from := cmd.Flags().StringArray("from", nil, "also make the roles, subnets, groups, images and reservations that these manifests select")
	cmd.AddCommand(a.bootCommand(), a.shortageCommand(), a.interruptCommand(), a.jobsCommand())
	catalog := cmd.Flags().String("catalog", "", `a JSON file {"InstanceTypes": [...], "OnDemandPrices": {...}} to use instead of the built-in types`)
	verbose := cmd.Flags().BoolP("verbose", "v", false, "log all that the workers do, not only warnings")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *catalog == "" {
			o.Catalog, err = account.FullCatalog()
		} else {
			o.Catalog, err = os.ReadFile(*catalog)
		}
		if err != nil {
			return fmt.Errorf("--catalog: %w", err)
		}
		if len(*from) > 0 {
			in, err := a.readManifests(cmd.Context(), fileFlags{paths: *from, recursive: true})
			if err != nil {
				return err
			}
			o.From = in.manifests
		}
		level := slog.LevelWarn
		if *verbose {
			level = slog.LevelInfo
		}
		o.Log = slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: level}))
		s, err := sandbox.Start(cmd.Context(), o)
		if err != nil {
			return err
		}
		if _, err = fmt.Fprintf(a.stdout, "%s\nsandbox ready\n", strings.Join(s.Exports(), "\n")); err == nil {
			<-cmd.Context().Done()
		}
		return errors.Join(err, s.Close())
	}
	return cmd
}
