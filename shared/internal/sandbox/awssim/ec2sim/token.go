package ec2sim

import (
	"crypto/sha256"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxTokenLength   = 64
	minTokenLifetime = time.Hour
)

// binding is what a client token's first call did: made a fleet, or was refused.
type binding struct {
	parameters [sha256.Size]byte
	at         time.Time
	fleet      *fleet
	refusal    error
}

// fingerprint covers every parameter but the zones, which EC2 lets a replay change.
func fingerprint(form url.Values) [sha256.Size]byte {
	form = maps.Clone(form)
	maps.DeleteFunc(form, func(key string, _ []string) bool {
		return key == "DryRun" || strings.HasSuffix(key, ".AvailabilityZone")
	})
	return sha256.Sum256([]byte(form.Encode()))
}

func (s *Service) createFleet(in *fleetInput) (any, error) {
	token := in.ClientToken
	if len(token) > maxTokenLength || strings.ContainsFunc(token, func(r rune) bool { return r > unicode.MaxASCII }) {
		return nil, invalidValue("A client token has at most %d ASCII characters.", maxTokenLength)
	}
	if len(in.TagSpecifications) > 0 && s.Denied("CreateTags") {
		return nil, unauthorized("CreateTags")
	}
	binds, parameters := token != "" && !in.DryRun && !s.settings.IgnoresTokens, fingerprint(in.call.form)
	if b := s.tokens[token]; binds && b != nil && !s.forgotten(b) {
		return s.replay(b, parameters)
	}
	f, err := s.openFleet(in)
	if binds && (err == nil || s.settings.RefusalBindsToken && !errors.Is(err, errThrottled)) {
		s.tokens[token] = &binding{parameters: parameters, at: s.now, fleet: f, refusal: err}
	}
	if err != nil {
		return nil, err
	}
	return f.fleetResult, nil
}

func (s *Service) forgotten(b *binding) bool {
	lifetime := s.settings.TokenLifetime
	return lifetime > 0 && s.now.Sub(b.at) >= max(lifetime, minTokenLifetime)
}

func (s *Service) replay(b *binding, parameters [sha256.Size]byte) (any, error) {
	switch {
	case b.parameters != parameters:
		return nil, wire.Errorf("IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent with arguments used in previous request(s).")
	case b.refusal != nil:
		return nil, b.refusal
	case s.now.Sub(b.at) < s.settings.CallInProgressFor:
		return nil, wire.Errorf("IdempotentCallInProgress", "Another request with the same client token is in progress.")
	case s.settings.LateReplayFails && slices.ContainsFunc(b.fleet.instances, func(i *instance) bool { return i.State == Terminated }):
		return nil, wire.Errorf("IdempotentInstanceTerminated", "The client token you have provided is associated with a terminated instance. Please use a different client token.")
	}
	return b.fleet.fleetResult, nil
}
