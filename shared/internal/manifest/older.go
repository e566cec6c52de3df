package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// refuseOlder refuses a manifest of one of Karpenter's earlier APIs, with the edits that make it v1.
// Converting it in silence would change defaults that people rely on.
func refuseOlder(root strict.Field) bool {
	version, kind := root.Key("apiVersion"), root.Key("kind")
	beta := strings.HasSuffix(version.Text(), "/v1beta1")
	var (
		becomes api.Kind
		edits   func(spec strict.Field)
	)
	switch k := api.Kind(kind.Text()); {
	case k == api.KindNodeClass && beta:
		becomes, edits = k, editBetaClass
	case k == api.KindNodePool && beta:
		becomes, edits = k, editBetaPool
	case k == "AWSNodeTemplate":
		becomes, edits = api.KindNodeClass, editNodeTemplate
	case k == "Provisioner":
		becomes, edits = api.KindNodePool, editProvisioner
	default:
		return false
	}
	fix := "write apiVersion: " + becomes.APIVersion()
	if kind.Text() != string(becomes) {
		fix += " and kind: " + string(becomes)
	}
	version.Refuse(fmt.Sprintf("%s %.40q is an older API, which is not served", kind.Text(), version.Text()), fix+", and make any edits below")
	edits(root.Key("spec"))
	return true
}

// edit names a change to a field, if the document has it.
func edit(at strict.Field, fix string) {
	if at.Set() {
		at.Refuse("differs in v1", fix)
	}
}

// shown returns a field's text for use in a fix.
func shown(at strict.Field) string { return fmt.Sprintf("%.64q", at.Text()) }

func editBetaClass(spec strict.Field) {
	editImages(spec, spec.Key("amiSelectorTerms"), spec.Key("amiFamily").Text())
	editHopLimit(spec)
}

func editImages(spec, selector strict.Field, family string) {
	switch {
	case family == "Ubuntu":
		edit(spec.Key("amiFamily"), "write AL2, select the Ubuntu image in amiSelectorTerms, and map a root volume at /dev/sda1 (it was 20Gi, gp3, encrypted)")
	case selector.Set():
	case slices.Contains(Rules["NodeClassSpec.amiFamily"].Enum, family) && family != string(api.Custom):
		spec.Key("amiSelectorTerms").Refuse("is required in v1", fmt.Sprintf("add amiSelectorTerms: [{alias: %s@latest}] to follow the newest image as before", strings.ToLower(family)))
	default:
		spec.Key("amiSelectorTerms").Refuse("is required in v1", "add a term that selects the image")
	}
}

func editHopLimit(spec strict.Field) {
	if at := spec.Key("metadataOptions", "httpPutResponseHopLimit"); !at.Set() {
		at.Refuse("defaulted to 2, and defaults to 1 in v1", "set it to 2 if containers read instance metadata")
	}
}

func editBetaPool(spec strict.Field) {
	template, disruption := spec.Key("template", "spec"), spec.Key("disruption")
	edit(template.Key("kubelet"), Rules["ClaimTemplateSpec.kubelet"].Moved)
	edit(template.Key("nodeClassRef", "apiVersion"), Rules["NodeClassRef.apiVersion"].Moved)
	edit(template.Key("resources"), "remove it")
	if expiry := disruption.Key("expireAfter"); expiry.Set() {
		edit(expiry, "move it to spec.template.spec.expireAfter")
	} else {
		template.Key("expireAfter").Refuse("defaulted to 720h, and has no default here", "set it to 720h if machines should still expire")
	}
	if policy := disruption.Key("consolidationPolicy"); policy.Text() == "WhenUnderutilized" {
		edit(policy, "write WhenEmptyOrUnderutilized, or remove it: consolidation has no effect here")
	}
}

