package inbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// envelope is what a body may be besides manifests: an EventBridge event, or a requeue.
type envelope struct {
	ID         string          `json:"id"`
	Source     string          `json:"source"`
	DetailType string          `json:"detail-type"`
	Time       time.Time       `json:"time"`
	Detail     json.RawMessage `json:"detail"`
	Kind       string          `json:"kind"`
	reconcile.Requeue
}

func open(q deployment.Queue, record events.SQSMessage, now time.Time) *Message {
	attributes := map[string]string{}
	for name, a := range record.MessageAttributes {
		if a.StringValue != nil {
			attributes[name] = *a.StringValue
		}
	}
	m := &Message{record: record, origin: queue.OriginOf(record.MessageId, record.Attributes, attributes)}
	m.Sent = state.Sent{Time: m.origin.Sent}
	m.rejected = m.read(q)
	if m.Sent.Time.IsZero() || m.Sent.Time.After(now) {
		m.Sent.Time = now.UTC() // or a sender whose clock is ahead would override every later edit
	}
	return m
}

func (m *Message) read(q deployment.Queue) error {
	body, id := []byte(m.record.Body), m.origin.ID
	var e envelope
	if json.Unmarshal(body, &e) != nil {
		e = envelope{}
	}
	machine := m.origin.Machine
	isRequeue := e.Subject != "" || e.Names != nil && e.Kind == ""
	switch isEvent := e.DetailType != "" && e.Detail != nil; {
	case machine != "" && (isEvent && q == deployment.InstanceQueue || isRequeue):
		return forbidden("machine %.40s may only send a Signal about itself", machine)
	case isRequeue && e.Subject.Queue() == "":
		return nil // during a deploy it may be another release's, and the sweep finds whatever it named
	case isRequeue:
		if e.Subject.Queue() != q || len(e.Names) > reconcile.MaxRequeueNames {
			return forbidden("the %s queue takes no such requeue", q)
		}
		m.Requeue = e.Requeue
		return checkNames(e.Subject, e.Names)
	case isEvent && q == deployment.InstanceQueue && strings.HasPrefix(e.Source, "aws."):
		var err error
		m.EC2Event, err = readEC2Event(e)
		return err
	case isEvent:
		body, id = e.Detail, cmp.Or(e.ID, id)
		if e.Time.Unix() > 0 {
			// Capped at the time that it was queued, which a repeated delivery does not move.
			m.Sent = state.Sent{Time: e.Time.UTC(), Coarse: true}
			if queued := m.origin.Sent; !queued.IsZero() && e.Time.After(queued) {
				m.Sent.Time = queued
			}
		}
	}
	docs, err := manifest.Read("message", body)
	if err != nil {
		return err
	}
	for i, d := range docs {
		if err := permitted(q, machine, d.Manifest); err != nil {
			return err
		}
		if r, ok := d.Manifest.(*api.CapacityRequest); ok && r.Metadata.Name == "" {
			r.Metadata.Name = route.GeneratedName(r.Metadata.GenerateName, id, i)
		}
	}
	m.Documents = docs
	return nil
}

// checkNames keeps what could not be a key away from the table, where it would fail the whole batch.
func checkNames(subject reconcile.Subject, names []string) error {
	for _, name := range names {
		if len(name) > 100 || subject.Queue() == deployment.InstanceQueue && !instanceID.MatchString(name) {
			return fmt.Errorf("a requeue names %.40q, which is not one of %s", name, subject)
		}
	}
	return nil
}
