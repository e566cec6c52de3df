package sqssim

import "time"

// List returns every message of a queue, soonest visible first, without receiving it.
func (s *Service) List(queue string) (messages []Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.must(queue).each(time.Now(), func(m *Message) bool {
		messages = append(messages, *m)
		return true
	})
	return messages
}

// Visible is List without the messages that are delayed or in flight.
func (s *Service) Visible(queue string) (messages []Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.must(queue).each(now, func(m *Message) bool {
		if m.VisibleAt.After(now) {
			return false
		}
		messages = append(messages, *m)
		return true
	})
	return messages
}

// Delay makes a message visible d from now, be that sooner or later. It reports whether the message is there.
func (s *Service) Delay(queue string, ref Ref, d time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.must(queue)
	m := q.byRef[ref]
	if m != nil {
		q.place(m, time.Now().Add(d))
	}
	return m != nil
}

// Duplicate adds a copy of a message, with its id and time, that turns visible d from now.
// The original may have been deleted: SQS delivers at least once.
func (s *Service) Duplicate(queue string, m Message, d time.Duration) Ref {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastRef++
	m.Ref, m.Receives, m.FirstReceived, m.received = s.lastRef, 0, time.Time{}, time.Time{}
	s.must(queue).place(&m, time.Now().Add(d))
	return m.Ref
}
