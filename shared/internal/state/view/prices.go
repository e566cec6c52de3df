package view

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Pricing returns the deployment's Pricing.
func Pricing(s *state.Snapshot, p *state.Pricing) *api.Pricing {
	conditions := withWarnings(&p.ObjectMeta, api.Conditions{condition.True(api.ValidationSucceeded), s.PricingReadiness()})
	return &api.Pricing{
		TypeMeta: api.TypeOf(api.KindPricing), Metadata: metadata(&p.Identity, p.Versioned), Spec: p.Spec,
		Status: api.PricingStatus{Conditions: conditions},
	}
}

// Overlay returns a NodeOverlay. As in Karpenter, it is Ready once its validation has succeeded.
func Overlay(s *state.Snapshot, o *state.Overlay) *api.NodeOverlay {
	validation := s.OverlayValidation(o)
	ready := validation
	ready.Type = api.Ready
	if validation.Status == api.True {
		ready = condition.True(api.Ready)
	}
	return &api.NodeOverlay{
		TypeMeta: api.TypeOf(api.KindNodeOverlay), Metadata: metadata(&o.Identity, o.Versioned), Spec: o.Spec,
		Status: api.NodeOverlayStatus{Conditions: withWarnings(&o.ObjectMeta, api.Conditions{validation, ready})},
	}
}
