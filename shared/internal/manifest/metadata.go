package manifest

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// serverAnnotations describe an object as it was stored somewhere else. The last holds a copy of the user data.
var serverAnnotations = []string{
	api.AnnotationNodeClassHash, api.AnnotationNodeClassHashVersion,
	api.AnnotationNodePoolHash, api.AnnotationNodePoolHashVersion,
	"kubectl.kubernetes.io/last-applied-configuration",
}

func checkMetadata(at strict.Field, kind api.Kind, meta *api.ObjectMeta) {
	name, prefix := at.Key("name"), at.Key("generateName")
	switch {
	case name.Set():
		checkName(name, kind, meta.Name)
		if prefix.Set() {
			prefix.Warn("has no effect beside name", "remove one of the two")
			meta.GenerateName = ""
		}
	case kind != api.KindRequest:
		name.Refuse("is required", "name the "+string(kind)+"; only a CapacityRequest may use generateName")
	case !prefix.Set():
		name.Refuse("is required", "name the request, or set generateName to have a name made")
	}
	checkLabelsAndAnnotations(at, meta.Labels, meta.Annotations)
}

func checkName(at strict.Field, kind api.Kind, name string) {
	rule := objectName
	switch kind {
	case api.KindRequest:
		rule = requestName
	case api.KindNodeClaim:
		rule = instanceID
	case api.KindPricing:
		rule = matching(api.PricingName, api.PricingName+": a deployment has one Pricing")
	}
	if len(name) > content.LabelValueMaxLength {
		at.Refuse(fmt.Sprintf("is %d characters long", len(name)), "write "+rule.Like)
		return
	}
	conform(at, name, rule)
}

func checkLabelsAndAnnotations(at strict.Field, labels, annotations map[string]string) {
	size := 0
	for key, value := range sorted(labels) {
		size += len(key) + len(value)
		checkLabelKey(at.Key("labels", key), key)
		checkLabelValue(at.Key("labels", key), value)
	}
	for key, value := range sorted(annotations) {
		size += len(key) + len(value)
		checkLabelKey(at.Key("annotations", key), strings.ToLower(key))
		if key == "karpenter.sh/do-not-disrupt" {
			at.Key("annotations", key).Warn(noEffectWithoutPods, "remove it, or deploy with pods=true")
		} else if karpenters(key) {
			at.Key("annotations", key).Warn("is an instruction to Karpenter, and has no effect here", "remove it")
		}
	}
	if size > maxMetadataBytes {
		at.Refuse(fmt.Sprintf("has %d bytes of labels and annotations, over the limit of %d KiB", size, maxMetadataBytes>>10),
			"keep large values elsewhere, and refer to them")
	}
}

func checkLabelKey(at strict.Field, key string) bool {
	valid := len(content.IsLabelKey(key)) == 0
	if !valid {
		at.Refuse(fmt.Sprintf("%.64q is not a valid key", key),
			"write an optional lowercase domain and /, then "+requestName.Like)
	}
	return valid
}

func checkLabelValue(at strict.Field, value string) bool {
	valid := len(content.IsLabelValue(value)) == 0
	if !valid {
		at.Refuse(fmt.Sprintf("%.64q is not a valid label value", value), "write one value of "+requestName.Like)
	}
	return valid
}

// inDomain reports whether a key's prefix is one of domains, or below one.
func inDomain(key string, domains ...string) bool {
	prefix, _, found := strings.Cut(key, "/")
	return found && slices.ContainsFunc(domains, func(d string) bool { return prefix == d || strings.HasSuffix(prefix, "."+d) })
}

func karpenters(key string) bool { return inDomain(key, "karpenter.sh", classGroup) }

// EC2's limits on a tag, in characters.
const (
	maxTagKey   = 128
	maxTagValue = 256
)

func checkTags(at strict.Field, set map[string]string) {
	count := 0
	for key, value := range sorted(set) {
		if key != "Name" { // it replaces one of ours
			count++
		}
		if why := tags.Refused(key); why != "" {
			at.Key(key).Refuse("cannot be set: "+why, "remove the tag")
		}
		checkTagSize(at.Key(key), key, value)
	}
	if count > tags.MaxUser {
		at.Refuse(fmt.Sprintf("has %d tags, and EC2 has room for %d beside Fleetwright's own", count, tags.MaxUser), "remove some")
	}
}

func checkTagSize(at strict.Field, key, value string) {
	if strings.TrimSpace(key) == "" || utf8.RuneCountInString(key) > maxTagKey {
		at.Refuse(fmt.Sprintf("%.64q is not a key that EC2 takes", key), fmt.Sprintf("write 1 to %d characters", maxTagKey))
	}
	if n := utf8.RuneCountInString(value); n > maxTagValue {
		at.Refuse(fmt.Sprintf("is %d characters long", n), fmt.Sprintf("EC2 takes up to %d", maxTagValue))
	}
}

// sorted keeps the order of problems the same from run to run.
func sorted[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}
