package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/smithy-go"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// checkTimeout keeps a sender that can reach SQS and not DynamoDB from hanging on the checks before a send.
const checkTimeout = 5 * time.Second

// Receipt says that one manifest is on its queue. Wait takes it.
type Receipt struct {
	// Ref is the object concerned: a Delete's target, a Signal's NodeClaim, or a request with its generateName completed.
	Ref api.Ref
	// Manifest is what was sent, with defaults filled in.
	Manifest  api.Manifest
	MessageID string
	// Warning, if set, says why the manifest is known to have no effect.
	Warning string
	// Notes names effects that the sender may not expect, such as a lease that now ends sooner.
	Notes []string

	body   []byte
	queues queuePair
	sent   time.Time
	// before is the object's version ahead of the send, if it could be read.
	before int64
}

// queuePair is a manifest's queue, and another that also takes it, for a sender with no right to the first.
type queuePair struct{ queue, fallback deployment.Queue }

// sendOrder is in the order of sending: classes and pools go first.
var sendOrder = []queuePair{
	{queue: deployment.NodeClassQueue}, {deployment.NodeClassQueue, deployment.CapacityQueue},
	{queue: deployment.CapacityQueue}, {deployment.CapacityQueue, deployment.NodeClassQueue}, {deployment.CapacityQueue, deployment.InstanceQueue},
	{queue: deployment.InstanceQueue}, {deployment.InstanceQueue, deployment.CapacityQueue},
}

// Send validates manifests and sends each to its queue, classes and pools first, in as
// few messages as the limits allow. A manifest's apiVersion and kind may be left unset.
//
// Nothing is sent if one is invalid (ErrInvalid), or if the caller may read the table and
// it shows that one would be refused (ErrRejected). Receipts are in the order of the
// manifests. After an error they cover what had been sent, and sending all of it again is
// safe, except that a generateName makes another request.
func (c *Client) Send(ctx context.Context, manifests ...api.Manifest) ([]Receipt, error) {
	receipts := make([]Receipt, len(manifests))
	for i, m := range manifests {
		var err error
		if receipts[i], err = prepare(m); err != nil {
			return nil, err
		}
	}
	checking, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	stored, err := c.snapshot(checking, receipts)
	if err != nil { // reading is a right of its own, and the workers make the same checks
		stored = &snapshot{Txn: state.NewTxn(nil, time.Now())}
	}
	docs := make([]manifest.Document, len(receipts))
	for i := range receipts {
		if err := stored.admit(&receipts[i]); err != nil {
			return nil, fmt.Errorf("%s %w: %w", receipts[i].Ref, ErrRejected, err)
		}
		docs[i].Manifest = receipts[i].Manifest
	}
	if err := stored.AdmitQuotas(docs); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRejected, err)
	}
	for _, message := range pack(receipts) {
		if err := c.post(ctx, message); err != nil {
			return slices.DeleteFunc(receipts, func(r Receipt) bool { return r.MessageID == "" }), err
		}
	}
	return receipts, nil
}

// prepare reads a manifest as the workers will.
func prepare(m api.Manifest) (Receipt, error) {
	body, err := json.Marshal(m)
	var fields map[string]json.RawMessage
	if err != nil || json.Unmarshal(body, &fields) != nil || fields == nil {
		return Receipt{}, invalid(fmt.Sprintf("a nil or unencodable %T is not a manifest", m))
	}
	for field, value := range map[string]string{"kind": string(m.Ref().Kind), "apiVersion": m.Ref().Kind.APIVersion()} {
		if string(fields[field]) == `""` {
			fields[field] = fmt.Appendf(nil, "%q", value)
		}
	}
	if body, err = json.Marshal(fields); err != nil {
		return Receipt{}, err
	}
	docs, err := manifest.Read(m.Ref().String(), body)
	if err != nil {
		problems, _ := errors.AsType[manifest.Problems](err)
		for i := range problems {
			problems[i].Line = 0 // of text that the caller never saw
		}
		return Receipt{}, invalid(err.Error())
	}
	r := Receipt{Ref: docs[0].Manifest.Ref(), Manifest: docs[0].Manifest}
	switch m := r.Manifest.(type) {
	case *api.Delete:
		r.Ref = m.Target
	case *api.Signal:
		r.Ref.Kind = api.KindNodeClaim
	}
	r.body, err = json.Marshal(r.Manifest)
	return r, err
}

// admit routes a manifest, and fails if the workers would reject it.
func (s *snapshot) admit(r *Receipt) error {
	if err := s.AdmitOrigin(r.Manifest); err != nil {
		return err
	}
	r.before = s.version(r.Ref)
	weak, strong := route.QueueFor(r.Manifest), route.PrivilegedQueueFor(r.Manifest)
	switch claim := s.machines[r.Ref.Name].Claim; {
	case weak == strong || claim != nil && claim.Request == "":
		r.queues = queuePair{queue: strong}
	case claim != nil:
		r.queues = queuePair{weak, strong}
	default: // it may be a static pool's, and the stronger queue reaches any machine
		r.queues = queuePair{strong, weak}
	}
	switch m := r.Manifest.(type) {
	case *api.NodePool:
		// A pool that is being deleted may be gone by the time that this arrives.
		if p := s.Pool(r.Ref.Name); p != nil && !p.Deleting() {
			return s.AdmitPool(m, p.Sent)
		} else if p != nil {
			r.note(view.DescribeLateCancel(s.Snapshot, p))
		}
	case *api.CapacityRequest:
		r.Warning = whyNameIsTaken(s.Requests[r.Ref.Name])
		if stored := s.Requests[r.Ref.Name]; holdsName(stored) && r.Warning == "" {
			r.note(shorterLease(stored, m.Spec.Lease, s.Now))
			r.note(brokenGroup(stored))
		}
		return s.AdmitRequest(m)
	}
	return nil
}

// pack divides receipts into messages.
func pack(receipts []Receipt) (messages [][]*Receipt) {
	for _, queues := range sendOrder {
		room := 0
		for i := range receipts {
			r := &receipts[i]
			if r.queues != queues {
				continue
			}
			if len(r.body) >= room || len(messages[len(messages)-1]) == manifest.MaxManifests {
				messages, room = append(messages, nil), manifest.MaxBytes-len("[")
			}
			messages[len(messages)-1] = append(messages[len(messages)-1], r)
			room -= len(r.body) + len(",")
		}
	}
	return messages
}

func (c *Client) post(ctx context.Context, receipts []*Receipt) error {
	message := queue.Message{Body: "[" + strings.Join(views(receipts, func(r *Receipt) string { return string(r.body) }), ",") + "]"}
	queues, sent := receipts[0].queues, time.Now()
	ids, err := c.queues.Send(ctx, queues.queue, message)
	if queues.fallback != "" && outOfReach(err) {
		ids, err = c.queues.Send(ctx, queues.fallback, message)
	}
	if err != nil {
		return err
	}
	for position, r := range receipts {
		r.MessageID, r.sent, r.body = ids[0], sent, nil
		if m, ok := r.Manifest.(*api.CapacityRequest); ok && r.Ref.Name == "" {
			r.Ref.Name = route.GeneratedName(m.Metadata.GenerateName, r.MessageID, position)
		}
	}
	return nil
}

// outOfReach reports whether the sender has no right to a queue. SQS tells some of those that it does not exist.
func outOfReach(err error) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.ContainsFunc([]string{"AccessDenied", "NonExistentQueue", "QueueDoesNotExist"}, func(code string) bool {
		return strings.Contains(refusal.ErrorCode(), code)
	})
}
