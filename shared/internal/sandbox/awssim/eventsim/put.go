package eventsim

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxEntries    = 10
	maxBytes      = 1 << 20 // a request's entries must come to less
	maxDetailType = 128
	maxSource     = 256
	timeBytes     = 14           // what an entry's Time counts for
	maxTime       = 253402300799 // the end of the year 9999
)

type entry struct {
	EventBusName, Source, DetailType, Detail, TraceHeader string
	Resources                                             []string
	Time                                                  *float64
}

type result struct {
	EventID      string `json:"EventId,omitempty"`
	ErrorCode    string `json:",omitempty"`
	ErrorMessage string `json:",omitempty"`
}

type putInput struct{ Entries []entry }

type putOutput struct {
	FailedEntryCount int
	Entries          []result
}

// Put sends one event as PutEvents does, and returns its id.
func (s *Service) Put(bus, source, detailType, detail string) (string, error) {
	out, err := s.putEvents(nil, &putInput{[]entry{{EventBusName: bus, Source: source, DetailType: detailType, Detail: detail}}})
	if err != nil {
		return "", err
	}
	if r := out.Entries[0]; r.ErrorCode != "" {
		return "", &wire.Error{Code: r.ErrorCode, Message: r.ErrorMessage}
	}
	return out.Entries[0].EventID, nil
}

func (s *Service) putEvents(_ *http.Request, in *putInput) (out putOutput, err error) {
	if err := in.check(); err != nil {
		return out, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range in.Entries {
		r := s.put(e)
		if r.ErrorCode != "" {
			out.FailedEntryCount++
		}
		out.Entries = append(out.Entries, r)
	}
	return out, nil
}

func (in *putInput) check() error {
	bytes := 0
	for _, e := range in.Entries {
		if len(e.DetailType) > maxDetailType || len(e.Source) > maxSource {
			return invalid("DetailType takes at most %d characters, and Source %d", maxDetailType, maxSource)
		}
		bytes += len(e.Source) + len(e.DetailType) + len(e.Detail) + len(strings.Join(e.Resources, ""))
		if e.Time != nil {
			bytes += timeBytes
			if *e.Time < 0 || *e.Time > maxTime {
				return invalid("Time is out of range")
			}
		}
	}
	switch {
	case len(in.Entries) == 0 || len(in.Entries) > maxEntries:
		return invalid("Entries must have 1 to %d members, not %d", maxEntries, len(in.Entries))
	case bytes >= maxBytes:
		return invalid("Total size of the entries in the request is over the limit.")
	case !slices.ContainsFunc(in.Entries, entry.complete):
		return invalid("No entry has all of Detail, DetailType and Source")
	}
	return nil
}

func (e entry) complete() bool { return e.Source != "" && e.DetailType != "" && e.Detail != "" }

func (s *Service) put(e entry) result {
	detail := []byte(e.Detail)
	switch {
	case !e.complete():
		return result{ErrorCode: "InvalidArgument", ErrorMessage: "Detail, DetailType and Source are required arguments."}
	case strings.HasPrefix(e.Source, "aws."):
		return result{ErrorCode: "NotAuthorizedForSourceException", ErrorMessage: "Not authorized for the source."}
	case !json.Valid(detail) || !strings.HasPrefix(strings.TrimSpace(e.Detail), "{"):
		return result{ErrorCode: "MalformedDetail", ErrorMessage: "Detail is malformed."}
	}
	event := Event{Bus: s.busName(e.EventBusName), Source: e.Source, DetailType: e.DetailType, Resources: e.Resources, Detail: detail}
	if e.Time != nil {
		event.Time = time.Unix(int64(*e.Time), 0)
	}
	event = s.envelop(event)
	if s.faults.Fail != nil && s.faults.Fail(event) {
		return result{ErrorCode: "InternalFailure", ErrorMessage: "The request has failed because of an internal error."}
	}
	s.publish(event)
	return result{EventID: event.ID}
}
