package e2e

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/command/exporter"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func (w world) exporter() *exporter.Exporter {
	return exporter.New(w.store, func(context.Context, string) (*kube.Client, error) { return w.Cluster.Client(), nil }, slog.New(slog.DiscardHandler))
}

// scrape holds each series' value, by its text.
type scrape map[string]float64

func (w world) scrape(e *exporter.Exporter) scrape {
	var text strings.Builder
	for _, family := range must(e.Gather(w.T.Context())) {
		must(expfmt.MetricFamilyToText(&text, family))
	}
	all := scrape{}
	for line := range strings.Lines(text.String()) {
		if i := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			all[line[:i]] = must(strconv.ParseFloat(strings.TrimSpace(line[i:]), 64))
		}
	}
	return all
}

// sum totals the series of a name that have some labels.
func (s scrape) sum(name string, labels ...string) (total float64) {
	for series, value := range s {
		own, rest, _ := strings.Cut(series, "{")
		if own == name && !slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(rest, l) }) {
			total += value
		}
	}
	return total
}

func TestExporterCountsEachChangeOnce(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(atOnce, twoCores, "limits: {cpu: 8}"))
		e := w.exporter()
		last := w.scrape(e)
		pass := func(d time.Duration) {
			for range d / (20 * time.Second) {
				w.Advance(20 * time.Second)
				next := w.scrape(e)
				for series, was := range last {
					name, _, _ := strings.Cut(series, "{")
					counts := strings.HasSuffix(name, "_total") || strings.HasSuffix(name, "_sum") || strings.HasSuffix(name, "seconds_count")
					if is, kept := next[series]; counts && (!kept || is < was) {
						t.Fatalf("%s went from %v to %v", series, was, is)
					}
				}
				last = next
			}
		}
		w.crashAfter("CreateFleet")
		w.kubectl(daemon("agent", "100m"), app("web", 3, "1"))
		pass(5 * time.Minute)
		want(t, "the use", last.sum("karpenter_nodepools_usage", `"cpu"`)/last.sum("karpenter_nodepools_limit", `"cpu"`), 0.75)
		want(t, "the requested millicores", int(1000*last.sum("karpenter_nodes_total_pod_requests", `"cpu"`, `capacity_type="on-demand"`)+0.5), 3300)
		want(t, "the DaemonSets' pods", last.sum("karpenter_nodes_total_daemon_requests", `"pods"`), 3)
		want(t, "the running pods", last.sum("karpenter_pods_state", `phase="Running"`, `nodepool="default"`), 6)
		want(t, "the hourly price", last.sum("fleetwright_hourly_price_dollars"), w.hourlyPrice().Dollars())

		w.scale("web", 1)
		pass(3 * time.Minute)
		for name, s := range map[string]scrape{"the first exporter's ": last, "a new exporter's ": w.scrape(w.exporter())} {
			for metric, value := range map[string]float64{
				"karpenter_nodeclaims_created_total": 3, "karpenter_nodes_created_total": 3, "karpenter_nodes_terminated_total": 2,
				"karpenter_nodes_termination_duration_seconds_count": 2, "karpenter_cluster_state_synced": 1, "karpenter_cluster_state_node_count": 1,
			} {
				want(t, name+metric, s.sum(metric), value)
			}
			want(t, name+"empty machines", s.sum("karpenter_nodeclaims_disrupted_total", `reason="empty"`), 2)
			for _, positive := range []float64{
				s.sum("karpenter_nodes_termination_duration_seconds", `quantile="1"`), s.sum("karpenter_pods_startup_duration_seconds", `quantile="1"`),
				s.sum("karpenter_voluntary_disruption_decisions_total", `decision="delete"`, `consolidation_type="empty"`),
				s.sum("fleetwright_hourly_savings_dollars_total"), s.sum("fleetwright_month_cost_dollars"), s.sum("controller_runtime_reconcile_total"),
			} {
				want(t, "whether one of "+name+"values is positive", positive > 0, true)
			}
		}
		want(t, "the pods that have started", last.sum("karpenter_pods_startup_duration_seconds_count"), 6)
	})
}

func TestExporterShowsRefusalsWritesNothingAndOutlastsTheCluster(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{}, 0)
		w.apply(pool())
		w.deploy(app("web", 2, "1"))
		table := store.New(w.Cloud.Config("reader", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Action != "Query" && call.Action != "BatchGetItem" {
				t.Errorf("it calls %s", call.Action)
			}
			return serve(), nil
		}), w.Deployment)
		s := w.scrape(exporter.New(table, func(context.Context, string) (*kube.Client, error) { return nil, errors.New("no route") }, slog.New(slog.DiscardHandler)))
		want(t, "whether the cluster is readable", s.sum("fleetwright_cluster_readable"), 0)
		want(t, "the queue", s.sum("karpenter_scheduler_queue_depth"), 2)
		want(t, "whether a shortage is counted", s.sum("karpenter_cloudprovider_errors_total", "InsufficientCapacity") > 0, true)
	})
}

func TestPodsAndLimitsAreCloudWatchMetrics(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		var lines bytes.Buffer
		w.Upgrade(operator.Options{Metrics: &lines})
		w.apply(pool(twoCores, "limits: {cpu: 5}"))
		w.Advance(boot)
		for _, name := range []string{"LimitUse", "PendingPods", "TimeToNode", "StuckDrains"} {
			want(t, "whether an idle deployment pays for "+name, strings.Contains(lines.String(), name), false)
		}
		w.deploy(app("web", 3, "1"), webBudget(0))
		wantText(t, lines.String(), `"LimitUse":80,`, `"PendingPods":1,`, `"TimeToNode":`)
		w.check(w.Cluster.Client().DeleteNode(t.Context(), w.Cluster.Nodes()[0]))
		w.Advance(20 * time.Minute)
		wantText(t, lines.String(), `"StuckDrains":1,`)
	})
}
