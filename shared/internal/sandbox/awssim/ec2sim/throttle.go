package ec2sim

import (
	"net/url"
	"strings"
	"time"
)

// rate is a token bucket's size, and its refill each second.
type rate struct{ burst, refill float64 }

// The rates are from EC2's guide to request throttling.
var (
	describeRate   = rate{100, 20}
	unfilteredRate = rate{50, 10}
	mutatingRate   = rate{50, 5}
	launchedRate   = rate{1000, 2}
	terminatedRate = rate{1000, 20}
	actionRates    = map[string]rate{"CreateTags": {100, 10}, "RunInstances": {5, 2}, "TerminateInstances": {100, 5}}
)

type bucket struct {
	tokens float64
	filled time.Time
}

func (s *Service) admit(action string, form url.Values) bool {
	r, listed := actionRates[action]
	switch {
	case listed:
	case action == "DescribeInstances" && !form.Has("Filter.1.Name") && !form.Has("InstanceId.1") && !form.Has("MaxResults"):
		action, r = "unfiltered DescribeInstances", unfilteredRate
	case strings.HasPrefix(action, "Describe"):
		r = describeRate
	default:
		r = mutatingRate
	}
	return s.take(action, r, 1)
}

func (s *Service) take(name string, r rate, n int) bool {
	if !s.settings.Throttle {
		return true
	}
	b := s.buckets[name]
	if b == nil {
		b = &bucket{tokens: r.burst, filled: s.now}
		s.buckets[name] = b
	}
	b.tokens, b.filled = min(r.burst, b.tokens+r.refill*s.now.Sub(b.filled).Seconds()), s.now
	if b.tokens < float64(n) {
		return false
	}
	b.tokens -= float64(n)
	return true
}
