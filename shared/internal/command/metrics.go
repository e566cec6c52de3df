package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/command/exporter"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

func (a *app) metricsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "metrics", Short: "Print or serve Prometheus metrics", Args: noArgs,
		Long: "Print the deployment's metrics once, or serve them at /metrics until interrupted. It only reads.\n" +
			"Those that Karpenter's dashboards use have Karpenter's names, and fleetwright_* has cost and savings.",
		Example: "  fleetwright metrics\n  fleetwright metrics --listen 127.0.0.1:8080",
	}
	listen := cmd.Flags().String("listen", "", "host:port to serve on, with no authentication; port 0 picks a free one")
	inCluster := cmd.Flags().Bool("in-cluster", false, "read Nodes and pods as this pod's service account, and not with the AWS credentials")
	cmd.RunE = a.connected(func(ctx context.Context, r *remote) error {
		connect := func(ctx context.Context, cluster string) (*kube.Client, error) {
			return kube.Connect(ctx, r.aws, cluster, nil)
		}
		if *inCluster {
			config, err := rest.InClusterConfig()
			if err != nil {
				return fmt.Errorf("--in-cluster is for a pod that has a service account token: %w", err)
			}
			connect = func(context.Context, string) (*kube.Client, error) { return kube.New(config) }
		}
		log := slog.New(slog.NewTextHandler(a.stderr, nil))
		e := exporter.New(r.store, connect, log)
		if *listen == "" {
			return a.printMetrics(ctx, e)
		}
		if _, err := r.store.Snapshot(ctx); err != nil { // wrong settings fail now, and not at each scrape
			return err
		}
		return a.serveMetrics(ctx, *listen, e, log)
	})
	return cmd
}

func (a *app) printMetrics(ctx context.Context, e *exporter.Exporter) error {
	families, err := e.Gather(ctx)
	if err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(a.stdout, family); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) serveMetrics(ctx context.Context, address string, e *exporter.Exporter, log *slog.Logger) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w\n  give a free host:port, such as 127.0.0.1:8080", err)
	}
	const maxScrapes = 4 // they take turns, so more would only pile up
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(
		prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return e.Gather(ctx) }),
		promhttp.HandlerOpts{ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelError), MaxRequestsInFlight: maxScrapes},
	))
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	a.notef("serving http://%s/metrics", listener.Addr())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
