package e2e

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/measure"
)

// latencies are assumed, by action or else by service. Any other call takes otherLatency.
var latencies = map[string]time.Duration{
	"dynamodb": 6 * time.Millisecond, "TransactWriteItems": 20 * time.Millisecond, "sqs": 20 * time.Millisecond, "events": 20 * time.Millisecond,
	kubesim.Service: 30 * time.Millisecond, "CreateFleet": 2 * time.Second,
}

const (
	otherLatency = 200 * time.Millisecond
	// cpuGBSeconds is what the CPU of one invocation is assumed to add: 20 ms of a whole core, which comes with 1,769 MB.
	cpuGBSeconds = 0.020 * 1769 / 1024
)

// meter counts what AWS would bill for.
type meter struct {
	sync.Mutex
	usage       measure.Usage
	invocations map[string]int
	output      bytes.Buffer
}

func (m *meter) Write(p []byte) (int, error) {
	m.Lock()
	defer m.Unlock()
	return m.output.Write(p)
}

func (m *meter) invoked(function string, took time.Duration) {
	m.Lock()
	defer m.Unlock()
	f := sandbox.Function(function)
	m.invocations[function]++
	if function == "watcher" {
		return // its invocations overlap the ends of what is metered, so they are added apart
	}
	m.usage.Invocations++
	m.usage.GBSeconds += cpuGBSeconds + took.Seconds()*float64(f.MemoryMB)/1024
	if f.Queue != "" {
		m.usage.SQS += 2 // a receive and a delete
	}
}

var metricName = regexp.MustCompile(`"Name":"\w+"`)

// month runs a workload on calls that take time, and scales what that uses, and its launches, to a month.
func (w world) month(warmUp, length time.Duration, workload func(until time.Time)) (month measure.Usage, launches float64) {
	m := &meter{invocations: map[string]int{}}
	w.Upgrade(operator.Options{Log: slog.New(slog.NewJSONHandler(m, nil)), Metrics: m})
	w.Invoked = m.invoked
	w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		time.Sleep(cmp.Or(latencies[call.Action], latencies[call.Service], otherLatency))
		return serve(), nil
	}
	workload(time.Now().Add(warmUp))

	m.Lock()
	m.usage, m.invocations, m.output = measure.Usage{}, map[string]int{}, bytes.Buffer{}
	m.Unlock()
	w.ResetCalls()
	began, table, events, machines := time.Now(), w.Cloud.DynamoDB.Usage(), len(w.Events()), len(w.launched())
	workload(began.Add(length))

	m.Lock()
	defer m.Unlock()
	u, after := m.usage, w.Cloud.DynamoDB.Usage()
	u.Reads, u.Writes, u.Events = after.ReadUnits-table.ReadUnits, after.WriteUnits-table.WriteUnits, float64(len(w.Events())-events)
	u.SQS, u.LogBytes = u.SQS+float64(w.Count("", "SendMessageBatch")), float64(m.output.Len())+u.Invocations*measure.LambdaLogBytes
	w.T.Logf("in %s: %d machines launched, %d pods evicted, invocations %v, %+v", length, len(w.launched())-machines, w.Count("", "create pods/eviction"), m.invocations, u)

	const wholeMonth = measure.HoursAMonth * time.Hour
	watch := measure.Usage{Invocations: 1, LogBytes: measure.LambdaLogBytes, GBSeconds: deployment.WatchLength.Seconds() * float64(sandbox.Function("watcher").MemoryMB) / 1024}
	times := float64(wholeMonth) / float64(time.Since(began))
	month = measure.Standing(deployment.Pods).Plus(u, times).Plus(watch, float64(wholeMonth/deployment.WatchPeriod))
	month.Metrics = float64(len(slices.Compact(slices.Sorted(slices.Values(metricName.FindAllString(m.output.String(), -1))))))
	return month, float64(len(w.launched())-machines) * times
}

func (w world) idle() func(until time.Time) { return w.RunUntil }

// jobs returns a workload that adds a pod of 1 to 3 CPUs every 3 seconds, and deletes each a minute later.
func (w world) jobs() func(until time.Time) {
	random, serial := rand.New(rand.NewPCG(1, 1)), 0
	return func(until time.Time) {
		for next := time.Now(); next.Before(until); serial++ {
			w.kubectl(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: job-%d, annotations: {karpenter.sh/do-not-disrupt: "true"}},
				spec: {containers: [{name: job, image: job, resources: {requests: {cpu: %d, memory: 2Gi}}}]}}`, serial, 1+random.IntN(3)))
			if old := kubesim.Get[*corev1.Pod](w.Cluster.Cluster, "default", fmt.Sprint("job-", serial-20)); old != nil {
				w.Cluster.Delete(old)
			}
			next = next.Add(3 * time.Second)
			w.RunUntil(next)
		}
	}
}

const usuallyBilledFor = 30 * time.Minute

var billedFor = flag.Duration("billed-for", usuallyBilledFor, "how much time TestOurOwnBillForAMonthWithPods scales to a month")

// A busy half hour launches 20 machines or 50, as consolidation happens to fall, so the bound allows for each.
// docs/internals/performance.md gives the figures of a longer run, which -v prints.
func TestOurOwnBillForAMonthWithPods(t *testing.T) {
	for _, row := range []struct {
		name      string
		takenOver bool
		workload  func(world) func(until time.Time)
		// The bound is in dollars.
		most, perLaunch float64
	}{
		{"idle", false, world.idle, 7.5, 0},
		{"idle after a takeover", true, world.idle, 8, 0},
		{"a pod every 3 s", false, world.jobs, 10.5, 0.0004},
		{"a pod every 3 s after a takeover", true, world.jobs, 11, 0.00055},
	} {
		t.Run(row.name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot, s.Network = 30*time.Second, 10*time.Second })
				spec := []string{".requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['2', '4', '8']}]", "disruption: {consolidateAfter: 30s}"}
				if row.takenOver {
					w.installCRDs()
					w.kubectl(class())
					w.kubectl(clusterPool(spec...))
					w.takeOver()
				} else {
					w.apply(pool(spec...))
				}
				for i := range 10 {
					w.kubectl(app(fmt.Sprint("app-", i), 6, "700m"))
				}
				w.deploy(daemon("logs", "100m"), daemon("network", "50m"))
				month, launches := w.month(3*time.Minute, *billedFor, row.workload(w))
				total, most := 0.0, row.most+row.perLaunch*launches
				if *billedFor == usuallyBilledFor && !row.takenOver {
					most = min(most, 25) // or a rise in launches would raise the bound with it
				}
				for _, price := range measure.Tariff {
					total += price.Dollars(month)
					t.Logf("%-15s $%.2f", price.Item, price.Dollars(month))
				}
				if t.Logf("%-15s $%.2f", "Total", total); total > most {
					t.Errorf("a month of %.0f launches costs $%.2f, want at most $%.2f", launches, total, most)
				}
			})
		})
	}
}
