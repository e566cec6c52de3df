package manifest

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

// besideTemplate lists the fields that act outside a launch template. An existing one replaces all others.
var besideTemplate = map[string]bool{"launchTemplate": true, "subnetSelectorTerms": true, "tags": true, "context": true}

func checkClass(root strict.Field, c *api.EC2NodeClass) {
	checkMetadata(root.Key("metadata"), api.KindNodeClass, &c.Metadata)
	at, spec := root.Key("spec"), &c.Spec
	checkSubnets(at.Key("subnetSelectorTerms"), spec.SubnetSelectorTerms)
	checkTags(at.Key("tags"), spec.Tags)
	if at.Key("launchTemplate").Set() {
		checkExistingTemplate(at, spec)
		return
	}
	checkSecurityGroups(at.Key("securityGroupSelectorTerms"), spec.SecurityGroupSelectorTerms)
	checkReservations(at.Key("capacityReservationSelectorTerms"), spec.CapacityReservationSelectorTerms)
	if group := spec.PlacementGroupSelector; group != nil && group.Name != "" && group.ID != "" {
		at.Key("placementGroupSelector").Refuse("has both name and id", "keep one of them")
	}
	checkImages(at.Key("amiSelectorTerms"), spec.AMISelectorTerms)
	checkOwnSpan(at.Key("amiMinimumAge"), &spec.AMIMinimumAge, orZero)
	checkIdentity(at, spec)
	checkDisks(at.Key("blockDeviceMappings"), spec.BlockDeviceMappings)
	checkInterfaces(at.Key("networkInterfaces"), spec.NetworkInterfaces)
	checkKubelet(at.Key("kubelet"), &spec.Kubelet)
	if checkFamily(at, spec) {
		checkBootData(at, spec)
	}
}

func checkExistingTemplate(at strict.Field, spec *api.NodeClassSpec) {
	for _, key := range strict.Keys[api.NodeClassSpec]() {
		// A template's class is Custom, so saying so changes nothing.
		if at.Key(key).Set() && !besideTemplate[key] && (key != "amiFamily" || spec.AMIFamily != api.Custom) {
			at.Key(key).Refuse("cannot be set beside launchTemplate, which is used as it is", "set it in the template, or remove launchTemplate")
		}
	}
	if message, _ := templateID.Fault(spec.LaunchTemplate); message == "" {
		at.Key("launchTemplate").Refuse("is the id of a template", "write its name")
	}
}

var templateID = matching(`lt-[0-9a-f]{17}`, "")

func checkIdentity(at strict.Field, spec *api.NodeClassSpec) {
	switch role, profile := at.Key("role"), at.Key("instanceProfile"); {
	case role.Set() && profile.Set():
		profile.Refuse("cannot be set beside role: they may grant different rights", "keep role to have a profile managed for you, or instanceProfile to use your own")
	case !role.Set() && !profile.Set():
		role.Refuse("either role or instanceProfile is required", "name the IAM role that machines run as")
	case strings.Contains(spec.Role, "/"):
		spec.Role = path.Base(spec.Role)
		role.Warn(fmt.Sprintf("is read as %q: IAM finds a role by its name alone", spec.Role), "leave out the path")
	}
}

// callsBootstrap skips lines that are comments.
var callsBootstrap = regexp.MustCompile(`(?m)^[ \t]*([^#\s].*)?/etc/eks/bootstrap\.sh`)

func checkBootData(class strict.Field, spec *api.NodeClassSpec) {
	at := class.Key("userData")
	if style := at.Node().Style; spec.UserData != "" && (style == strict.Folded || style == strict.Plain) {
		at.Warn("YAML joins the lines of this text", "write userData: | to keep them")
	}
	if amifamily.Of(spec) == api.AL2023 && callsBootstrap.MatchString(spec.UserData) {
		at.Warn("runs /etc/eks/bootstrap.sh, which fails on AL2023: nodeadm joins the node there",
			"remove the call, and move its flags to spec.kubelet or a NodeConfig")
	}
	warnings, err := userdata.Check(spec)
	for _, warning := range warnings {
		if strings.Contains(warning, "spec.instanceStorePolicy") {
			class.Key("instanceStorePolicy").Warn(warning, "")
		} else {
			at.Warn(warning, "")
		}
	}
	switch fault, ok := errors.AsType[*userdata.Error](err); {
	case ok && strings.HasPrefix(fault.Field, "spec.kubelet."):
		class.Key("kubelet", strings.TrimPrefix(fault.Field, "spec.kubelet.")).Refuse(fault.Message, "")
	case ok:
		at.RefuseLine(fault.Line, fault.Message, "")
	case err != nil:
		at.Refuse(err.Error(), "")
	}
}
