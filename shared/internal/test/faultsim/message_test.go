package faultsim

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
)

// message is something that the test has sent.
type message struct {
	stack *stack
	// id is the one that generated names come from.
	id, body string
	// acknowledged is when a worker first let SQS delete it. By then it must have taken effect.
	sent, acknowledged time.Time
	// invalid messages must be rejected, and no others may be.
	invalid, rejectionHeard bool
}

func encode(manifests ...api.Manifest) string {
	var documents []string
	for _, m := range manifests {
		documents = append(documents, string(must(json.Marshal(m))))
	}
	return strings.Join(documents, "\n---\n")
}

func deletion(kind api.Kind, name string) *api.Delete {
	return &api.Delete{TypeMeta: api.TypeOf(api.KindDelete), Target: api.Ref{Kind: kind, Name: name}}
}

// send sends manifests as a user: to the queue, or now and then through the bus.
func (w *world) send(s *stack, q deployment.Queue, manifests ...api.Manifest) *message {
	body := encode(manifests...)
	if len(manifests) > 1 || !w.chance(0.2) {
		return w.sendAs("user", s, q, body)
	}
	detailType := api.SendCapacity
	if q == deployment.NodeClassQueue {
		detailType = api.SendNodeClass
	}
	id := must(w.cloud.Events.Put(s.Prefix(), "test", string(detailType), body))
	queued := w.cloud.SQS.List(s.QueueName(q))
	m := queued[slices.IndexFunc(queued, func(m sqssim.Message) bool { return strings.Contains(m.Body, id) })]
	w.logBody(body, "user puts on the bus of %s", s.Name)
	w.messages[m.ID] = &message{stack: s, id: id, body: m.Body, sent: time.Now()}
	return w.messages[m.ID]
}

func (w *world) sendAs(sender string, s *stack, q deployment.Queue, body string) *message {
	id := must(w.cloud.SQS.Send(s.QueueName(q), sqssim.SenderID(sender), body))
	w.logBody(body, "%s sends to %s", sender, s.QueueName(q))
	w.messages[id] = &message{stack: s, id: id, body: body, sent: time.Now()}
	return w.messages[id]
}

// deadLetter returns the message's copy in the dead queue. Its reason is empty if SQS moved it there.
func (w *world) deadLetter(m *message) (reason string, dead bool) {
	for _, letter := range w.cloud.SQS.List(m.stack.QueueName(deployment.DeadQueue)) {
		attributes := map[string]string{}
		for name, a := range letter.Attributes {
			attributes[name] = a.StringValue
		}
		if w.messages[queue.OriginOf(letter.ID, nil, attributes).ID] == m && letter.Body == m.body {
			if reason, dead = attributes[queue.ReasonAttribute], true; reason != "" {
				break
			}
		}
	}
	return reason, dead
}

func (w *world) acknowledged(m *message) {
	note(&m.acknowledged)
	switch reason, _ := w.deadLetter(m); {
	case m.invalid && reason == "":
		w.fail(noMessageLost, "an invalid message was acknowledged, and is not in the dead queue with a reason: %s", m.body)
	case !m.invalid && reason != "":
		w.fail(noMessageLost, "a valid message was rejected (%s): %s", reason, m.body)
	}
}

// copies is the messages that say one thing.
type copies []*message

func (c copies) sent() time.Time {
	if len(c) == 0 {
		return time.Time{}
	}
	return c[0].sent
}

func (c copies) acknowledgedBy(t time.Time) bool {
	return slices.ContainsFunc(c, func(m *message) bool { return by(m.acknowledged, t) })
}
