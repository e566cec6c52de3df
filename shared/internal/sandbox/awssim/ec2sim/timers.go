package ec2sim

import (
	"container/heap"
	"time"
)

type timer struct {
	due   time.Time
	order uint64
	fire  func()
}

// timers is a heap, earliest first.
type timers struct {
	pending []timer
	added   uint64
}

func (t *timers) Len() int      { return len(t.pending) }
func (t *timers) Swap(i, j int) { t.pending[i], t.pending[j] = t.pending[j], t.pending[i] }
func (t *timers) Push(x any)    { t.pending = append(t.pending, x.(timer)) }

func (t *timers) Less(i, j int) bool {
	a, b := t.pending[i], t.pending[j]
	return a.due.Before(b.due) || a.due.Equal(b.due) && a.order < b.order
}

func (t *timers) Pop() any {
	last := t.pending[len(t.pending)-1]
	t.pending = t.pending[:len(t.pending)-1]
	return last
}

func (s *Service) after(d time.Duration, fire func()) {
	s.timers.added++
	heap.Push(&s.timers, timer{due: s.now.Add(d), order: s.timers.added, fire: fire})
}

// advance fires each timer at its own time, so the result does not depend on how often anyone looks.
func (s *Service) advance(now time.Time) {
	for s.timers.Len() > 0 && !s.timers.pending[0].due.After(now) {
		t := heap.Pop(&s.timers).(timer)
		s.now = t.due
		t.fire()
	}
	s.now = now
}

// Tick applies the changes of state that are due. Every request and control does so too.
func (s *Service) Tick() { s.enter()() }

// NextDue returns when Tick next has work.
func (s *Service) NextDue() (time.Time, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timers.Len() == 0 {
		return time.Time{}, false
	}
	return s.timers.pending[0].due, true
}
