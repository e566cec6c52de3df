// Package mirror decides how a cluster's objects become records of the table, and how records are shown in the cluster. It is pure.
package mirror

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

const (
	// defaultExpiry and joinTimeout are Karpenter's.
	defaultExpiry api.Duration = "720h"
	joinTimeout   api.Duration = "15m"
	// maxTags leaves room for Karpenter's four.
	maxTags = tags.MaxUser - 4
)

// Read returns the manifest that an object of the cluster stands for, with Karpenter's defaults.
func Read(o *karpenter.Object) (manifest.Document, error) {
	// The annotations of other tools can be large, and mean nothing here.
	annotations := maps.Clone(o.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return key == api.AnnotationSpec || !strings.HasPrefix(key, "fleetwright/") })
	text, err := json.Marshal(struct {
		api.TypeMeta
		Metadata api.ObjectMeta  `json:"metadata"`
		Spec     json.RawMessage `json:"spec"`
	}{api.TypeOf(o.Ref().Kind), api.ObjectMeta{Name: o.Name, Labels: o.Labels, Annotations: annotations}, o.Spec})
	if err != nil {
		return manifest.Document{}, err
	}
	doc, err := manifest.ReadOverridden(text, o.Annotations[api.AnnotationSpec])
	if problems, ok := errors.AsType[manifest.Problems](err); ok {
		for i := range problems {
			problems[i].Line = 0 // of text that nobody wrote
		}
	}
	switch m := doc.Manifest.(type) {
	case *api.NodePool:
		setDefaults(&m.Spec)
		doc.Warnings = nil // they are about requests, and about defaults that the API server has filled in
	case *api.EC2NodeClass:
		if len(m.Spec.Tags) > maxTags {
			err = fmt.Errorf("spec.tags: has %d tags, and EC2 has room for %d beside Karpenter's and Fleetwright's own\n  remove some", len(m.Spec.Tags), maxTags)
		}
	}
	return doc, err
}

func setDefaults(spec *api.NodePoolSpec) {
	template := &spec.Template.Spec
	template.ExpireAfter = cmp.Or(template.ExpireAfter, defaultExpiry)
	if spec.Replicas != nil {
		// With a timeout, a replacement is ready only once its Node is.
		spec.Disruption.OnDrift, template.ReadyTimeout = cmp.Or(spec.Disruption.OnDrift, api.Replace), cmp.Or(template.ReadyTimeout, joinTimeout)
	}
}
