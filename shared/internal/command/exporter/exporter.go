// Package exporter gathers a deployment's Prometheus metrics from its table and its cluster. It only reads.
//
// Where public dashboards use one of Karpenter's metrics, it has Karpenter's name, labels and units. Counters are stored
// in the table with the changes that they count, so every exporter gives the same values, whenever it was started.
package exporter

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

// readTimeout is longer than a scrape's. The first list of a large cluster may outlast one, and the next scrape then has it.
const readTimeout = 2 * time.Minute

// Exporter is safe for concurrent use.
type Exporter struct {
	table   *store.Store
	connect func(ctx context.Context, cluster string) (*kube.Client, error)
	log     *slog.Logger

	mu           sync.Mutex
	events       *feed.Reader
	terminations map[string]window // by pool
	view         *kube.View[*cluster]
	startups     startups
}

// New makes no call. connect is used only if the deployment has pods on.
func New(table *store.Store, connect func(ctx context.Context, cluster string) (*kube.Client, error), log *slog.Logger) *Exporter {
	now := time.Now()
	return &Exporter{
		table: table, connect: connect, log: log,
		events: feed.New(table, now.Add(-windowSpan)), terminations: map[string]window{}, startups: startups{since: now, timed: map[types.UID]bool{}},
	}
}

// Gather fails if the table cannot be read. If the cluster cannot, it leaves out the metrics of Nodes and pods.
func (e *Exporter) Gather(ctx context.Context) ([]*dto.MetricFamily, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	config, err := e.table.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	var all samples
	if err := e.gatherTable(ctx, &all, config); err != nil {
		return nil, err
	}
	if config.Catalog().Pods {
		err := e.gatherCluster(ctx, &all, config.Catalog().Cluster)
		if err != nil {
			e.log.WarnContext(ctx, "the metrics of Nodes and pods are left out", "error", err)
		}
		all.add(clusterReadable, oneIf(err == nil))
	}
	return all.families()
}

// metric is a family of gauges or of counters.
type metric struct {
	*prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

// samples is a prometheus.Collector of what has been read.
type samples []prometheus.Metric

// families sorts the samples, and checks that none is repeated.
func (s samples) families() ([]*dto.MetricFamily, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	return registry.Gather()
}

func (samples) Describe(chan<- *prometheus.Desc) {}

func (s samples) Collect(out chan<- prometheus.Metric) {
	for _, m := range s {
		out <- m
	}
}

func (s *samples) add(m metric, value float64, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(m.Desc, m.kind, value, labels...))
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
