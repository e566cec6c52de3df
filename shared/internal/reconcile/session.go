package reconcile

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxSnapshotAge bounds how old a record may be that a decision uses without checking its version.
const maxSnapshotAge = 250 * time.Millisecond

// Session runs several transactions on one snapshot, which it reads again only when it has aged or a commit has failed.
type Session struct {
	*Run
	tx    *state.Txn
	began time.Time

	// staged is a change that goes with the next commit, whichever that is.
	staged      func(*state.Txn)
	stagedScope state.Scope
}

// NewSession returns a session that has read nothing yet.
func (r *Run) NewSession() *Session { return &Session{Run: r} }

// Read returns the session's transaction, holding what a scope names.
func (s *Session) Read(ctx context.Context, scope state.Scope) (*state.Txn, error) {
	if s.tx == nil || time.Since(s.began) > maxSnapshotAge {
		if err := s.begin(ctx, scope); err != nil {
			return nil, err
		}
	}
	if err := s.tx.Prefetch(scope); err != nil {
		s.tx = nil
		return nil, err
	}
	s.tx.Now = time.Now().UTC()
	return s.tx, nil
}

func (s *Session) begin(ctx context.Context, scope state.Scope) (err error) {
	if s.staged != nil {
		scope = s.stagedScope
	}
	s.tx, err = s.Store.Begin(ctx, scope)
	s.began = time.Now()
	if err == nil && s.staged != nil {
		s.staged(s.tx)
	}
	return err
}

// Stage adds a small change to the session's next commit, which saves a round trip. It is applied again to each new snapshot until then.
func (s *Session) Stage(scope state.Scope, change func(*state.Txn)) {
	s.staged, s.stagedScope = change, scope
	if s.tx != nil && s.tx.Prefetch(scope) == nil {
		change(s.tx)
	} else {
		s.tx = nil
	}
}

// CommitStaged commits the staged change, unless another commit has carried it.
func (s *Session) CommitStaged(ctx context.Context) error {
	if s.staged == nil {
		return nil
	}
	return s.Update(ctx, state.Scope{}, func(*state.Txn) error { return nil })
}

// Update is Run.Update on the session's snapshot.
func (s *Session) Update(ctx context.Context, scope state.Scope, decide func(*state.Txn) error) error {
	err := s.UpdateUnpublished(ctx, scope, decide)
	s.Publish(ctx)
	return err
}

// UpdateUnpublished leaves the events for the caller to Publish, once it has done something more urgent.
func (s *Session) UpdateUnpublished(ctx context.Context, scope state.Scope, decide func(*state.Txn) error) error {
	return s.RetryOnConflict(ctx, func() error {
		tx, err := s.Read(ctx, scope)
		if err == nil {
			err = decide(tx)
		}
		if err == nil {
			err = s.commitUnpublished(ctx, tx)
		}
		if err != nil {
			s.tx = nil
			return err
		}
		s.staged = nil
		return nil
	})
}
