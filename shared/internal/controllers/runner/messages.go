package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// message is a body on the github queue: a GitHubMessage, or one of the deployment's own events.
type message struct {
	state.GitHubMessage
	Type   api.EventType `json:"detail-type"`
	Detail struct {
		Metadata api.ObjectMeta `json:"metadata"`
	} `json:"detail"`
}

// request returns the name of the runner's request that an event is about, or "".
func (m message) request() string {
	name := m.Detail.Metadata.Labels[api.LabelRequest]
	if m.Type == api.RequestWaiting {
		name = m.Detail.Metadata.Name
	}
	if !strings.HasPrefix(name, runners.RequestPrefix) {
		return ""
	}
	return name
}

func readMessage(body string) (m message, _ error) {
	if err := json.Unmarshal([]byte(body), &m); err != nil {
		return m, fmt.Errorf("the github queue takes only what the deployment itself sends: %w", err)
	}
	if m.Type == "" && m.GitHubMessage == (state.GitHubMessage{}) || m.Job != nil && m.Job.ID <= 0 || len(m.Profile) > 100 {
		return m, errors.New("the github queue takes only what the deployment itself sends: send manifests to the nodeclass or capacity queue")
	}
	return m, nil
}

// Handle handles a batch of the github queue. Only a job's report is ever delivered
// again: the other messages only name what to reconcile, and the schedule reconciles everything.
func (c *Controller) Handle(ctx context.Context, run *reconcile.Run, batch events.SQSEvent) events.SQSEventResponse {
	response := events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{}}
	fail := func(record events.SQSMessage, err error) {
		redeliver(ctx, run, record, err)
		response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: record.MessageId})
	}
	messages := make([]message, len(batch.Records))
	for i, record := range batch.Records {
		if m, err := readMessage(record.Body); err == nil {
			messages[i] = m
		} else if err := deadLetter(ctx, run, record, err); err != nil {
			fail(record, err)
		}
	}
	unstored := c.handle(ctx, run, messages)
	for i, m := range messages {
		if m.Job != nil && unstored[m.Job.ID] != nil {
			fail(batch.Records[i], unstored[m.Job.ID])
		}
	}
	return response
}

// handle returns why each report that could not be stored was not.
func (c *Controller) handle(ctx context.Context, run *reconcile.Run, messages []message) (unstored map[int64]error) {
	todo := &agenda{}
	var requests []string
	var resync, edited bool
	for _, m := range messages {
		switch {
		case m.Job != nil:
			todo.report(*m.Job)
		case m.Profile != "":
			todo.of(m.Profile)
		case m.request() != "":
			requests = append(requests, m.request())
		}
		resync, edited = resync || m.Resync, edited || m.Type == api.RunnerProfileApplied
	}
	if len(todo.reports)+len(todo.work)+len(requests) == 0 && !resync && !edited {
		return nil // most events are about other machines
	}
	w, err := c.start(ctx, run)
	if err != nil {
		return failAll(todo.reports, err)
	}
	w.logDeferred(ctx, w.findRunners(ctx, todo, requests))
	unstored = w.reconcileAll(ctx, todo)
	if edited {
		w.logDeferred(ctx, w.resync(ctx, profileEdited))
	} else if resync {
		w.logDeferred(ctx, w.resync(ctx, waiting))
	}
	w.logDeferred(ctx, c.scheduleResync(ctx, w, resync))
	return unstored
}

// findRunners adds the sets that have those requests to the agenda.
func (w *worker) findRunners(ctx context.Context, todo *agenda, requests []string) error {
	if len(requests) == 0 {
		return nil
	}
	sets, err := w.Store.RunnerSets(ctx)
	for _, set := range sets {
		for _, r := range set.Runners {
			if slices.Contains(requests, r.Request) {
				work := todo.of(set.Profile)
				work.observe = append(work.observe, r.Request)
			}
		}
	}
	return err
}

func (w *worker) logDeferred(ctx context.Context, err error) {
	if err != nil {
		w.Log.WarnContext(ctx, "work left for the next resync", "error", err)
	}
}

func (w *worker) requeue(ctx context.Context, m state.GitHubMessage, delay time.Duration) error {
	body, err := json.Marshal(m)
	if err == nil {
		_, err = w.Queues.Send(ctx, deployment.GitHubQueue, queue.Message{Body: string(body), Delay: delay})
	}
	return err
}

var redeliveryBackoff = backoff.Policy{Base: 4 * time.Second, Cap: 15 * time.Minute}

func redeliver(ctx context.Context, run *reconcile.Run, record events.SQSMessage, cause error) {
	receives, _ := strconv.Atoi(record.Attributes["ApproximateReceiveCount"])
	err := run.Queues.Redeliver(ctx, deployment.GitHubQueue, record.ReceiptHandle, redeliveryBackoff.Delay(receives-1, record.MessageId))
	run.Log.ErrorContext(ctx, "message will be delivered again", "messageID", record.MessageId, "error", errors.Join(cause, err))
}

func deadLetter(ctx context.Context, run *reconcile.Run, record events.SQSMessage, reason error) error {
	origin := queue.OriginOf(record.MessageId, record.Attributes, nil)
	run.Log.WarnContext(ctx, "message rejected", "messageID", origin.ID, "reason", reason)
	_, err := run.Queues.Send(ctx, deployment.DeadQueue, queue.DeadLetterMessage(record.Body, origin, deployment.GitHubQueue, reason.Error(), true))
	return err
}
