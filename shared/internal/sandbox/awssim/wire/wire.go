// Package wire holds what the simulated services share: AWS's query and JSON
// protocols, its errors, and the switches that every service has.
package wire

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
)

// maxBody bounds a request. AWS does not publish its limit.
const maxBody = 2 << 20

// RequestID is the id of every simulated request.
const RequestID = "00000000-0000-4000-8000-000000000000"

func asError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return Errorf("InternalError", "%v", err).WithStatus(http.StatusInternalServerError)
}

// Switches are the controls common to all services, which embed them. The zero value allows everything.
type Switches struct {
	mu       sync.Mutex
	denied   map[string]bool
	pageSize int
}

// Deny refuses an action, such as "CreateFleet", as a missing IAM permission would.
func (s *Switches) Deny(action string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.denied == nil {
		s.denied = map[string]bool{}
	}
	s.denied[action] = true
}

// Allow undoes Deny.
func (s *Switches) Allow(action string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.denied, action)
}

// Denied reports whether the action is refused.
func (s *Switches) Denied(action string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.denied[action]
}

// SetPageSize caps every page at n items, whatever the caller asks for. Zero lifts the cap.
func (s *Switches) SetPageSize(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pageSize = n
}

// PageSize returns how many items a caller that asked for wanted gets.
func (s *Switches) PageSize(wanted int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pageSize > 0 {
		return min(wanted, s.pageSize)
	}
	return wanted
}

// NotAuthorized is the text with which AWS refuses an action such as "iam:GetInstanceProfile".
func NotAuthorized(action string) string {
	return fmt.Sprintf("User is not authorized to perform: %s because no identity-based policy allows the %s action", action, action)
}