func editNodeTemplate(spec strict.Field) {
	for _, key := range []string{"subnetSelector", "securityGroupSelector", "amiSelector"} {
		edit(spec.Key(key), fmt.Sprintf("replace it with %sTerms: [%s]", key, strings.Join(selectorTerms(spec.Key(key)), ", ")))
	}
	if spec.Key("launchTemplate").Set() {
		return
	}
	family := spec.Key("amiFamily").Text()
	if family == "" {
		family = string(api.AL2)
		if spec.Key("amiSelector").Set() {
			spec.Key("amiFamily").Refuse("defaulted to AL2, and is required in v1", "add amiFamily: AL2")
		}
	}
	editImages(spec, spec.Key("amiSelector"), family)
	editHopLimit(spec)
	if !spec.Key("instanceProfile").Set() {
		spec.Key("role").Refuse("v1 has no default instance profile", "add role or instanceProfile")
	}
}

// selectorTerms rewrites a v1alpha1 selector, where a comma meant "or", as v1 terms.
func selectorTerms(selector strict.Field) []string {
	const most = 30
	type term struct{ fields, tags []string }
	terms := []term{{}}
	for _, entry := range selector.Entries() {
		key := entry.Node().Key
		field := map[string]string{"aws-ids": "id", "aws::ids": "id", "aws::name": "name", "aws::owners": "owner"}[key]
		var crossed []term
		for _, t := range terms {
			for value := range strings.SplitSeq(entry.Text(), ",") {
				if len(crossed) == most {
					break
				}
				next, value := t, strings.TrimSpace(value)
				if field != "" {
					next.fields = append(slices.Clip(t.fields), fmt.Sprintf("%s: %.128q", field, value))
				} else if len(t.tags) < most {
					next.tags = append(slices.Clip(t.tags), fmt.Sprintf("%.128q: %.256q", key, value))
				}
				crossed = append(crossed, next)
			}
		}
		terms = crossed
	}
	var written []string
	for _, t := range terms {
		if len(t.tags) > 0 {
			t.fields = append(slices.Clip(t.fields), "tags: {"+strings.Join(t.tags, ", ")+"}")
		}
		written = append(written, "{"+strings.Join(t.fields, ", ")+"}")
	}
	return written
}

func editProvisioner(spec strict.Field) {
	for _, key := range []string{"labels", "annotations"} {
		edit(spec.Key(key), "move it to spec.template.metadata."+key)
	}
	for _, key := range []string{"requirements", "taints", "startupTaints"} {
		edit(spec.Key(key), "move it to spec.template.spec."+key)
	}
	edit(spec.Key("providerRef"), "replace it with spec.template.spec.nodeClassRef: {name: "+shown(spec.Key("providerRef", "name"))+"}")
	edit(spec.Key("provider"), "make it an EC2NodeClass, and name that in spec.template.spec.nodeClassRef")
	edit(spec.Key("kubeletConfiguration"), "move it to the EC2NodeClass as spec.kubelet, without containerRuntime")
	edit(spec.Key("limits", "resources"), "put its entries directly under spec.limits")
	expiry := spec.Key("ttlSecondsUntilExpired")
	edit(expiry, fmt.Sprintf("replace it with spec.template.spec.expireAfter: %.20q", expiry.Text()+"s"))
	for _, key := range []string{"consolidation", "ttlSecondsAfterEmpty"} {
		edit(spec.Key(key), "remove it: consolidation needs a Kubernetes API")
	}
	if implied := impliedRequirements(spec.Key("requirements")); len(implied) > 0 {
		spec.Key("requirements").Refuse("v1 implies no requirements, so it also allows spot and any type",
			"to choose as before, add "+strings.Join(implied, "; "))
	}
}

func impliedRequirements(list strict.Field) (implied []string) {
	named := map[string]bool{}
	for i := range list.Node().Children {
		named[requirement.Canonical(list.Index(i).Key("key").Text())] = true
	}
	for _, r := range [][2]string{{requirement.OS, "linux"}, {requirement.Arch, "amd64"}, {requirement.CapacityType, "on-demand"}} {
		if !named[r[0]] {
			implied = append(implied, fmt.Sprintf("%s In [%s]", r[0], r[1]))
		}
	}
	if !named[requirement.InstanceType] && !named[requirement.Family] && !named[requirement.Category] && !named[requirement.Generation] {
		implied = append(implied, requirement.Category+" In [c, m, r]", requirement.Generation+" Gt [2]")
	}
	return implied
}
