package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// effects returns a line for each thing that a function has done to the stage since a time.
func (s *stage) effects(ctx context.Context, since time.Time, seen int) ([]string, error) {
	var lines []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	owners := map[string]string{}
	for request, id := range s.machines {
		owners[id] = " of request " + request
	}
	for _, i := range s.Cloud.EC2.Instances() {
		if i.Launched.After(since) {
			say("ec2: launched %s, %s %s in %s at $%.4f an hour", i.ID, i.CapacityType, i.Type, i.Zone, float64(i.HourlyPrice)/1e6)
		}
		if i.Ended.After(since) {
			say("ec2: terminated %s%s", i.ID, owners[i.ID])
		}
	}
	for _, e := range s.Cloud.Events.Record()[seen:] {
		if e.Source == api.EventSource {
			say("event: %s", describe(e))
		}
	}
	queues := append(slices.Clone(workQueues), deployment.DeadQueue, deployment.GitHubQueue)
	if s.cluster != nil {
		queues = append(queues, deployment.PodsQueue)
	}
	for _, q := range queues {
		for _, m := range s.Cloud.SQS.List(sandbox.Demo.QueueName(q)) {
			var requeue reconcile.Requeue
			var sent struct {
				api.TypeMeta
				state.GitHubMessage
				Metadata api.ObjectMeta
			}
			_ = json.Unmarshal([]byte(strings.Trim(m.Body, "[]")), &sent) // any other message is left out
			switch {
			case !m.Sent.After(since):
			case q == deployment.DeadQueue:
				say("dead letter: %s", strings.ReplaceAll(m.Attributes[queue.ReasonAttribute].StringValue, "\n", "\n  "))
			case json.Unmarshal([]byte(m.Body), &requeue) == nil && requeue.Subject != "":
				say("wake for %s: %s", q, strings.Join(slices.Concat([]string{string(requeue.Subject)}, requeue.Names), " "))
			case sent.Job != nil:
				say("message for %s: job %d of %s is %s", q, sent.Job.ID, sent.Job.Repository, sent.Job.Phase)
			case sent.Kind != "":
				say("message for %s: %s %s", q, sent.Kind, sent.Metadata.Name)
			}
		}
	}
	if calls := s.GitHub.Stats().Calls; calls > 0 {
		say("github: %s", plural.Count(calls, "call"))
	}
	for _, r := range s.Responses() {
		say("cloudformation: %s", strings.TrimSpace(fmt.Sprintln(r.Status, r.PhysicalResourceID, r.Reason)))
	}
	snapshot, err := store.New(s.Cloud.Config("stage", nil), sandbox.Demo).Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	for _, class := range snapshot.AllClasses() {
		if class.Resolved.After(since) {
			say("table: class %s resolved", class.Name)
		}
	}
	if snapshot.Catalog().Updated.After(since) {
		say("table: catalog refreshed, with %d types", snapshot.Catalog().Types)
	}
	if snapshot.Cluster().Seen.After(since) {
		say("table: cluster read, with pending pods: %d", snapshot.Cluster().Pending)
	}
	if snapshot.Heartbeat().Swept.After(since) {
		say("table: sweep recorded")
	}
	return lines, nil
}

// watch runs an invocation, and returns its effects.
func (s *stage) watch(ctx context.Context, invoke func()) ([]string, error) {
	seen := len(s.Cloud.Events.Record())
	time.Sleep(time.Millisecond) // stored times are no finer
	since := time.Now()
	invoke()
	return s.effects(ctx, since, seen)
}

// describe gives an event's type and object, and what it says of the cause.
func describe(e eventsim.Event) string {
	var detail struct {
		Metadata  api.ObjectMeta
		MessageID string
		Status    struct {
			Reason, Message string
			Conditions      api.Conditions
		}
	}
	if err := json.Unmarshal(e.Detail, &detail); err != nil {
		return e.DetailType
	}
	line := e.DetailType + " " + cmp.Or(detail.Metadata.Name, detail.MessageID)
	if request := detail.Metadata.Labels[api.LabelRequest]; request != "" {
		line += " of request " + request
	}
	if draining := detail.Status.Conditions.Get("Draining"); draining.Status == api.True {
		return line + ": " + draining.Reason
	}
	if api.EventType(e.DetailType) == api.RequestWaiting {
		return line + ": " + detail.Status.Message
	}
	return line
}
