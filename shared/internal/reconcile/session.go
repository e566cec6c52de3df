package reconcile

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Session carries one transaction's snapshot across several commits, so that it is read again only after one fails.
type Session struct {
	*Run
	// Requests names the requests that the snapshot holds.
	Requests []string
	// Txn is nil when it must be read again.
	Txn *state.Txn
}

// Load reads the snapshot, unless the session has a current one.
func (s *Session) Load(ctx context.Context) (err error) {
	if s.Txn == nil {
		s.Txn, err = s.Begin(ctx, s.Requests...)
	}
	return err
}

// Do calls try with a loaded snapshot, and again with a new one after each conflict.
func (s *Session) Do(ctx context.Context, try func() error) error {
	return s.RetryOnConflict(ctx, func() error {
		err := s.Load(ctx)
		if err == nil {
			err = try()
		}
		if err != nil {
			s.Txn = nil
		}
		return err
	})
}
