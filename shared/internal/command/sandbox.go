package command

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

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
  fleetwright sandbox --kubeconfig ~/.kube/config
  fleetwright sandbox --listen 127.0.0.1:0 --verbose`,
	}
	var o sandbox.Options
	cmd.Flags().StringVar(&o.Listen, "listen", sandbox.DefaultListen, "host:port to serve on; port 0 picks a free one")
	cmd.Flags().BoolVar(&o.NoWorkers, "no-workers", false, "leave the queues and schedules to workers that run elsewhere")
	cmd.Flags().StringVar((*string)(&o.Boot), "boot", string(sandbox.BootSilent), "what machines do: "+bootModes)
	bootSeconds := cmd.Flags().Uint16("boot-seconds", 0, "how long a running machine takes to signal ready, register its Node or start its runner")
	from := cmd.Flags().StringArray("from", nil, "also make the roles, subnets, groups, images and reservations that these manifests select")
	cmd.AddCommand(a.bootCommand(), a.shortageCommand(), a.interruptCommand(), a.maintenanceCommand(), a.impairCommand(), a.publishImageCommand(), a.jobsCommand())
	cmd.AddCommand(a.zonalShiftCommand())
	catalog := cmd.Flags().String("catalog", "", `a JSON file {"InstanceTypes": [...], "OnDemandPrices": {...}} to use instead of the built-in types`)
	kubeconfig := cmd.Flags().String("kubeconfig", "", "turn pods on: simulated machines join the cluster of this file's current context")
	allowRemote := cmd.Flags().Bool("allow-remote-cluster", false, "accept a --kubeconfig whose server is not on loopback")
	verbose := cmd.Flags().BoolP("verbose", "v", false, "log all that the workers do, not only warnings")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		o.BootTime = time.Duration(*bootSeconds) * time.Second
		if *catalog == "" {
			o.Catalog, err = account.FullCatalog()
		} else {
			o.Catalog, err = os.ReadFile(*catalog)
		}
		if err != nil {
			return fmt.Errorf("--catalog: %w", err)
		}
		if cmd.Flags().Changed("kubeconfig") {
			if o.Cluster, err = sandboxCluster(*kubeconfig, *allowRemote); err != nil {
				return fmt.Errorf("--kubeconfig: %w", err)
			}
			o.CreatorKey = os.Getenv("AWS_ACCESS_KEY_ID")
		} else if *allowRemote {
			return usageError(cmd, errors.New("--allow-remote-cluster needs --kubeconfig"))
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

func sandboxCluster(kubeconfig string, allowRemote bool) (*rest.Config, error) {
	config, err := sandbox.LoadKubeconfig(kubeconfig)
	if err == nil && !allowRemote && !sandbox.IsLocal(config) {
		return nil, fmt.Errorf("the server %.100q is not on loopback, or is behind a proxy, and its real pods would land on Nodes that run nothing\n"+
			"  use a local cluster, such as kind's, or pass --allow-remote-cluster if this one is for throwing away", config.Host)
	}
	return config, err
}
