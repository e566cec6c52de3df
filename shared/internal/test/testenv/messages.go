package testenv

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
)

// Send sends a message as a user, and returns its id.
func (s *Stack) Send(q deployment.Queue, body string) string {
	s.world.T.Helper()
	return s.SendAs("user", q, body)
}

// SendAs sends a message as some caller. An instance id sends as that machine.
func (s *Stack) SendAs(sender string, q deployment.Queue, body string) string {
	s.world.T.Helper()
	id, err := s.world.Cloud.SQS.Send(s.Deployment.QueueName(q), sqssim.SenderID(sender), body)
	s.world.check(err)
	return id
}

// Put puts an event on the deployment's bus, and returns its id.
func (s *Stack) Put(detailType api.EventType, detail string) string {
	s.world.T.Helper()
	id, err := s.world.Cloud.Events.Put(s.Deployment.Prefix(), "test", string(detailType), detail)
	s.world.check(err)
	return id
}

// Events returns the events that the workers have sent, oldest first: those of the given types, or else all.
func (s *Stack) Events(types ...api.EventType) []eventsim.Event {
	return slices.DeleteFunc(s.world.Cloud.Events.Record(), func(e eventsim.Event) bool {
		wanted := len(types) == 0 || slices.Contains(types, api.EventType(e.DetailType))
		return !wanted || e.Bus != s.Deployment.Prefix() || e.Source != api.EventSource
	})
}

// Queued returns the messages in a queue, hidden ones included.
func (s *Stack) Queued(q deployment.Queue) []sqssim.Message {
	return s.world.Cloud.SQS.List(s.Deployment.QueueName(q))
}

// DeadLetter is a message in the dead-letter queue.
type DeadLetter struct {
	sqssim.Message
	// Reason is why a worker rejected it, or empty if SQS moved it there after too many failures.
	Reason string
}

// DeadLetters returns the dead-letter queue's messages, oldest first.
func (s *Stack) DeadLetters() (letters []DeadLetter) {
	for _, m := range s.Queued(deployment.DeadQueue) {
		letters = append(letters, DeadLetter{m, m.Attributes[queue.ReasonAttribute].StringValue})
	}
	return letters
}
