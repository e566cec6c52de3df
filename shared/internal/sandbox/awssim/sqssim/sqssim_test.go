package sqssim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
)

type queues struct {
	*testing.T
	*sqssim.Service
}

type reply struct {
	Error      string `json:"__type"`
	Attributes map[string]string
	Messages   []struct{ Body, ReceiptHandle string }
	Successful []struct{ ID string }
	Failed     []struct{ ID, Code string }
}

// run gives a test the queue "work", which gives up on a message after two receives.
func run(t *testing.T, test func(queues)) {
	synctest.Test(t, func(t *testing.T) {
		s := sqssim.New("us-east-1", "1")
		want(t, "error", s.CreateQueue(sqssim.Queue{Name: "dead"}), nil)
		want(t, "error", s.CreateQueue(sqssim.Queue{Name: "work", Visibility: time.Minute, DeadLetter: "dead", MaxReceives: 2}), nil)
		test(queues{t, s})
	})
}

// call sends further members of a request about the queue "work", in which ' stands for ".
func (q queues) call(action, format string, args ...any) (r reply) {
	body := strings.ReplaceAll("{'QueueUrl':'https://any.example/1/work'"+fmt.Sprintf(format, args...)+"}", "'", `"`)
	request, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("X-Amz-Target", "AmazonSQS."+action)
	q.ServeHTTP(w, request)
	want(q.T, "error", json.Unmarshal(w.Body.Bytes(), &r), nil)
	return r
}

func (q queues) send(bodies ...string) {
	for _, body := range bodies {
		want(q.T, "error", q.call("SendMessage", ",'MessageBody':'%s'", body).Error, "")
	}
}

func bodies(messages []sqssim.Message) (joined string) {
	for _, m := range messages {
		joined += m.Body
	}
	return joined
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func TestRefusals(t *testing.T) {
	half := strings.Repeat("x", 1<<19)
	for name, c := range map[string]struct{ action, request, code string }{
		"unknown action":    {"TagQueue", "", "UnknownOperationException"},
		"unknown parameter": {"SendMessage", ",'MessageBody':'a','Priority':1", "InvalidParameterValue"},
		"unknown queue":     {"SendMessage", ",'MessageBody':'a','QueueUrl':'http://h/2/work'", "QueueDoesNotExist"},
		"empty body":        {"SendMessage", "", "MissingParameter"},
		"control character": {"SendMessage", `,'MessageBody':'\u001b'`, "InvalidMessageContents"},
		"past 1 MiB":        {"SendMessage", ",'MessageBody':'x" + half + half + "'", "InvalidParameterValue"},
		"long delay":        {"SendMessage", ",'MessageBody':'a','DelaySeconds':901", "InvalidParameterValue"},
		"empty attribute":   {"SendMessage", ",'MessageBody':'a','MessageAttributes':{'a':{'DataType':'String'}}", "InvalidParameterValue"},
		"batch past 1 MiB":  {"SendMessageBatch", ",'Entries':[{'Id':'a','MessageBody':'" + half + "'},{'Id':'b','MessageBody':'x" + half + "'}]", "BatchRequestTooLong"},
		"one id twice":      {"DeleteMessageBatch", ",'Entries':[{'Id':'a'},{'Id':'a'}]", "BatchEntryIdsNotDistinct"},
		"empty batch":       {"SendMessageBatch", "", "EmptyBatchRequest"},
		"11 messages":       {"ReceiveMessage", ",'MaxNumberOfMessages':11", "InvalidParameterValue"},
		"made-up receipt":   {"DeleteMessage", ",'ReceiptHandle':'x'", "ReceiptHandleIsInvalid"},
		"unknown attribute": {"GetQueueAttributes", ",'AttributeNames':['Depth']", "InvalidAttributeName"},
	} {
		run(t, func(q queues) { want(q.T, name, q.call(c.action, "%s", c.request).Error, c.code) })
	}
}

func TestBatchEntriesFailByThemselves(t *testing.T) {
	run(t, func(q queues) {
		r := q.call("SendMessageBatch", `,'Entries':[{'Id':'a','MessageBody':'\u0000'},{'Id':'b','MessageBody':'b'}]`)
		want(q.T, "entries", fmt.Sprint(r.Failed, r.Successful), "[{a InvalidMessageContents}] [{b}]")
	})
}

func TestLongPollEndsWithAMessageOrItsWait(t *testing.T) {
	run(t, func(q queues) {
		poll := func() string {
			start := time.Now()
			return fmt.Sprint(len(q.call("ReceiveMessage", ",'WaitTimeSeconds':20").Messages), " after ", time.Since(start))
		}
		want(q.T, "empty queue", poll(), "0 after 20s")
		time.AfterFunc(time.Second, func() { q.call("SendMessage", ",'MessageBody':'a','DelaySeconds':5") })
		want(q.T, "delayed message", poll(), "1 after 6s")
	})
}

func TestOnlyTheLatestReceiptDeletes(t *testing.T) {
	run(t, func(q queues) {
		q.send("a")
		old := q.call("ReceiveMessage", "").Messages[0].ReceiptHandle
		want(q.T, "in flight", q.call("GetQueueAttributes", ",'AttributeNames':['All']").Attributes["ApproximateNumberOfMessagesNotVisible"], "1")
		q.call("ChangeMessageVisibility", ",'ReceiptHandle':'%s','VisibilityTimeout':0", old)
		latest := q.call("ReceiveMessage", "").Messages[0].ReceiptHandle
		q.call("DeleteMessage", ",'ReceiptHandle':'%s'", old)
		want(q.T, "after the old receipt", bodies(q.List("work")), "a")
		q.call("DeleteMessageBatch", ",'Entries':[{'Id':'a','ReceiptHandle':'%s'}]", latest)
		want(q.T, "after the latest", bodies(q.List("work")), "")
	})
}

func TestFinishFollowsLambda(t *testing.T) {
	failing := func(id string) events.SQSEventResponse {
		return events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{{ItemIdentifier: id}}}
	}
	run(t, func(q queues) {
		q.send("a", "b", "c")
		b := q.Take("work", 10)
		want(q.T, "failed by an error", bodies(q.Finish(b, events.SQSEventResponse{}, errors.New("crash"))), "abc")
		want(q.T, "failed by an unknown id", bodies(q.Finish(b, failing(""), nil)), "abc")
		want(q.T, "failed by id", bodies(q.Finish(b, failing(b.Event.Records[1].MessageId), nil)), "b")
		want(q.T, "left", bodies(q.List("work")), "b")
	})
}

