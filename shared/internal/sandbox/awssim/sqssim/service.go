// Package sqssim simulates SQS's standard queues, and the poller that feeds them to Lambda.
//
// Methods that name a queue and return no error panic if it does not exist.
package sqssim

import (
	"net/http"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Protocol is SQS's wire format.
var Protocol = wire.Protocol{Target: "AmazonSQS", Version: "1.0", Invalid: "InvalidParameterValue"}

// Service is one region's SQS.
type Service struct {
	region, account string
	actions         map[string]wire.Action

	mu      sync.Mutex
	queues  map[string]*queue
	lastRef Ref
}

// New returns a service with no queues.
func New(region, account string) *Service {
	s := &Service{region: region, account: account, queues: map[string]*queue{}}
	s.actions = map[string]wire.Action{
		"CreateQueue":             wire.Handle(s.createQueue),
		"GetQueueUrl":             wire.Handle(s.getQueueURL),
		"GetQueueAttributes":      wire.Handle(s.getQueueAttributes),
		"ListQueues":              wire.Handle(s.listQueues),
		"PurgeQueue":              wire.Handle(s.purgeQueue),
		"SendMessage":             wire.Handle(s.sendMessage),
		"SendMessageBatch":        wire.Handle(s.sendMessageBatch),
		"ReceiveMessage":          wire.Handle(s.receiveMessage),
		"DeleteMessage":           wire.Handle(s.deleteMessage),
		"DeleteMessageBatch":      wire.Handle(s.deleteMessageBatch),
		"ChangeMessageVisibility": wire.Handle(s.changeMessageVisibility),
	}
	return s
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { Protocol.Serve(w, r, s.actions) }

// SenderID is the SenderId of a caller's messages. Each access key stands for a session
// of one role, so the key "i-0abc" acts as that machine.
func SenderID(accessKey string) string { return "ROLEID:" + accessKey }

// ARN returns a queue's ARN.
func (s *Service) ARN(queue string) string {
	return "arn:aws:sqs:" + s.region + ":" + s.account + ":" + queue
}

// NextDue returns when the next delayed or received message turns visible.
func (s *Service) NextDue() (due time.Time, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, q := range s.queues {
		if at, hidden := q.nextVisible(now); hidden && (!found || at.Before(due)) {
			due, found = at, true
		}
	}
	return due, found
}

func (s *Service) find(name string) (*queue, error) {
	if q := s.queues[name]; q != nil {
		return q, nil
	}
	return nil, &wire.Error{Code: "QueueDoesNotExist", QueryCode: legacy + "NonExistentQueue", Message: "The specified queue does not exist."}
}

func (s *Service) must(name string) *queue {
	q, err := s.find(name)
	if err != nil {
		panic("sqssim: no queue " + name)
	}
	return q
}

const legacy = "AWS.SimpleQueueService."

// refusal returns an error of the kind whose code clients report with the legacy prefix.
func refusal(code, message string) error {
	return &wire.Error{Code: code, QueryCode: legacy + code, Message: message}
}

func invalid(format string, args ...any) error {
	return wire.Errorf(Protocol.Invalid, format, args...)
}

// seconds checks an optional parameter.
func seconds(name string, given *int, fallback, limit time.Duration) (time.Duration, error) {
	if given == nil {
		return fallback, nil
	}
	if *given < 0 || *given > int(limit.Seconds()) {
		return 0, invalid("Value %d for parameter %s is invalid. Reason: Must be between 0 and %.0f.", *given, name, limit.Seconds())
	}
	return time.Duration(*given) * time.Second, nil
}
