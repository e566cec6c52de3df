// Package ssmsim simulates Systems Manager's Parameter Store.
package ssmsim

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxNames      = 10
	maxValueBytes = 4096
)

var validName = regexp.MustCompile(`^([\w.-]+|(/[\w.-]+){1,15})$`)

type parameter struct {
	Name, Type, Value, ARN, DataType string
	Version                          int
	LastModifiedDate                 int64
}

// Service is Parameter Store in one region.
type Service struct {
	wire.Switches
	region, account string
	actions         map[string]wire.Action

	mu         sync.Mutex
	parameters map[string]parameter
}

// New returns a service with no parameters.
func New(region, account string) *Service {
	s := &Service{region: region, account: account, parameters: map[string]parameter{}}
	s.actions = map[string]wire.Action{
		"GetParameter":    wire.Handle(s.getParameter),
		"GetParameters":   wire.Handle(s.getParameters),
		"PutParameter":    wire.Handle(s.putParameter),
		"DeleteParameter": wire.Handle(s.deleteParameter),
	}
	return s
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.ServeJSON(w, r, "AmazonSSM", "ssm", s.actions)
}

// Put sets a parameter. Unlike PutParameter, it may write AWS's public ones.
func (s *Service) Put(name, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(parameter{Name: name, Value: value})
}

// Remove deletes a parameter, and reports whether there was one.
func (s *Service) Remove(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.parameters[name]
	delete(s.parameters, name)
	return ok
}

// Get returns the value of the parameter with that name or ARN.
func (s *Service) Get(name string) (string, bool) {
	p, ok := s.find(name)
	return p.Value, ok
}

func (s *Service) store(p parameter) int {
	old, owner := s.parameters[p.Name], s.account
	if reserved(p.Name) {
		owner = ""
	}
	p.ARN = "arn:aws:ssm:" + s.region + ":" + owner + ":parameter/" + strings.TrimPrefix(p.Name, "/")
	p.Type, p.DataType = cmp.Or(p.Type, old.Type, "String"), cmp.Or(p.DataType, "text")
	p.Version, p.LastModifiedDate = old.Version+1, time.Now().Unix()
	s.parameters[p.Name] = p
	return p.Version
}

func (s *Service) find(name string) (parameter, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, path, isARN := strings.Cut(name, ":parameter/"); isARN {
		p := cmp.Or(s.parameters["/"+path], s.parameters[path])
		return p, p.ARN == name
	}
	p, ok := s.parameters[name]
	return p, ok
}

func reserved(name string) bool {
	name = strings.ToLower(strings.TrimPrefix(name, "/"))
	return strings.HasPrefix(name, "aws") || strings.HasPrefix(name, "ssm")
}

func invalid(format string, args ...any) error {
	return wire.Errorf("ValidationException", format, args...)
}

func notFound(name string) error {
	return wire.Errorf("ParameterNotFound", "Parameter %s not found.", name)
}

type getInput struct {
	Name           string
	WithDecryption bool
}

func (s *Service) getParameter(_ *http.Request, in *getInput) (out struct{ Parameter parameter }, err error) {
	if !strings.HasPrefix(in.Name, "arn:") && !validName.MatchString(in.Name) {
		return out, invalid("Parameter name %q must be a path of letters, numbers and the symbols .-_", in.Name)
	}
	var ok bool
	if out.Parameter, ok = s.find(in.Name); !ok {
		return out, notFound(in.Name)
	}
	return out, nil
}

type getManyInput struct {
	Names          []string
	WithDecryption bool
}

type getManyOutput struct {
	Parameters        []parameter
	InvalidParameters []string
}

func (s *Service) getParameters(_ *http.Request, in *getManyInput) (*getManyOutput, error) {
	if len(in.Names) == 0 || len(in.Names) > maxNames {
		return nil, invalid("Value at 'names' failed to satisfy constraint: Member must have length between 1 and %d", maxNames)
	}
	out := &getManyOutput{Parameters: []parameter{}, InvalidParameters: []string{}}
	// AWS answers in alphabetical order, not in the order asked.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(in.Names))) {
		if p, ok := s.find(name); ok {
			out.Parameters = append(out.Parameters, p)
		} else {
			out.InvalidParameters = append(out.InvalidParameters, name)
		}
	}
	return out, nil
}

type putInput struct {
	Name, Value, Type, DataType, Description string
	Overwrite                                bool
	// Tags are accepted and not kept: only IAM would read them.
	Tags []struct{ Key, Value string }
}

type putOutput struct {
	Version int
	Tier    string
}

func (s *Service) putParameter(_ *http.Request, in *putInput) (*putOutput, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, exists := s.parameters[in.Name]
	switch {
	case !validName.MatchString(in.Name):
		return nil, invalid("Parameter name %q must be a path of letters, numbers and the symbols .-_", in.Name)
	case reserved(in.Name):
		return nil, wire.Errorf("AccessDeniedException", "No access to reserved parameter name: %s.", in.Name)
	case in.Value == "" || len(in.Value) > maxValueBytes:
		return nil, invalid("Standard tier parameters support a value of 1 to %d characters.", maxValueBytes)
	case in.Overwrite && len(in.Tags) > 0:
		return nil, invalid("Invalid request: tags and overwrite can't be used together.")
	case exists && !in.Overwrite:
		return nil, wire.Errorf("ParameterAlreadyExists", "The parameter already exists. To overwrite this value, set the overwrite option in the request to true.")
	case !exists && in.Type == "":
		return nil, invalid("A parameter type is required when you create a parameter.")
	case !slices.Contains([]string{"", "String", "StringList", "SecureString"}, in.Type):
		return nil, invalid("Value at 'type' failed to satisfy constraint: Member must satisfy enum value set: [SecureString, StringList, String]")
	}
	return &putOutput{Version: s.store(parameter{Name: in.Name, Value: in.Value, Type: in.Type, DataType: in.DataType}), Tier: "Standard"}, nil
}

func (s *Service) deleteParameter(_ *http.Request, in *struct{ Name string }) (out struct{}, err error) {
	if reserved(in.Name) {
		return out, wire.Errorf("AccessDeniedException", "No access to reserved parameter name: %s.", in.Name)
	}
	if !s.Remove(in.Name) {
		return out, notFound(in.Name)
	}
	return out, nil
}
