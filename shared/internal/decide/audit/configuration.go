package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/dump"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// configuration is the pools, classes and prices that have been read.
type configuration struct {
	// stored holds the cluster's objects, and typed those that the user wrote, which take their place.
	stored, typed map[api.Ref]api.Manifest
	statuses      map[string]karpenter.ClassStatus
	unsupported   []Unsupported
	hasBuffers    bool
}

func newConfiguration() configuration {
	return configuration{stored: map[api.Ref]api.Manifest{}, typed: map[api.Ref]api.Manifest{}, statuses: map[string]karpenter.ClassStatus{}}
}

// AddManifest takes in a pool, a class, an overlay or a Pricing. A fault in one that the user wrote is an error. One in the cluster's is reported.
// A later one takes the place of an earlier one.
func (c *configuration) AddManifest(m dump.Manifest) error {
	var o karpenter.Object
	err := json.Unmarshal(m.JSON, &o)
	i := slices.IndexFunc(karpenter.Configuration, func(r karpenter.Resource) bool { return r.Kind == o.Ref().Kind && r.APIVersion() == o.APIVersion })
	switch {
	case o.Ref().Kind == dump.KindBuffer:
		c.hasBuffers = true
		return nil
	case err == nil && i < 0 && o.UID != "" && strings.HasPrefix(o.APIVersion, "karpenter."):
		c.unsupported = append(c.unsupported, Unsupported{o.Ref(), "it is of " + o.APIVersion + "\n  upgrade Karpenter to version 1 first"})
		return nil
	case err != nil, i < 0, !m.Listed && o.UID == "":
		return c.addTyped(m)
	case !o.IsServed():
		return nil
	}
	ref := o.Ref()
	c.unsupported = slices.DeleteFunc(c.unsupported, func(u Unsupported) bool { return u.Ref == ref })
	if doc, refusal := mirror.Read(&o); refusal != nil {
		delete(c.stored, ref)
		c.unsupported = append(c.unsupported, Unsupported{ref, refusal.Error()})
	} else {
		c.stored[ref] = doc.Manifest
	}
	if ref.Kind == api.KindNodeClass {
		c.statuses[ref.Name] = o.Status.ClassStatus
	}
	return nil
}

func (c *configuration) addTyped(m dump.Manifest) error {
	atItsLine := append(bytes.Repeat([]byte("\n"), min(max(m.Line-1, 0), manifest.MaxBytes/2)), m.Text...)
	docs, err := manifest.Read(m.File, atItsLine)
	for _, d := range docs {
		switch ref := d.Manifest.Ref(); ref.Kind {
		case api.KindNodePool, api.KindNodeClass, api.KindNodeOverlay, api.KindPricing:
			c.typed[ref] = d.Manifest
		default:
			return fmt.Errorf("an audit does not use %s: give it a NodePool, an EC2NodeClass, a NodeOverlay or a Pricing", ref)
		}
	}
	return err
}
