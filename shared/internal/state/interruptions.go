package state

import "time"

const (
	// A spot offering is avoided for firstAvoidance once it has lost two machines, and twice as long with each further one.
	firstAvoidance   = 30 * time.Minute
	longestAvoidance = 2 * time.Hour
	// interruptionMemory is how long after its last interruption an offering starts afresh.
	interruptionMemory = 3 * time.Hour
)

// Interruptions counts the machines that EC2 has lately taken back from one spot offering.
type Interruptions struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// AvoidedUntil is zero after a single interruption, which can happen anywhere.
func (i Interruptions) AvoidedUntil() time.Time {
	if i.Count < 2 {
		return never
	}
	doublings := min(i.Count-2, 8)
	return i.Last.Add(min(firstAvoidance<<doublings, longestAvoidance))
}

// Avoids reports whether a spot offering keeps being interrupted, so that launches should prefer any other.
func (s *UnavailableOfferings) Avoids(key UnavailableKey, now time.Time) bool {
	return now.Before(s.Interruptions[string(key)].AvoidedUntil())
}

func (s *UnavailableOfferings) countInterruption(key UnavailableKey, now time.Time) {
	if last, known := s.Interruptions[string(key)]; known || len(s.Interruptions) < maxUnavailable {
		put(&s.Interruptions, string(key), Interruptions{last.Count + 1, now})
	}
}
