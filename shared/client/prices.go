package client

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// Pricing reads the deployment's Pricing.
func (c *Client) Pricing(ctx context.Context) (*api.Pricing, error) {
	snapshot, err := c.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	if pricing := snapshot.Pricing(); pricing.Exists() {
		return view.Pricing(snapshot, pricing), nil
	}
	return nil, notFound(api.KindPricing, api.PricingName)
}

// NodeOverlay reads an overlay.
func (c *Client) NodeOverlay(ctx context.Context, name string) (*api.NodeOverlay, error) {
	tx, err := c.store.Begin(ctx, state.Scope{Objects: []api.Ref{{Kind: api.KindNodeOverlay, Name: name}}})
	if err != nil {
		return nil, err
	}
	if o := tx.OverlayRecord(name); o.Exists() {
		return view.Overlay(tx.Snapshot, o), tx.Err()
	}
	return nil, notFound(api.KindNodeOverlay, name)
}

// NodeOverlays lists the overlays by name.
func (c *Client) NodeOverlays(ctx context.Context) ([]*api.NodeOverlay, error) {
	snapshot, err := c.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return views(snapshot.AllOverlays(), func(o *state.Overlay) *api.NodeOverlay { return view.Overlay(snapshot, o) }), nil
}

func (s *snapshot) pricingProgress(m *api.Pricing) Progress {
	if p := s.Pricing(); !p.Exists() || !state.SameJSON(p.Spec, m.Spec) {
		return superseded
	}
	return once(s.PricingReadiness())
}

func (s *snapshot) overlayProgress(m *api.NodeOverlay) Progress {
	o := s.OverlayRecord(m.Metadata.Name)
	if !o.Exists() || !state.SameJSON(o.Spec, m.Spec) {
		return superseded
	}
	return once(s.OverlayValidation(o))
}

// once is ready once a condition is true.
func once(c api.Condition) Progress {
	if c.Status != api.True {
		return because(c)
	}
	return ready
}
