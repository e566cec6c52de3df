package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// BenchmarkLoad runs the whole sandbox on the real clock, with ten capacity
// workers, EC2's throttle buckets, and transactions that conflict when they overlap.
func BenchmarkLoad(b *testing.B) {
	singles := func(spec func(int) string) (requests []string) {
		for i := range 1000 {
			requests = append(requests, request(fmt.Sprint("job-", i), spec(i)))
		}
		return requests
	}
	for _, c := range []struct {
		name     string
		machines int
		requests []string
	}{
		{"1000 requests", 1000, singles(func(int) string { return "count: 1" })},
		{"1000 requests with their own tags", 1000, singles(func(i int) string { return fmt.Sprintf("tags: {job: j%d}", i) })},
		{"one request of 5000", 5000, []string{request("job", "count: 5000")}},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				load(b, c.machines, c.requests)
			}
		})
	}
}

func load(b *testing.B, machines int, requests []string) {
	box := must(sandbox.Start(b.Context(), sandbox.Options{Listen: "127.0.0.1:0"}))
	defer box.Close()
	box.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.Throttle = true })
	box.Cloud.DynamoDB.SetFaults(dynamosim.Faults{Overlap: 5 * time.Millisecond})
	cfg := box.Cloud.Config("load", nil)
	queues, table := queue.New(cfg, sandbox.Demo), store.New(cfg, sandbox.Demo)
	await := func(what string, done func() bool) {
		for giveUp := time.Now().Add(10 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
			if time.Now().After(giveUp) {
				b.Fatalf("gave up waiting until %s", what)
			}
		}
	}
	must(queues.Send(b.Context(), deployment.NodeClassQueue, queue.Message{Body: class() + "---\n" + pool(fmt.Sprintf("limits: {nodes: %d}", machines))}))
	await("the class is ready", func() bool { return must(table.Snapshot(b.Context())).ClassReadiness("default").Status == api.True })

	var messages []queue.Message
	for _, r := range requests {
		messages = append(messages, queue.Message{Body: r})
	}
	must(queues.Send(b.Context(), deployment.CapacityQueue, messages...))
	await("all machines are ready", func() bool { return must(table.Snapshot(b.Context())).UsageOf("default").Ready >= machines })

	fulfilled, fleets := 0, map[string]bool{}
	for _, r := range must(store.Collect(table.AllRequests(b.Context()))) {
		if r.Phase == api.Fulfilled && r.Machines == r.Spec.Count {
			fulfilled++
		}
	}
	instances, usage := box.Cloud.EC2.Instances(), box.Cloud.DynamoDB.Usage()
	for _, i := range instances {
		fleets[i.Fleet] = true
	}
	dead := len(box.Cloud.SQS.List(sandbox.Demo.QueueName(deployment.DeadQueue)))
	if fulfilled != len(requests) || len(instances) != machines || dead > 0 {
		b.Fatalf("%d of %d requests filled, %d of %d machines launched, %d dead letters", fulfilled, len(requests), len(instances), machines, dead)
	}
	b.ReportMetric(float64(len(fleets)), "fleets")
	b.ReportMetric(float64(usage.Conflicts), "conflicts")
	b.ReportMetric(float64(usage.LargestItem)/1024, "KB-largest-item")
}
