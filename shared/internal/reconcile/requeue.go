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
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// Requeue is the workers' own message: "reconcile these". It carries no decision, so
// a lost, repeated or forged one does no harm.
type Requeue struct {
	Subject Subject  `json:"requeue"`
	Names   []string `json:"names,omitempty"`
	Hops    int      `json:"hops,omitempty"`
	// After is where a scan of the pending queues goes on from.
	After string `json:"after,omitempty"`
}

// Subject is the kind of record that a Requeue names.
type Subject string

// The subjects. PendingRequests names the queues of pools and quotas whose room may have grown, or AllPending.
const (
	Classes         Subject = "classes"
	Pools           Subject = "pools"
	StaticPools     Subject = "staticPools"
	Requests        Subject = "requests"
	Launches        Subject = "launches"
	PendingRequests Subject = "pendingRequests"
	Claims          Subject = "claims"
	Quotas          Subject = "quotas"
	// Standbys and AdoptedTags name pools: those with standby machines to launch or end, and with adopted ones to tag.
	Standbys    Subject = "standbys"
	AdoptedTags Subject = "adoptedTags"
	// ClaimsToVerify are claims to compare with EC2 though nothing is due.
	ClaimsToVerify Subject = "claimsToVerify"
	// Cluster asks for a cycle over the cluster. It names WholeCluster, or machines that are gone.
	Cluster Subject = "cluster"
	// NodeRelease has the pods function see whether the teardown waits for it. It names WholeCluster.
	NodeRelease Subject = "nodeRelease"
	// Mirror asks for a run of the mirror. It names WholeCluster, or a namespace whose Lease may ask for a takeover.
	Mirror Subject = "mirror"
	// Takeover is Mirror for a sender that may configure, and cannot reach the pods queue.
	Takeover Subject = "takeover"
	Overlays Subject = "overlays"
)

// AllPending is the name of PendingRequests that has every waiting request tried again.
const AllPending = ""

// WholeCluster is the name of a Cluster requeue that is about no machine in particular.
const WholeCluster = ""

// Queue returns the queue that takes requeues for the subject, or "" for an unknown one.
func (s Subject) Queue() deployment.Queue {
	switch s {
	case Classes, Pools, Quotas, Overlays, Takeover, AdoptedTags:
		return deployment.NodeClassQueue
	case StaticPools, Standbys, Requests, Launches, PendingRequests:
		return deployment.CapacityQueue
	case Claims, ClaimsToVerify:
		return deployment.InstanceQueue
	case Cluster, NodeRelease, Mirror:
		return deployment.PodsQueue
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
	after   string
}

// RequeueAt has a record reconciled at a time. It replaces an earlier call, and a zero time cancels one.
func (r *Run) RequeueAt(subject Subject, name string, at time.Time) {
	if at.IsZero() {
		delete(r.requeues, requeueKey{subject: subject, name: name})
	} else {
		r.requeues[requeueKey{subject: subject, name: name}] = at
	}
}

// Requeue has a record reconciled now.
func (r *Run) Requeue(subject Subject, name string) { r.RequeueAt(subject, name, time.Now()) }

// RequeueCluster asks for a cycle over the cluster, if pods are on.
func (r *Run) RequeueCluster(name string) {
	if r.Deployment.Pods {
		r.Requeue(Cluster, name)
	}
}

// RequeuePendingAfter has a scan of the pending queues go on from a cursor, in another invocation.
func (r *Run) RequeuePendingAfter(cursor string) {
	r.requeues[requeueKey{PendingRequests, AllPending, cursor}] = time.Now()
}

var requeueBackoff = backoff.Policy{Base: time.Second, Cap: 32 * time.Second}

// NoteRequeue remembers how long the chain is that led to each record that a message names.
func (r *Run) NoteRequeue(m Requeue) {
	for _, name := range m.Names {
		key := requeueKey{subject: m.Subject, name: name}
		r.retries[key] = max(r.retries[key], m.Hops)
	}
}

// RequeueWithBackoff requeues a record whose reconciliation has failed. The delay grows
// along that record's own chain of requeues, whatever else is in the batch.
func (r *Run) RequeueWithBackoff(subject Subject, name string) {
	key := requeueKey{subject: subject, name: name}
	r.requeues[key] = time.Now().Add(requeueBackoff.Delay(r.retries[key], r.id))
	r.failed[key] = true
}

// SendRequeues sends the requeues that fall within MaxRequeueDelay.
func (r *Run) SendRequeues(ctx context.Context) error {
	defer clear(r.requeues)
	var errs []error
	byQueue := r.requeueMessages(time.Now())
	for _, q := range slices.Sorted(maps.Keys(byQueue)) {
		_, err := r.Queues.Send(ctx, q, byQueue[q]...)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// hopsOf returns the length of the chain that a requeue would make.
func (r *Run) hopsOf(key requeueKey) int {
	switch {
	case key.after != "":
		return r.Hops // the cursor only moves forward, so this chain ends by itself
	case r.failed[key]:
		return max(r.retries[key], r.Hops) + 1 // or two records that fail in turn would never stop
	default:
		return r.Hops + 1
	}
}

func (r *Run) requeueMessages(now time.Time) map[deployment.Queue][]queue.Message {
	type group struct {
		delay   time.Duration
		subject Subject
		hops    int
		after   string
	}
	groups := map[group][]string{}
	for key, at := range r.requeues {
		// Rounded up, since a requeue that comes early finds nothing to do.
		delay := (max(at.Sub(now), 0) + time.Second - 1).Truncate(time.Second)
		if g := (group{delay, key.subject, r.hopsOf(key), key.after}); delay <= MaxRequeueDelay && g.hops <= maxHops {
			groups[g] = append(groups[g], key.name)
		}
	}
	byQueue := map[deployment.Queue][]queue.Message{}
	for _, g := range slices.SortedFunc(maps.Keys(groups), func(a, b group) int {
		return cmp.Or(cmp.Compare(a.delay, b.delay), cmp.Compare(a.subject, b.subject), cmp.Compare(a.hops, b.hops), cmp.Compare(a.after, b.after))
	}) {
		slices.Sort(groups[g])
		for names := range slices.Chunk(groups[g], MaxRequeueNames) {
			body, _ := json.Marshal(Requeue{g.subject, names, g.hops, g.after}) // strings and an int always encode
			byQueue[g.subject.Queue()] = append(byQueue[g.subject.Queue()], queue.Message{Body: string(body), Delay: g.delay})
		}
	}
	return byQueue
}
