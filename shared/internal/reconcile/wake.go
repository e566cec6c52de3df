package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Wake is the workers' own message: "look at these". It carries no decision, so
// a lost, repeated or forged one does no harm.
type Wake struct {
	Subject Subject  `json:"fleetwrightWake"`
	Names   []string `json:"names,omitempty"`
	Hops    int      `json:"hops,omitempty"`
}

// Subject is what a Wake names.
type Subject string

// The subjects. Waiters has no names.
const (
	Classes     Subject = "classes"
	Pools       Subject = "pools"
	StaticPools Subject = "staticPools"
	Requests    Subject = "requests"
	Launches    Subject = "launches"
	Waiters     Subject = "waiters"
	Claims      Subject = "claims"
	// Suspects are claims to compare with EC2 though nothing is due.
	Suspects Subject = "suspects"
)

// Queue returns the queue that takes wakes for the subject, or "" for an unknown one.
func (s Subject) Queue() deployment.Queue {
	switch s {
	case Classes, Pools:
		return deployment.NodeClassQueue
	case StaticPools, Requests, Launches, Waiters:
		return deployment.CapacityQueue
	case Claims, Suspects:
		return deployment.InstanceQueue
	default:
		return ""
	}
}

const (
	// Horizon is how far ahead wakes are sent. What is due later, the sweep of that minute finds.
	Horizon = time.Minute
	// maxHops ends a chain of wakes, so that no fault can keep workers waking each other. The sweep starts the next.
	maxHops = 8
	// MaxWakeNames keeps the work of one message well within an invocation.
	MaxWakeNames = 100
)

type alarm struct {
	subject Subject
	name    string
}

// WakeAt has a record looked at, at a time. It replaces an earlier call, and a zero time cancels one.
func (r *Run) WakeAt(subject Subject, name string, at time.Time) {
	if at.IsZero() {
		delete(r.alarms, alarm{subject, name})
	} else {
		r.alarms[alarm{subject, name}] = at
	}
}

// Wake has a record looked at now.
func (r *Run) Wake(subject Subject, name string) { r.WakeAt(subject, name, time.Now()) }

// followUp sets the wakes that a committed change calls for.
func (r *Run) followUp(b *state.Books, change state.Change) {
	for _, record := range change.Puts {
		switch v := record.(type) {
		case *state.Request:
			r.WakeAt(Requests, v.Name, v.Due(b.Now))
		case *state.Launch:
			r.WakeAt(Launches, v.ID, v.Due(b.Now))
			if v.IsClosed() {
				r.wakeAfterRelease(b, v.Origin.Pool, v.Origin.Class())
			}
		case *state.Claim:
			r.WakeAt(Claims, v.ID, v.Due(b.Now))
			r.wakeIfUnsteady(b, v.Pool)
			if v.Doomed(b.Now) {
				r.Doom(v.ID)
			}
		}
	}
	for _, record := range change.Deletes {
		if c, ok := record.(*state.Claim); ok {
			delete(r.doomed, c.ID)
			r.WakeAt(Claims, c.ID, time.Time{})
			r.wakeAfterRelease(b, c.Pool, c.Class())
			r.wakeIfUnsteady(b, c.Pool)
		}
	}
}

// wakeAfterRelease wakes whoever may have been waiting for a machine to go or a launch to close.
func (r *Run) wakeAfterRelease(b *state.Books, pool, class string) {
	if c := b.Class(class); c != nil && c.Deleting() {
		r.Wake(Classes, class)
	}
	p := b.Pool(pool)
	if p == nil {
		return
	}
	if b.PoolLags(p) {
		r.Wake(Pools, pool)
	}
	if !p.Static() && len(p.Spec.Limits) > 0 {
		r.Wake(Waiters, "")
	}
}

func (r *Run) wakeIfUnsteady(b *state.Books, pool string) {
	if p := b.Pool(pool); p != nil && b.Unsteady(p) {
		r.Wake(StaticPools, pool)
	}
}

// SendWakes sends the wakes that fall within the Horizon.
func (r *Run) SendWakes(ctx context.Context) error {
	defer clear(r.alarms)
	if r.Hops >= maxHops {
		return nil
	}
	var errs []error
	if _, ok := r.alarms[alarm{Waiters, ""}]; ok {
		anyone, err := r.Store.AnyWaiter(ctx)
		if errs = append(errs, err); !anyone {
			delete(r.alarms, alarm{Waiters, ""})
		}
	}
	byQueue := r.wakeMessages(time.Now())
	for _, q := range slices.Sorted(maps.Keys(byQueue)) {
		_, err := r.Bus.Send(ctx, q, byQueue[q]...)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r *Run) wakeMessages(now time.Time) map[deployment.Queue][]queue.Message {
	type group struct {
		subject Subject
		delay   time.Duration
	}
	groups := map[group][]string{}
	for a, at := range r.alarms {
		// Rounded up, since a wake that comes early finds nothing to do.
		if delay := (max(at.Sub(now), 0) + time.Second - 1).Truncate(time.Second); delay <= Horizon {
			groups[group{a.subject, delay}] = append(groups[group{a.subject, delay}], a.name)
		}
	}
	byQueue := map[deployment.Queue][]queue.Message{}
	for _, g := range slices.SortedFunc(maps.Keys(groups), func(a, b group) int {
		return cmp.Or(cmp.Compare(a.delay, b.delay), cmp.Compare(a.subject, b.subject))
	}) {
		slices.Sort(groups[g])
		for names := range slices.Chunk(groups[g], MaxWakeNames) {
			body, _ := json.Marshal(Wake{g.subject, names, r.Hops + 1}) // strings and an int always encode
			byQueue[g.subject.Queue()] = append(byQueue[g.subject.Queue()], queue.Message{Body: string(body), Delay: g.delay})
		}
	}
	return byQueue
}
