package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/dump"
)

// configuration is the pools, classes and prices that have been read.
type configuration struct {
	// stored holds the cluster's objects, and typed those that the user wrote, which take their place.
	stored, typed map[api.Ref]api.Manifest
	statuses      map[string]api.NodeClassStatus
	unsupported   []Unsupported
}

func newConfiguration() configuration {
	return configuration{stored: map[api.Ref]api.Manifest{}, typed: map[api.Ref]api.Manifest{}, statuses: map[string]api.NodeClassStatus{}}
}

// AddManifest takes in a pool, a class, an overlay or a Pricing. A fault in one that the user wrote is an error. One in the cluster's is reported.
// A later one takes the place of an earlier one.
func (c *configuration) AddManifest(m dump.Manifest) error {
	var object struct {
		Kind     api.Kind
		Metadata struct{ Name, UID string }
		Spec     struct {
			Template struct {
				Spec struct{ NodeClassRef api.NodeClassRef }
			}
		}
	}
	_ = json.Unmarshal(m.JSON, &object) // package manifest reports a field of the wrong type
	ref := api.Ref{Kind: object.Kind, Name: object.Metadata.Name}
	switch {
	case object.Spec.Template.Spec.NodeClassRef.Group == autoModeGroup:
		return nil
	case ref.Kind == api.KindPricing, !m.Listed && object.Metadata.UID == "":
		return c.addTyped(m)
	}
	c.unsupported = slices.DeleteFunc(c.unsupported, func(u Unsupported) bool { return u.Ref == ref })
	delete(c.stored, ref)
	docs, err := manifest.Read("", m.JSON)
	if err != nil {
		c.unsupported = append(c.unsupported, Unsupported{ref, err.Error()})
		return nil //nolint:nilerr // it is in the report
	}
	c.stored[ref] = docs[0].Manifest
	if ref.Kind == api.KindNodeClass {
		c.statuses[ref.Name] = statusOf(m.JSON)
	}
	return nil
}

const autoModeGroup = "eks.amazonaws.com"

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
