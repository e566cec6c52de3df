package iamaudit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// Audit records which actions each holder has used, in any number of clouds. The zero value is ready.
type Audit struct {
	used sync.Map // of use
}

type use struct{ holder, action string }

// Guard returns an interceptor that holds every call against its caller's policy, whether or not next
// (which may be nil) serves it. It denies what AWS would, and reports each denial but that of a resource
// that is gone: no policy that goes by tags or path can allow that one, so callers must cope with it.
func (a *Audit) Guard(cloud *awssim.Cloud, policies map[string]Policy, report func(error), next awssim.Interceptor) awssim.Interceptor {
	return func(ctx context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		allowed := sync.OnceValue(func() bool {
			allowed, err := a.check(cloud, policies[call.Caller], call)
			if err != nil {
				report(fmt.Errorf("%s called %s: %w", call.Caller, call.Action, err))
			}
			return allowed
		})
		defer allowed()
		guarded := func() *http.Response {
			if !allowed() {
				return awssim.Denial(call)
			}
			return serve()
		}
		if next == nil {
			return guarded(), nil
		}
		return next(ctx, call, guarded)
	}
}

func (a *Audit) check(cloud *awssim.Cloud, policy Policy, call awssim.Call) (allowed bool, err error) {
	needs, err := Needs(cloud, call)
	allowed = err == nil
	for _, n := range needs {
		if policy.Allows(n) {
			a.used.Store(use{call.Caller, n.Action}, nil)
			continue
		}
		allowed = false
		if !n.Gone || !slices.Contains(policy.Actions(), n.Action) {
			err = errors.Join(err, fmt.Errorf("its policy does not allow %v", n))
		}
	}
	return allowed, err
}

// Unused returns the actions of a holder's policy that none of its calls has needed.
func (a *Audit) Unused(holder string, policy Policy) []string {
	return slices.DeleteFunc(policy.Actions(), func(action string) bool {
		_, used := a.used.Load(use{holder, action})
		return used
	})
}
