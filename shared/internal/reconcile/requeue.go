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

// Requeue is the workers' own message: "look at these". It carries no decision, so
// a lost, repeated or forged one does no harm.
type Requeue struct {
	Subject Subject  `json:"fleetwrightWake"`
	Names   []string `json:"names,omitempty"`
	Hops    int      `json:"hops,omitempty"`
}

// Subject is the kind of record that a Requeue names.
type Subject string

// The subjects. PendingRequests has no names.
const (
	Classes         Subject = "classes"
	Pools           Subject = "pools"
	StaticPools     Subject = "staticPools"
	Requests        Subject = "requests"
	Launches        Subject = "launches"
	PendingRequests Subject = "waiters"
	Claims          Subject = "claims"
	// ClaimsToVerify are claims to compare with EC2 though nothing is due.
	ClaimsToVerify Subject = "suspects"
)

// Queue returns the queue that takes requeues for the subject, or "" for an unknown one.
func (s Subject) Queue() deployment.Queue {
	switch s {
	case Classes, Pools:
		return deployment.NodeClassQueue
	case StaticPools, Requests, Launches, PendingRequests:
		return deployment.CapacityQueue
	case Claims, ClaimsToVerify:
		return deployment.InstanceQueue
	default:
		return ""
	}
}

const (
	// MaxRequeueDelay is how far ahead requeues are sent. What is due later, the sweep of that minute finds.
	MaxRequeueDelay = time.Minute
	// maxHops ends a chain of requeues, so that no fault can keep workers sending them to each other. The sweep starts the next.
	maxHops = 8
	// MaxRequeueNames keeps the work of one message well within an invocation.
	MaxRequeueNames = 100
)

type requeueKey struct {
	subject Subject
	name    string
}

// RequeueAt has a record reconciled at a time. It replaces an earlier call, and a zero time cancels one.
func (r *Run) RequeueAt(subject Subject, name string, at time.Time) {
	if at.IsZero() {
		delete(r.requeues, requeueKey{subject, name})
	} else {
		r.requeues[requeueKey{subject, name}] = at
	}
}

// Requeue has a record reconciled now.
func (r *Run) Requeue(subject Subject, name string) { r.RequeueAt(subject, name, time.Now()) }

// requeueChanged sets the requeues that a committed change calls for.
func (r *Run) requeueChanged(tx *state.Txn, change state.Change) {
	for _, record := range change.Puts {
		switch v := record.(type) {
		case *state.Request:
			r.RequeueAt(Requests, v.Name, v.Due(tx.Now))
		case *state.Launch:
			r.RequeueAt(Launches, v.ID, v.Due(tx.Now))
			if v.IsClosed() {
				r.requeueAfterRelease(tx, v.ClaimTemplate.Pool, v.ClaimTemplate.Class())
			}
		case *state.NodeClaim:
			r.RequeueAt(Claims, v.ID, v.Due(tx.Now))
			r.requeueStaticPool(tx, v.Pool)
			if v.ShouldTerminate(tx.Now) {
				r.QueueTermination(v.ID)
			}
		}
	}
	for _, record := range change.Deletes {
		if c, ok := record.(*state.NodeClaim); ok {
			delete(r.terminations, c.ID)
			r.RequeueAt(Claims, c.ID, time.Time{})
			r.requeueAfterRelease(tx, c.Pool, c.Class())
			r.requeueStaticPool(tx, c.Pool)
		}
	}
}

// requeueAfterRelease requeues whatever may have been waiting for a machine to go or a launch to close.
func (r *Run) requeueAfterRelease(tx *state.Txn, pool, class string) {
	if c := tx.Class(class); c != nil && c.Deleting() {
		r.Requeue(Classes, class)
	}
	p := tx.Pool(pool)
	if p == nil {
		return
	}
	if tx.PoolNeedsReconcile(p) {
		r.Requeue(Pools, pool)
	}
	if !p.Static() && len(p.Spec.Limits) > 0 {
		r.Requeue(PendingRequests, "")
	}
}

func (r *Run) requeueStaticPool(tx *state.Txn, pool string) {
	if p := tx.Pool(pool); p != nil && tx.NeedsScalingOrRoll(p) {
		r.Requeue(StaticPools, pool)
	}
}

// SendRequeues sends the requeues that fall within MaxRequeueDelay.
func (r *Run) SendRequeues(ctx context.Context) error {
	defer clear(r.requeues)
	if r.Hops >= maxHops {
		return nil
	}
	var errs []error
	if _, ok := r.requeues[requeueKey{PendingRequests, ""}]; ok {
		anyone, err := r.Store.AnyPending(ctx)
		errs = append(errs, err)
		if !anyone {
			delete(r.requeues, requeueKey{PendingRequests, ""})
		}
	}
	byQueue := r.requeueMessages(time.Now())
	for _, q := range slices.Sorted(maps.Keys(byQueue)) {
		_, err := r.Queues.Send(ctx, q, byQueue[q]...)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r *Run) requeueMessages(now time.Time) map[deployment.Queue][]queue.Message {
	type group struct {
		subject Subject
		delay   time.Duration
	}
	groups := map[group][]string{}
	for a, at := range r.requeues {
		// Rounded up, since a requeue that comes early finds nothing to do.
		if delay := (max(at.Sub(now), 0) + time.Second - 1).Truncate(time.Second); delay <= MaxRequeueDelay {
			groups[group{a.subject, delay}] = append(groups[group{a.subject, delay}], a.name)
		}
	}
	byQueue := map[deployment.Queue][]queue.Message{}
	for _, g := range slices.SortedFunc(maps.Keys(groups), func(a, b group) int {
		return cmp.Or(cmp.Compare(a.delay, b.delay), cmp.Compare(a.subject, b.subject))
	}) {
		slices.Sort(groups[g])
		for names := range slices.Chunk(groups[g], MaxRequeueNames) {
			body, _ := json.Marshal(Requeue{g.subject, names, r.Hops + 1}) // strings and an int always encode
			byQueue[g.subject.Queue()] = append(byQueue[g.subject.Queue()], queue.Message{Body: string(body), Delay: g.delay})
		}
	}
	return byQueue
}
