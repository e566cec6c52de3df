package command_test

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

const deadQueue = "fleetwright-demo-dead"

type letter struct{ MessageID, Queue, Action string }

func TestRetryEndsWhenLettersComeStraightBack(t *testing.T) {
	s, cfg := start(t, sandbox.Options{})
	ids, err := queue.New(cfg, sandbox.Demo).Send(t.Context(), deployment.CapacityQueue, queue.Message{Body: "nonsense"}, queue.Message{Body: class})
	check(t, err)
	bothVisible := func() bool { return len(s.Cloud.SQS.Visible(deadQueue)) == 2 }
	eventually(t, "two dead letters", bothVisible)
	has(t, ok(t, "status"), "2 dead letters")
	for _, c := range []struct{ line, action string }{{"retry --dry-run", "would-resend"}, {"retry", "resent"}} {
		got := items[letter](t, c.line)
		if len(got) != 2 || !slices.Contains(got, letter{ids[0], "capacity", c.action}) || !slices.Contains(got, letter{ids[1], "capacity", "kept-forbidden"}) {
			t.Errorf("%s: got %v", c.line, got)
		}
		eventually(t, "the letters again", bothVisible)
	}
}

func TestRetryKeepsThePostmarkAndTheFirstQueue(t *testing.T) {
	s, cfg := start(t, sandbox.Options{NoWorkers: true})
	b, queues := queue.New(cfg, sandbox.Demo), sqs.NewFromConfig(cfg)
	receive := func(q deployment.Queue) []types.Message {
		url, err := queues.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String(sandbox.Demo.QueueName(q))})
		check(t, err)
		out, err := queues.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: url.QueueUrl, MaxNumberOfMessages: 10, MessageAttributeNames: []string{"All"}})
		check(t, err)
		for _, m := range out.Messages {
			_, err := queues.ChangeMessageVisibility(t.Context(), &sqs.ChangeMessageVisibilityInput{QueueUrl: url.QueueUrl, ReceiptHandle: m.ReceiptHandle})
			check(t, err)
		}
		return out.Messages
	}
	// The first catalog has woken the capacity function, and no worker takes that message here.
	capacity, err := queues.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String(sandbox.Demo.QueueName(deployment.CapacityQueue))})
	check(t, err)
	_, err = queues.PurgeQueue(t.Context(), &sqs.PurgeQueueInput{QueueUrl: capacity.QueueUrl})
	check(t, err)

	// What SQS itself gives up on still has the attributes that its sender chose.
	_, err = b.Send(t.Context(), deployment.CapacityQueue, queue.Message{Body: "redriven", Attributes: map[string]string{"queue": "nodeclass"}})
	check(t, err)
	for range deployment.MaxReceiveCount + 1 {
		receive(deployment.CapacityQueue)
	}
	origin := queue.MessageOrigin{ID: "first", Sent: time.Now().Add(-time.Hour), Machine: "i-0123456789abcdef0"}
	_, err = b.Send(t.Context(), deployment.DeadQueue,
		queue.DeadLetterMessage("rejected", origin, deployment.InstanceQueue, "why", false),
		queue.Message{Body: "undelivered", Attributes: map[string]string{"TARGET_ARN": s.Cloud.SQS.ARN("fleetwright-demo-nodeclass")}},
		queue.Message{Body: "stray"})
	check(t, err)

	has(t, ok(t, "retry"), "kept-unknown-queue")
	for q, want := range map[deployment.Queue]string{"capacity": "redriven", "instance": "rejected", "nodeclass": "undelivered", "dead": "stray"} {
		if got := receive(q); len(got) != 1 || *got[0].Body != want {
			t.Fatalf("queue %s holds %d messages, want only %q", q, len(got), want)
		}
	}
	got := map[string]string{}
	for name, a := range receive(deployment.InstanceQueue)[0].MessageAttributes {
		got[name] = *a.StringValue
	}
	if diff := cmp.Diff(origin.Attributes(), got); diff != "" {
		t.Error(diff)
	}
}