func TestRedriveKeepsIDAndTimeUntilRetentionEnds(t *testing.T) {
	run(t, func(q queues) {
		q.send("a")
		first := q.List("work")[0]
		for _, count := range []int{1, 1, 0} {
			want(q.T, "received", len(q.Take("work", 10).Messages), count)
			want(q.T, "received while hidden", len(q.Take("work", 10).Messages), 0)
			time.Sleep(time.Minute)
		}
		r := q.Take("dead", 10).Event.Records[0]
		want(q.T, "dead letter", []string{r.MessageId, r.Attributes["SentTimestamp"], r.Attributes["DeadLetterQueueSourceArn"]},
			[]string{first.ID, fmt.Sprint(first.Sent.UnixMilli()), q.ARN("work")})
		time.Sleep(4 * 24 * time.Hour)
		want(q.T, "after retention", bodies(q.Take("dead", 10).Messages), "")
	})
}

func TestMessagesCanBeReorderedDelayedAndDuplicated(t *testing.T) {
	run(t, func(q queues) {
		q.send("a", "b", "c")
		m := q.Visible("work")
		q.Delay("work", m[1].Ref, time.Second)
		b := q.TakeChosen("work", m[2].Ref, m[1].Ref, m[0].Ref)
		want(q.T, "taken", bodies(b.Messages), "ca")
		q.Finish(b, events.SQSEventResponse{}, nil)
		q.Duplicate("work", m[0], 2*time.Second)
		due, _ := q.NextDue()
		want(q.T, "next due", time.Until(due), time.Second)
		time.Sleep(2 * time.Second)
		want(q.T, "late", bodies(q.Visible("work")), "ba")
		want(q.T, "the duplicate's id", q.Visible("work")[1].ID, m[0].ID)
	})
}
