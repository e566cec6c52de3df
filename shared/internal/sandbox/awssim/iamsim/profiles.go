package iamsim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxProfiles = 1000
	maxTags     = 50
)

var (
	validName = regexp.MustCompile(`^[\w+=,.@-]{1,128}$`)
	validPath = regexp.MustCompile(`^/([!-~]{1,510}/)?$`)
	validTag  = regexp.MustCompile(`^[\p{L}\p{Z}\p{N}_.:/=+\-@]*$`)
)

type role struct {
	Path, RoleName, RoleID, ARN string
	CreateDate                  time.Time
}

type profileView struct {
	Path, InstanceProfileName, InstanceProfileID, ARN string
	CreateDate                                        time.Time
	Roles                                             []role
	Tags                                              map[string]string
}

type tag struct{ Key, Value string }

type named struct{ InstanceProfileName string }

func invalid(format string, args ...any) error {
	return wire.Errorf("ValidationError", format, args...)
}

func conflict(code, format string, args ...any) error {
	return wire.Errorf(code, format, args...).WithStatus(http.StatusConflict)
}

func noSuchEntity(format string, args ...any) error {
	return wire.Errorf("NoSuchEntity", format, args...).WithStatus(http.StatusNotFound)
}

func checkName(member, name string, limit int) error {
	if !validName.MatchString(name) || len(name) > limit {
		return invalid("The specified value for %s is invalid. It must have 1 to %d alphanumeric characters and/or the following: +=,.@_-", member, limit)
	}
	return nil
}

func (s *Service) arn(resource string) string { return "arn:aws:iam::" + s.account + ":" + resource }

func (s *Service) newID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s%017d", prefix, s.serial)
}

func (s *Service) newProfile(name, path string, tags map[string]string) *Profile {
	p := &Profile{Name: name, Path: path, ID: s.newID("AIPA"), ARN: s.arn("instance-profile" + path + name), Tags: tags, Created: time.Now()}
	s.profiles[strings.ToLower(name)] = p
	s.changes++
	return p
}

func (s *Service) find(in named) (*Profile, error) {
	if err := checkName("instanceProfileName", in.InstanceProfileName, 128); err != nil {
		return nil, err
	}
	p := s.profiles[strings.ToLower(in.InstanceProfileName)]
	if p == nil {
		return nil, noSuchEntity("Instance Profile %s cannot be found.", in.InstanceProfileName)
	}
	return p, nil
}

func (s *Service) view(p *Profile) profileView {
	v := profileView{Path: p.Path, InstanceProfileName: p.Name, InstanceProfileID: p.ID, ARN: p.ARN, CreateDate: p.Created, Roles: []role{}, Tags: p.Tags}
	if r, ok := s.roles[strings.ToLower(p.Role)]; ok {
		v.Roles = append(v.Roles, r)
	}
	return v
}

// withTags returns a copy of old with the tags set.
func withTags(old map[string]string, tags []tag) (map[string]string, error) {
	merged, seen := map[string]string{}, map[string]bool{}
	maps.Copy(merged, old)
	for _, t := range tags {
		switch {
		case t.Key == "" || utf8.RuneCountInString(t.Key) > 128 || utf8.RuneCountInString(t.Value) > 256 || !validTag.MatchString(t.Key+t.Value):
			return nil, invalid("The tag %q failed to satisfy constraint: keys have 1 to 128 characters and values up to 256, of the pattern %s", t.Key, validTag)
		case strings.HasPrefix(strings.ToLower(t.Key), "aws:"):
			return nil, wire.Errorf("InvalidInput", "Tag keys starting with 'aws:' are reserved.")
		case seen[t.Key]:
			return nil, wire.Errorf("InvalidInput", "Duplicate tag keys found.")
		}
		merged[t.Key], seen[t.Key] = t.Value, true
	}
	if len(merged) > maxTags {
		return nil, conflict("LimitExceeded", "The number of tags has reached the maximum limit of %d.", maxTags)
	}
	return merged, nil
}

