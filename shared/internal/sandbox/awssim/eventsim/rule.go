package eventsim

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const maxTargets = 5

var (
	validBus  = regexp.MustCompile(`^[\w.-]{1,256}$`)
	validName = regexp.MustCompile(`^[\w.-]{1,64}$`) // of a rule or a target
)

type bus struct{ rules []*rule }

type rule struct {
	name     string
	pattern  pattern
	disabled bool
	targets  map[string]string // queue ARNs by target id
}

func (b *bus) rule(name string) *rule {
	if i := slices.IndexFunc(b.rules, func(r *rule) bool { return r.name == name }); i >= 0 {
		return b.rules[i]
	}
	return nil
}

func (b *bus) targets(e Event) (arns []string) {
	fields := e.fields()
	for _, r := range b.rules {
		if !r.disabled && r.pattern.matches(fields) {
			arns = append(arns, slices.Sorted(maps.Values(r.targets))...)
		}
	}
	return arns
}

func (s *Service) arn(resource string) string {
	return "arn:aws:events:" + s.region + ":" + s.account + ":" + resource
}

// busName takes a bus's name or ARN, or nothing for the default bus.
func (s *Service) busName(given string) string {
	return cmp.Or(strings.TrimPrefix(given, s.arn("event-bus/")), DefaultBus)
}

func (s *Service) bus(given string) (*bus, error) {
	if b := s.buses[s.busName(given)]; b != nil {
		return b, nil
	}
	return nil, wire.Errorf("ResourceNotFoundException", "Event bus %s does not exist.", given)
}

// CreateBus adds a bus.
func (s *Service) CreateBus(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !validBus.MatchString(name):
		return invalid("Event bus name %q must be 1 to 256 letters, digits, '.', '-' and '_'", name)
	case s.buses[name] != nil:
		return wire.Errorf("ResourceAlreadyExistsException", "Event bus %s already exists.", name)
	}
	s.buses[name] = &bus{}
	return nil
}

// Route adds a rule that sends the events that match a pattern to a queue.
func (s *Service) Route(bus, name, pattern, queueARN string) error {
	if _, err := s.putRule(nil, &ruleInput{EventBusName: bus, Name: name, EventPattern: pattern}); err != nil {
		return err
	}
	_, err := s.putTargets(nil, &targetsInput{EventBusName: bus, Rule: name, Targets: []target{{"queue", queueARN}}})
	return err
}

func (s *Service) createEventBus(_ *http.Request, in *struct{ Name string }) (out struct{ EventBusArn string }, err error) {
	out.EventBusArn = s.arn("event-bus/" + in.Name)
	return out, s.CreateBus(in.Name)
}

type ruleInput struct{ EventBusName, Name, EventPattern, State, Description string }

func (s *Service) putRule(_ *http.Request, in *ruleInput) (out struct{ RuleArn string }, err error) {
	if !validName.MatchString(in.Name) {
		return out, invalid("Rule name %q must be 1 to 64 letters, digits, '.', '-' and '_'", in.Name)
	}
	if !slices.Contains([]string{"", "ENABLED", "DISABLED"}, in.State) {
		return out, invalid("State must be ENABLED or DISABLED")
	}
	p, err := parsePattern([]byte(in.EventPattern))
	if err != nil {
		return out, wire.Errorf("InvalidEventPatternException", "Event pattern is not valid. Reason: %v", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := s.bus(in.EventBusName)
	if err != nil {
		return out, err
	}
	r := b.rule(in.Name)
	if r == nil {
		r = &rule{name: in.Name}
		b.rules = append(b.rules, r)
	}
	r.pattern, r.disabled = p, in.State == "DISABLED"
	out.RuleArn = s.arn("rule/" + strings.TrimPrefix(s.busName(in.EventBusName)+"/", DefaultBus+"/") + in.Name)
	return out, nil
}

type target struct {
	ID  string `json:"Id"`
	Arn string
}

type targetsInput struct {
	EventBusName, Rule string
	Targets            []target
}

type targetsOutput struct {
	FailedEntryCount int
	FailedEntries    [0]result
}

func (s *Service) putTargets(_ *http.Request, in *targetsInput) (out targetsOutput, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := s.bus(in.EventBusName)
	if err != nil {
		return out, err
	}
	r := b.rule(in.Rule)
	if r == nil {
		return out, wire.Errorf("ResourceNotFoundException", "Rule %s does not exist on EventBus %s.", in.Rule, s.busName(in.EventBusName))
	}
	targets := map[string]string{}
	maps.Copy(targets, r.targets)
	for _, t := range in.Targets {
		if !validName.MatchString(t.ID) || !strings.HasPrefix(t.Arn, "arn:aws:sqs:") {
			return out, invalid("A target needs an Id, and the Arn of an SQS queue: no other kind is simulated")
		}
		targets[t.ID] = t.Arn
	}
	if len(targets) > maxTargets {
		return out, wire.Errorf("LimitExceededException", "A rule has at most %d targets.", maxTargets)
	}
	r.targets = targets
	return out, nil
}
