// Package ec2sim simulates the part of EC2 that launching, finding and ending machines needs.
// Where AWS's behaviour is unconfirmed, Settings has a switch for it.
package ec2sim

import (
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Options describes a region, and what EC2 asks of other services. All are required but Emit.
type Options struct {
	Region, Account string
	// Zones offer every type of the catalog.
	Zones   []Zone
	Catalog *Catalog
	// Profile returns the ARN and id of the instance profile with that name or ARN, if EC2 can see it.
	Profile func(nameOrARN string) (arn, id string, ok bool)
	// Parameter resolves an image given as resolve:ssm:NAME.
	Parameter func(name string) (string, bool)
	// Emit receives EC2's and Health's events. It is called with no lock held.
	Emit func(source, detailType string, resources []string, detail []byte)
}

// Zone is an availability zone.
type Zone struct{ Name, ID string }

// Service is EC2 in one region.
type Service struct {
	wire.Switches
	opts Options

	mu sync.Mutex
	// now is the time of the request, control or timer being served.
	now      time.Time
	settings Settings
	serial   uint64
	changes  uint64
	timers   timers
	outbox   []event
	buckets  map[string]*bucket

	instances    table[*instance]
	volumes      table[*Volume]
	fleets       table[*fleet]
	templates    table[*template]
	subnets      table[*subnet]
	groups       table[*SecurityGroup]
	images       table[*Image]
	reservations table[*Reservation]
	reserved     table[*reservedInstances]
	placements   table[*PlacementGroup]

	templateNames map[string]*template
	tokens        map[string]*binding
	// tagged points at the tags of every resource, by id.
	tagged map[string]*Tags

	capacity      []*capacityRule
	quotas        map[CapacityType]int
	used          map[meter]int
	failingImages map[string]StateReason
	failingBoots  []StateReason
}

// New returns a region with no resources.
func New(opts Options) *Service {
	return &Service{
		opts: opts, buckets: map[string]*bucket{}, templateNames: map[string]*template{}, tokens: map[string]*binding{},
		tagged: map[string]*Tags{}, quotas: map[CapacityType]int{}, used: map[meter]int{}, failingImages: map[string]StateReason{},
	}
}

// call is a request, before its parameters are decoded.
type call struct {
	form      url.Values
	accessKey string
}

// common is embedded in every action's input.
type common struct {
	DryRun bool
	call   call
}

func (c *common) base() *common { return c }

type action func(*Service, call) (any, error)

// handle adapts a handler that sees DryRun for itself.
func handle[In any, P interface {
	*In
	base() *common
}](f func(*Service, P) (any, error)) action {
	return func(s *Service, c call) (any, error) {
		in := P(new(In))
		if err := wire.EC2.Decode(c.form, in); err != nil {
			return nil, err
		}
		in.base().call = c
		return f(s, in)
	}
}

// simple adapts a handler whose dry run checks only the caller's permission.
func simple[In any, P interface {
	*In
	base() *common
}](f func(*Service, P) (any, error)) action {
	return handle(func(s *Service, in P) (any, error) {
		if in.base().DryRun {
			return nil, errDryRun
		}
		return f(s, in)
	})
}

var actions = map[string]action{
	"CreateFleet":                    handle((*Service).createFleet),
	"RunInstances":                   handle((*Service).runInstances),
	"DescribeFleets":                 simple((*Service).describeFleets),
	"DescribeInstances":              simple((*Service).describeInstances),
	"DescribeInstanceStatus":         simple((*Service).describeInstanceStatus),
	"DescribeVolumes":                simple((*Service).describeVolumes),
	"DescribeNetworkInterfaces":      simple((*Service).describeInterfaces),
	"TerminateInstances":             simple((*Service).terminateInstances),
	"CreateTags":                     simple((*Service).createTags),
	"DeleteTags":                     simple((*Service).deleteTags),
	"CreateLaunchTemplate":           simple((*Service).createTemplate),
	"CreateLaunchTemplateVersion":    simple((*Service).createTemplateVersion),
	"DeleteLaunchTemplate":           simple((*Service).deleteTemplate),
	"DescribeLaunchTemplates":        simple((*Service).describeTemplates),
	"DescribeLaunchTemplateVersions": simple((*Service).describeTemplateVersions),
	"DescribeSubnets":                simple((*Service).describeSubnets),
	"DescribeSecurityGroups":         simple((*Service).describeGroups),
	"DescribeImages":                 simple((*Service).describeImages),
	"DescribeCapacityReservations":   simple((*Service).describeReservations),
	"DescribeReservedInstances":      simple((*Service).describeReservedInstances),
	"DescribePlacementGroups":        simple((*Service).describePlacementGroups),
	"DescribeInstanceTypes":          simple((*Service).describeTypes),
	"DescribeInstanceTypeOfferings":  simple((*Service).describeOfferings),
	"DescribeSpotPriceHistory":       simple((*Service).describeSpotPrices),
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var out any
	form, err := wire.ReadForm(w, r)
	if err == nil {
		accessKey, _ := wire.Credential(r)
		out, err = s.serve(call{form: form, accessKey: accessKey})
	}
	wire.EC2.Respond(w, form.Get("Action"), out, err)
}

// serve returns a response that shares nothing mutable with the service, as it is encoded after the lock is released.
func (s *Service) serve(c call) (any, error) {
	defer s.enter()()
	name := c.form.Get("Action")
	switch {
	case actions[name] == nil:
		return nil, wire.Errorf("InvalidAction", "The action %s is not valid for this web service.", name)
	case !s.admit(name, c.form):
		return nil, errThrottled
	case s.Denied(name):
		return nil, unauthorized(name)
	}
	return actions[name](s, c)
}

// enter locks the service and applies what is due. The function that it returns unlocks, then sends the events that arose.
func (s *Service) enter() (leave func()) {
	s.mu.Lock()
	s.advance(time.Now())
	return func() {
		events := s.outbox
		s.outbox = nil
		s.mu.Unlock()
		for _, e := range events {
			s.opts.Emit(e.source, e.detailType, []string{e.resource}, e.detail)
		}
	}
}

// newID returns an id that looks random, so that nothing can rely on their order, and is the same in every run.
func (s *Service) newID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s-0%016x", prefix, s.serial*0x9e3779b97f4a7c15) // an odd factor never repeats
}

func (s *Service) arn(resource string) string {
	return "arn:aws:ec2:" + s.opts.Region + ":" + s.opts.Account + ":" + resource
}

func (s *Service) zoneID(name string) string {
	for _, z := range s.opts.Zones {
		if z.Name == name {
			return z.ID
		}
	}
	return ""
}

var (
	errDryRun    = wire.Errorf("DryRunOperation", "Request would have succeeded, but DryRun flag is set.").WithStatus(http.StatusPreconditionFailed)
	errThrottled = wire.Errorf("RequestLimitExceeded", "Request limit exceeded.").WithStatus(http.StatusServiceUnavailable)
)

func unauthorized(action string) *wire.Error {
	return wire.Errorf("UnauthorizedOperation", "You are not authorized to perform this operation. %s.", wire.NotAuthorized("ec2:"+action)).WithStatus(http.StatusForbidden)
}

func invalidValue(format string, args ...any) *wire.Error {
	return wire.Errorf("InvalidParameterValue", format, args...)
}

func invalidCombination(format string, args ...any) *wire.Error {
	return wire.Errorf("InvalidParameterCombination", format, args...)
}

func missing(parameter string) *wire.Error {
	return wire.Errorf("MissingParameter", "The request must contain the parameter %s", parameter)
}
