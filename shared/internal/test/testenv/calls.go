package testenv

import (
	"context"
	"errors"
	"net/http"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// ErrCrash kills the worker when Intercept returns it, before or after serving a call:
// it makes no further call, its memory is lost, and its whole batch comes back.
var ErrCrash = errors.New("the worker crashed")

func (s *Stack) intercept(ctx context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
	// A call on a context that ignores cancellation must not outlive the crash either.
	life := ctx.Value(lifeKey{}).(*life)
	if life.Err() != nil {
		return nil, context.Canceled
	}
	s.mu.Lock()
	s.calls = append(s.calls, call)
	s.mu.Unlock()
	if call.Caller == watcher {
		defer s.world.watching.noteCall()
	}
	if s.world.repeatable {
		serve = inOrder(ctx, call, serve)
	}
	if s.Intercept == nil {
		return serve(), nil
	}
	response, err := s.Intercept(ctx, call, serve)
	if errors.Is(err, ErrCrash) {
		life.end(err)
	}
	return response, err
}

// life is an invocation's outermost context. Its calls find it under lifeKey.
type life struct {
	context.Context
	end context.CancelCauseFunc
}

type lifeKey struct{}

// Calls returns the workers' AWS calls since the deployment was ready, retries included.
// It keeps those of one function and one action; "" is any.
func (s *Stack) Calls(function, action string) (calls []awssim.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		if (function == "" || c.Caller == function) && (action == "" || c.Action == action) {
			calls = append(calls, c)
		}
	}
	return calls
}

// Count returns how many calls Calls does.
func (s *Stack) Count(function, action string) int { return len(s.Calls(function, action)) }

// ResetCalls forgets the calls so far.
func (s *Stack) ResetCalls() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = nil
}
