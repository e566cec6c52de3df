// Package iamsim simulates IAM's instance profiles.
package iamsim

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Profile is an instance profile as it really is. Its tags must not be changed.
type Profile struct {
	Name, Path, ARN, ID string
	// Role is empty until one is added.
	Role    string
	Tags    map[string]string
	Created time.Time

	usableFrom time.Time
}

// Service is IAM in one account.
type Service struct {
	wire.Switches
	account string

	mu sync.Mutex
	// Both are keyed in lowercase, since IAM's names are not told apart by case.
	roles    map[string]role
	profiles map[string]*Profile
	delay    time.Duration
	serial   int
	changes  uint64
}

// New returns a service with no roles or profiles.
func New(account string) *Service {
	return &Service{account: account, roles: map[string]role{}, profiles: map[string]*Profile{}}
}

type action func(*Service, url.Values) (any, error)

func handle[In any](f func(*Service, *In) (any, error)) action {
	return func(s *Service, form url.Values) (any, error) {
		var in In
		if err := wire.IAM.Decode(form, &in); err != nil {
			return nil, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		return f(s, &in)
	}
}

var actions = map[string]action{
	"CreateInstanceProfile":         handle((*Service).createProfile),
	"GetInstanceProfile":            handle((*Service).getProfile),
	"DeleteInstanceProfile":         handle((*Service).deleteProfile),
	"ListInstanceProfiles":          handle((*Service).listProfiles),
	"TagInstanceProfile":            handle((*Service).tagProfile),
	"ListInstanceProfileTags":       handle((*Service).listTags),
	"AddRoleToInstanceProfile":      handle((*Service).addRole),
	"RemoveRoleFromInstanceProfile": handle((*Service).removeRole),
	"GetRole":                       handle((*Service).getRole),
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var out any
	form, err := wire.ReadForm(w, r)
	name := form.Get("Action")
	switch {
	case err != nil:
	case actions[name] == nil:
		err = wire.Errorf("InvalidAction", "The action %s is not valid for this web service.", name)
	case s.Denied(name):
		err = accessDenied(name)
	default:
		out, err = actions[name](s, form)
	}
	wire.IAM.Respond(w, name, out, err)
}

func accessDenied(action string) error {
	return wire.Errorf("AccessDenied", "%s", wire.NotAuthorized("iam:"+action)).WithStatus(http.StatusForbidden)
}

// AddRole creates a role.
func (s *Service) AddRole(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roles[strings.ToLower(name)] = role{RoleName: name, RoleID: s.newID("AROA"), Path: "/", ARN: s.arn("role/" + name), CreateDate: time.Now()}
}

// RemoveRole deletes a role, first taking it out of every profile as IAM demands.
func (s *Service) RemoveRole(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.roles, strings.ToLower(name))
	for _, p := range s.profiles {
		if strings.EqualFold(p.Role, name) {
			p.Role = ""
			s.changes++
		}
	}
}

// AddProfile creates someone else's profile, usable at once. Role may be empty.
func (s *Service) AddProfile(name, role string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newProfile(name, "/", nil).Role = role
}

// RemoveProfile deletes a profile behind its owner's back.
func (s *Service) RemoveProfile(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.profiles, strings.ToLower(name))
	s.changes++
}

// SetProfileDelay sets how long EC2 takes to see a new profile, or a role added to one.
func (s *Service) SetProfileDelay(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delay = d
}

// Usable returns the profile with that name or ARN, if EC2 can launch with it by now.
func (s *Service) Usable(nameOrARN string) (Profile, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := nameOrARN[strings.LastIndex(nameOrARN, "/")+1:]
	p := s.profiles[strings.ToLower(name)]
	if p == nil || name != nameOrARN && p.ARN != nameOrARN || time.Now().Before(p.usableFrom) {
		return Profile{}, false
	}
	return *p, true
}

// Profiles returns every profile, by name.
func (s *Service) Profiles() []Profile {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Profile
	for _, key := range slices.Sorted(maps.Keys(s.profiles)) {
		all = append(all, *s.profiles[key])
	}
	return all
}

// Changes rises whenever Profiles would return something new.
func (s *Service) Changes() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changes
}
