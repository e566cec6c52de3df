package queue

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// Attributes of a dead letter. The last three stay with it when it is sent again.
const (
	ReasonAttribute = "reason"
	QueueAttribute  = "queue"
	// ForbiddenAttribute marks what was refused for its sender or its queue, and is never sent again.
	ForbiddenAttribute = "forbidden"

	idAttribute      = "firstID"
	sentAttribute    = "firstSent"
	machineAttribute = "machine"
)

// MessageOrigin is where and when a message first came from.
type MessageOrigin struct {
	ID   string
	Sent time.Time
	// Machine is the sender's instance id, if the sender is an EC2 instance.
	Machine string
}

// plainID matches the ids of messages and instances. SQS documents 100 characters as the most for its own.
var plainID = regexp.MustCompile(`^[-\w+=,.@]{1,100}$`)

// OriginOf reads a message's origin. Any sender can set attributes, so they can only make a message older
// or its sender weaker. They end up in keys and events, so one that no worker could have written is ignored.
func OriginOf(id string, system, attributes map[string]string) MessageOrigin {
	p := MessageOrigin{ID: id, Sent: millis(system["SentTimestamp"])}
	if machine := attributes[machineAttribute]; plainID.MatchString(machine) {
		p.Machine = machine
	}
	if first := attributes[idAttribute]; plainID.MatchString(first) {
		p.ID = first
	}
	if first := millis(attributes[sentAttribute]); !first.IsZero() && first.Before(p.Sent) {
		p.Sent = first
	}
	sender := system["SenderId"]
	if i := strings.LastIndexByte(sender, ':'); i >= 0 && strings.HasPrefix(sender[i+1:], "i-") {
		p.Machine = sender[i+1:]
	}
	return p
}

// Attributes returns the attributes that keep the origin on a copy of the message.
func (p MessageOrigin) Attributes() map[string]string {
	return map[string]string{idAttribute: p.ID, sentAttribute: strconv.FormatInt(p.Sent.UnixMilli(), 10), machineAttribute: p.Machine}
}

// DeadLetterMessage returns the copy of a rejected message that goes to the dead-letter queue.
func DeadLetterMessage(body string, p MessageOrigin, from deployment.Queue, reason string, forbidden bool) Message {
	attributes := p.Attributes()
	attributes[ReasonAttribute], attributes[QueueAttribute] = reason, string(from)
	if forbidden {
		attributes[ForbiddenAttribute] = "true"
	}
	m := Message{Body: body, Attributes: attributes}
	// SQS counts attributes in a message's size. A body this long is not a valid manifest, so it is safe to truncate.
	if excess := m.size() - maxMessageBytes; excess > 0 && excess < len(body) {
		m.Body = strings.ToValidUTF8(body[:len(body)-excess], "")
	}
	return m
}

func millis(text string) time.Time {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(n).UTC()
}