type createInput struct {
	named
	Path string
	Tags []tag
}

func (s *Service) createProfile(in *createInput) (any, error) {
	name, path := in.InstanceProfileName, cmp.Or(in.Path, "/")
	tags, err := withTags(nil, in.Tags)
	switch err := cmp.Or(checkName("instanceProfileName", name, 128), err); {
	case err != nil:
		return nil, err
	case !validPath.MatchString(path):
		return nil, invalid("The specified value for path is invalid. It must begin and end with / and have at most 512 printable ASCII characters.")
	case len(tags) > 0 && s.Denied("TagInstanceProfile"):
		return nil, accessDenied("TagInstanceProfile")
	case s.profiles[strings.ToLower(name)] != nil:
		return nil, conflict("EntityAlreadyExists", "Instance Profile %s already exists.", name)
	case len(s.profiles) >= maxProfiles:
		return nil, conflict("LimitExceeded", "Cannot exceed quota for InstanceProfilesPerAccount: %d", maxProfiles)
	}
	p := s.newProfile(name, path, tags)
	p.usableFrom = p.Created.Add(s.delay)
	return s.getProfile(&in.named)
}

func (s *Service) getProfile(in *named) (any, error) {
	p, err := s.find(*in)
	if err != nil {
		return nil, err
	}
	return struct{ InstanceProfile profileView }{s.view(p)}, nil
}

func (s *Service) deleteProfile(in *named) (any, error) {
	p, err := s.find(*in)
	if err != nil {
		return nil, err
	}
	if p.Role != "" {
		return nil, conflict("DeleteConflict", "Cannot delete entity, must remove roles from instance profile first.")
	}
	delete(s.profiles, strings.ToLower(p.Name))
	s.changes++
	return nil, nil
}

type tagInput struct {
	named
	Tags []tag
}

func (s *Service) tagProfile(in *tagInput) (any, error) {
	p, err := s.find(in.named)
	if err != nil {
		return nil, err
	}
	tags, err := withTags(p.Tags, in.Tags)
	if err != nil {
		return nil, err
	}
	p.Tags = tags
	s.changes++
	return nil, nil
}

type roleInput struct {
	named
	RoleName string
}

func (s *Service) addRole(in *roleInput) (any, error) {
	p, err := s.find(in.named)
	r, exists := s.roles[strings.ToLower(in.RoleName)]
	switch err := cmp.Or(checkName("roleName", in.RoleName, 64), err); {
	case err != nil:
		return nil, err
	case s.Denied("PassRole"):
		return nil, accessDenied("PassRole")
	case !exists:
		return nil, noSuchEntity("The role with name %s cannot be found.", in.RoleName)
	case p.Role != "":
		return nil, conflict("LimitExceeded", "Cannot exceed quota for InstanceSessionsPerInstanceProfile: 1")
	}
	p.Role, p.usableFrom = r.RoleName, time.Now().Add(s.delay)
	s.changes++
	return nil, nil
}

func (s *Service) removeRole(in *roleInput) (any, error) {
	p, err := s.find(in.named)
	if err := cmp.Or(checkName("roleName", in.RoleName, 64), err); err != nil {
		return nil, err
	}
	if !strings.EqualFold(p.Role, in.RoleName) {
		return nil, noSuchEntity("The role with name %s cannot be found.", in.RoleName)
	}
	p.Role = ""
	s.changes++
	return nil, nil
}

func (s *Service) getRole(in *struct{ RoleName string }) (any, error) {
	if err := checkName("roleName", in.RoleName, 64); err != nil {
		return nil, err
	}
	r, exists := s.roles[strings.ToLower(in.RoleName)]
	if !exists {
		return nil, noSuchEntity("The role with name %s cannot be found.", in.RoleName)
	}
	return struct{ Role role }{r}, nil
}
