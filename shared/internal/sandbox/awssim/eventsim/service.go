// Package eventsim simulates EventBridge's buses, and rules that target SQS queues.
package eventsim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Protocol is EventBridge's wire format.
var Protocol = wire.Protocol{Target: "AWSEvents", Version: "1.1", Invalid: "ValidationException"}

// DefaultBus is the account's bus, on which AWS's own events arrive.
const DefaultBus = "default"

// recordBytes bounds the record of events, so that a sandbox can run for days.
const recordBytes = 64 << 20

// Event is an event in the envelope that targets receive.
type Event struct {
	Bus        string          `json:"-"`
	Version    string          `json:"version"`
	ID         string          `json:"id"`
	DetailType string          `json:"detail-type"`
	Source     string          `json:"source"`
	Account    string          `json:"account"`
	Time       time.Time       `json:"time"`
	Region     string          `json:"region"`
	Resources  []string        `json:"resources"`
	Detail     json.RawMessage `json:"detail"`
}

// Faults choose events to mistreat. A nil function chooses none, and none may call the service.
type Faults struct {
	// Drop loses an event after accepting it: it is neither delivered nor recorded.
	Drop func(Event) bool
	// Fail answers an entry of PutEvents with InternalFailure.
	Fail func(Event) bool
}

// Service is one region's EventBridge.
type Service struct {
	region, account string
	deliver         func(queueARN, body string)
	actions         map[string]wire.Action

	mu       sync.Mutex
	buses    map[string]*bus
	faults   Faults
	count    int
	record   []Event
	recorded int // bytes
}

// New returns a service that has only the default bus. It calls deliver for each target of each event.
func New(region, account string, deliver func(queueARN, body string)) *Service {
	s := &Service{region: region, account: account, deliver: deliver, buses: map[string]*bus{DefaultBus: {}}}
	s.actions = map[string]wire.Action{
		"CreateEventBus": wire.Handle(s.createEventBus),
		"PutRule":        wire.Handle(s.putRule),
		"PutTargets":     wire.Handle(s.putTargets),
		"PutEvents":      wire.Handle(s.putEvents),
	}
	return s
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { Protocol.Serve(w, r, s.actions) }

// SetFaults replaces the faults in force.
func (s *Service) SetFaults(f Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = f
}

// Record returns the latest events of all buses, oldest first.
func (s *Service) Record() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.record)
}

// Emit puts one of AWS's own events on the default bus. Its detail must be JSON.
func (s *Service) Emit(source, detailType string, resources []string, detail []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(s.envelop(Event{Bus: DefaultBus, Source: source, DetailType: detailType, Resources: resources, Detail: detail}))
}

func (s *Service) envelop(e Event) Event {
	s.count++
	e.Version, e.Account, e.Region = "0", s.account, s.region
	e.ID = uuid.NewSHA1(uuid.Nil, fmt.Append(nil, "event", s.count)).String()
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e.Time, e.Resources = e.Time.UTC().Truncate(time.Second), append([]string{}, e.Resources...)
	return e
}

// publish swallows an event for a bus that does not exist, as EventBridge does.
func (s *Service) publish(e Event) {
	b := s.buses[e.Bus]
	if b == nil || s.faults.Drop != nil && s.faults.Drop(e) {
		return
	}
	s.remember(e)
	if targets := b.targets(e); len(targets) > 0 {
		body := e.String()
		for _, arn := range targets {
			s.deliver(arn, body)
		}
	}
}

func (s *Service) remember(e Event) {
	const envelopeBytes = 512
	s.record, s.recorded = append(s.record, e), s.recorded+envelopeBytes+len(e.Detail)
	for s.recorded > recordBytes {
		s.recorded -= envelopeBytes + len(s.record[0].Detail)
		s.record[0], s.record = Event{}, s.record[1:]
	}
}

// String returns the event as a target receives it.
func (e Event) String() string {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(e); err != nil {
		panic(fmt.Sprintf("eventsim: encoding a %q event: %v", e.DetailType, err))
	}
	return string(bytes.TrimSpace(body.Bytes()))
}

func invalid(format string, args ...any) error {
	return wire.Errorf(Protocol.Invalid, format, args...)
}
