package sqssim

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const maxBatch = 10

// Send adds a message as SendMessage does, and returns its id.
func (s *Service) Send(queue, senderID, body string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.find(queue)
	if err != nil {
		return "", err
	}
	out, err := s.send(q, senderID, content{MessageBody: body})
	return out.MessageID, err
}

type sent struct {
	MessageID              string `json:"MessageId,omitempty"`
	MD5OfMessageBody       string `json:",omitempty"`
	MD5OfMessageAttributes string `json:",omitempty"`
}

func (s *Service) send(q *queue, senderID string, c content) (sent, error) {
	if err := c.check(); err != nil {
		return sent{}, err
	}
	delay, err := seconds("DelaySeconds", c.DelaySeconds, q.Delay, maxDelay)
	if err != nil {
		return sent{}, err
	}
	s.lastRef++
	m := &Message{
		Ref: s.lastRef, ID: uuid.NewSHA1(uuid.Nil, fmt.Append(nil, "message", s.lastRef)).String(),
		Body: c.MessageBody, Attributes: c.MessageAttributes, SenderID: senderID, Sent: time.Now(),
	}
	q.place(m, m.Sent.Add(delay))
	return sent{m.ID, digest([]byte(m.Body)), digestAttributes(m.Attributes)}, nil
}

func sender(r *http.Request) string {
	accessKey, _ := wire.Credential(r)
	return SenderID(accessKey)
}

type sendInput struct {
	address
	content
}

func (s *Service) sendMessage(r *http.Request, in *sendInput) (sent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.at(in.address)
	if err != nil {
		return sent{}, err
	}
	return s.send(q, sender(r), in.content)
}

type sendEntry struct {
	entryID
	content
}

func (s *Service) sendMessageBatch(r *http.Request, in *batchInput[sendEntry]) (batchOutput, error) {
	bytes := 0
	for _, e := range in.Entries {
		bytes += e.size()
	}
	if bytes > maxBytes {
		return batchOutput{}, refusal("BatchRequestTooLong", fmt.Sprintf("Batch requests cannot be longer than %d bytes.", maxBytes))
	}
	return runBatch(s, in, func(q *queue, e sendEntry) (sent, error) { return s.send(q, sender(r), e.content) })
}

type entryID struct {
	ID string `json:"Id"`
}

func (e entryID) id() entryID { return e }

type batchInput[Entry any] struct {
	address
	Entries []Entry
}

type batchOutput struct {
	Successful []success
	Failed     []failure `json:",omitempty"`
}

type success struct {
	entryID
	sent
}

type failure struct {
	entryID
	Code, Message string
	SenderFault   bool
}

// runBatch refuses a malformed batch whole. Otherwise each entry succeeds or fails by itself.
func runBatch[Entry interface{ id() entryID }](s *Service, in *batchInput[Entry], run func(*queue, Entry) (sent, error)) (batchOutput, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := batchOutput{Successful: []success{}}
	q, err := s.at(in.address)
	if err != nil {
		return out, err
	}
	ids := map[entryID]bool{}
	for _, e := range in.Entries {
		ids[e.id()] = true
		if !validName.MatchString(e.id().ID) {
			return out, refusal("InvalidBatchEntryId", "A batch entry id is 1 to 80 alphanumeric characters, hyphens and underscores.")
		}
	}
	switch n := len(in.Entries); {
	case n == 0:
		return out, refusal("EmptyBatchRequest", "There should be at least one entry in the request.")
	case n > maxBatch:
		return out, refusal("TooManyEntriesInBatchRequest", "Maximum number of entries per request are 10.")
	case n > len(ids):
		return out, refusal("BatchEntryIdsNotDistinct", "Two or more batch entries have the same Id.")
	}
	for _, e := range in.Entries {
		result, err := run(q, e)
		if refused, failed := errors.AsType[*wire.Error](err); failed {
			out.Failed = append(out.Failed, failure{e.id(), refused.Code, refused.Message, true})
		} else {
			out.Successful = append(out.Successful, success{e.id(), result})
		}
	}
	return out, nil
}
