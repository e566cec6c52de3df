package iamaudit

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// listings take no resource.
var listings = []string{
	"DescribeCapacityReservations", "DescribeImages", "DescribeInstances", "DescribeInstanceTypeOfferings", "DescribeInstanceTypes",
	"DescribeLaunchTemplates", "DescribeLaunchTemplateVersions", "DescribePlacementGroups", "DescribeSecurityGroups",
	"DescribeInstanceStatus", "DescribeSpotPriceHistory", "DescribeSubnets", "DescribeVolumes",
}

type ec2Call struct {
	cloud *awssim.Cloud
	form  url.Values
}

func ec2Needs(cloud *awssim.Cloud, call awssim.Call) ([]Need, error) {
	form, err := url.ParseQuery(string(call.Body))
	if err != nil {
		return nil, err
	}
	c := ec2Call{cloud, form}
	switch action := call.Action; action {
	case "TerminateInstances":
		return c.change(action, c.list("InstanceId")...)
	case "CreateTags", "DeleteTags":
		return c.change(action, c.list("ResourceId")...)
	case "DeleteLaunchTemplate":
		return c.change(action, form.Get("LaunchTemplateId"))
	case "CreateLaunchTemplate":
		return c.create(action, "launch-template"), nil
	case "RunInstances":
		return c.launch(action), nil
	case "CreateFleet": // An instant fleet calls RunInstances as its caller.
		return slices.Concat(c.create(action, "fleet"), c.launch(action), c.launch("RunInstances")), nil
	}
	if !slices.Contains(listings, call.Action) {
		return nil, errUnknown
	}
	return []Need{{Action: "ec2:" + call.Action, Resource: "*"}}, nil
}

func (c ec2Call) list(name string) (values []string) {
	for _, key := range members(c.form, name, "") {
		values = append(values, c.form.Get(key))
	}
	return values
}

// anywhere returns the distinct values of the members, at any depth, whose keys end so.
func (c ec2Call) anywhere(suffix string) (found []string) {
	for key, values := range c.form {
		if strings.HasSuffix(strings.TrimRight(key, ".0123456789"), suffix) {
			found = append(found, values...)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// change is an action on resources that exist, with the tags that they have now.
func (c ec2Call) change(action string, ids ...string) (needs []Need, err error) {
	for _, id := range ids {
		prefix, _, _ := strings.Cut(id, "-")
		kind := map[string]string{"i": "instance", "vol": "volume", "lt": "launch-template"}[prefix]
		if kind == "" {
			return nil, fmt.Errorf("resource %q: %w", id, errUnknown)
		}
		needs = append(needs, c.existing(action, kind, id).requesting(tagsAt(c.form, "Tag")))
	}
	return needs, nil
}

func (c ec2Call) existing(action, kind, id string) Need {
	n := Need{Action: "ec2:" + action, Resource: arn("ec2", kind+"/"+id)}
	if kind == "image" || kind == "snapshot" {
		n.Resource = strings.Replace(n.Resource, account, "", 1)
	}
	tags, found := c.cloud.EC2.TagsOf(id)
	n.Gone = !found && slices.Contains([]string{"instance", "volume", "launch-template"}, kind)
	return n.withTags("aws:ResourceTag/", tags)
}

// create makes resources. Each is judged with its own request tags, and tagging it is a second action.
func (c ec2Call) create(action string, kinds ...string) (needs []Need) {
	for _, kind := range kinds {
		n := Need{Action: "ec2:" + action, Resource: arn("ec2", kind+"/*")}
		for _, spec := range members(c.form, "TagSpecification", ".ResourceType") {
			if c.form.Get(spec+".ResourceType") == kind {
				n = n.requesting(tagsAt(c.form, spec+".Tag"))
				needs = append(needs, Need{Action: "ec2:CreateTags", Resource: n.Resource, Context: n.Context}.with("ec2:CreateAction", action))
			}
		}
		needs = append(needs, n)
	}
	return needs
}

// launch covers what a launch makes, and all that the call or its templates name.
func (c ec2Call) launch(action string) []Need {
	needs := c.create(action, "instance", "volume", "network-interface")
	if c.form.Get("TargetCapacitySpecification.DefaultTargetCapacityType") == "spot" {
		needs = append(needs, c.create(action, "spot-instances-request")...)
	}
	use := func(kind string, ids ...string) {
		for _, id := range ids {
			if id != "" {
				needs = append(needs, c.existing(action, kind, id))
			}
		}
	}
	use("image", c.anywhere("ImageId")...)
	use("subnet", c.anywhere("SubnetId")...)
	use("security-group", c.anywhere("SecurityGroupId")...)
	templates := c.cloud.EC2.Templates()
	for _, name := range slices.Concat(c.anywhere("LaunchTemplateName"), c.anywhere("LaunchTemplateId")) {
		i := slices.IndexFunc(templates, func(t ec2sim.Template) bool { return t.Name == name || t.ID == name })
		if i < 0 {
			use("launch-template", "*")
			continue
		}
		t := templates[i]
		use("launch-template", t.ID)
		use("image", t.Image)
		use("security-group", t.Groups...)
		use("snapshot", t.Snapshots...)
		use("capacity-reservation", t.Reservation)
		use("placement-group", t.PlacementGroup)
		use("key-pair", t.KeyPair)
		for _, p := range c.cloud.IAM.Profiles() {
			if p.Role != "" && strings.EqualFold(p.Name, path.Base(t.Profile)) {
				needs = append(needs, passRole(p.Role))
			}
		}
	}
	return needs
}
