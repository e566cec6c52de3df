package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
)

// Progress says where one object stands. Reason and Message are for people, and may change between releases.
type Progress struct {
	Ref     api.Ref
	Done    bool
	Reason  string
	Message string
}

func (p Progress) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", p.Ref, p.Reason, p.Message), ": ")
}

// Wait returns once all that Send sent has taken effect: a class or pool is Ready with the
// spec that was sent, a static pool's replicas are ready, a request is Fulfilled, what was
// deleted is gone, and a machine is as it signalled. It calls report, which may be nil,
// each time that an object's progress changes.
//
// It fails early with ErrRejected or ErrFailed. If ctx ends first, the error wraps ctx's and
// says what was still awaited; the deployment carries on regardless.
func (c *Client) Wait(ctx context.Context, receipts []Receipt, report func(Progress)) error {
	if slices.ContainsFunc(receipts, func(r Receipt) bool { return r.sent.IsZero() }) {
		return errors.New("only a receipt that Send returned can be waited for")
	}
	if len(receipts) == 0 {
		return nil
	}
	awaited, last := lastPerObject(receipts), map[api.Ref]Progress{}
	err := feed.Poll(ctx, func() (bool, error) {
		if err := c.rejection(ctx, receipts); err != nil {
			return false, err
		}
		stored, err := c.snapshot(ctx, awaited)
		if err != nil {
			return false, err
		}
		for _, r := range awaited {
			p, err := stored.progress(r)
			if err := cmp.Or(stored.Err(), err); err != nil {
				return false, err
			}
			p.Ref = r.Ref
			if p != last[r.Ref] && report != nil {
				report(p)
			}
			last[r.Ref] = p
		}
		// A pool stays under watch, since an edit of its class can take its readiness back.
		awaited = slices.DeleteFunc(awaited, func(r Receipt) bool { return last[r.Ref].Done && r.Ref.Kind != api.KindNodePool })
		return !slices.ContainsFunc(awaited, func(r Receipt) bool { return !last[r.Ref].Done }), nil
	})
	if err == nil || ctx.Err() == nil {
		return err
	}
	var open strings.Builder
	for _, r := range awaited {
		if p, seen := last[r.Ref]; seen && !p.Done {
			open.WriteString("\n  " + p.String())
		}
	}
	return fmt.Errorf("stopped waiting: %w%s", context.Cause(ctx), open.String())
}

// lastPerObject keeps, for each object, the manifest that decides its outcome: a Delete, else the last.
func lastPerObject(receipts []Receipt) (kept []Receipt) {
	index := map[api.Ref]int{}
	for _, r := range receipts {
		if i, seen := index[r.Ref]; !seen {
			index[r.Ref], kept = len(kept), append(kept, r)
		} else if kept[i].Manifest.Ref().Kind != api.KindDelete {
			kept[i] = r
		}
	}
	return kept
}

// rejection returns an error if a worker has refused one of the receipts' messages.
func (c *Client) rejection(ctx context.Context, receipts []Receipt) error {
	ids := views(receipts, func(r Receipt) string { return r.MessageID })
	rejections, err := c.store.Rejections(ctx, ids...)
	for _, id := range ids {
		if r := rejections[id]; r != nil {
			return fmt.Errorf("message %s %w, with all that it holds: %s", id, ErrRejected, r.Reason)
		}
	}
	return err
}
