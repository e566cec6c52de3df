package infra

import (
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

// policy is all that a function may do, besides writing its log and reading its own queue.
func (f *Fleetwright) policy(function string) []statement {
	switch function {
	case "nodeclass":
		// A dry run needs the rights of the launch that it tries.
		return slices.Concat(f.work(), f.reject(), f.resolve(), f.launch(), f.makeProfiles(), f.retag(), f.collect())
	case "capacity":
		return slices.Concat(f.work(), f.reject(), f.launch())
	case "instance":
		return slices.Concat(f.work(), f.reject())
	case "sweep":
		index := allow("dynamodb:Query").on(*f.Table.TableArn() + "/index/" + f.topology.Table.DueIndex)
		return slices.Concat(f.work(), f.collect(), f.readShifts(), []statement{index, f.describe("InstanceStatus")})
	case "catalog":
		return []statement{
			f.store("BatchGetItem", "Query", "PutItem", "DeleteItem"), f.requeue(CapacityQueue),
			f.describe("InstanceTypes", "InstanceTypeOfferings", "SpotPriceHistory"),
			allow("pricing:GetProducts").on("*"),
		}
	case "teardown":
		// After a failure it requeues the requests that it held up. It keeps the pods queue with pods off,
		// because the deploy that turns them off changes this policy before it has the Nodes released.
		requeue := sendTo(f.queuesByName(CapacityQueue, podsQueue))
		return slices.Concat([]statement{f.store("BatchGetItem", "Query", "PutItem", "ConditionCheckItem"), requeue}, f.terminate(), f.collect())
	case "pods":
		return f.podsPolicy()
	case "watcher":
		return f.watcherPolicy()
	case "webhook":
		return f.webhookPolicy()
	case "github":
		return f.githubPolicy()
	}
	panic("no policy for function " + function)
}

func (f *Fleetwright) work() []statement {
	return append(f.terminate(), f.requeue(NodeClassQueue, CapacityQueue, InstanceQueue),
		f.store("BatchGetItem", "Query", "PutItem", "DeleteItem"),
		allow("events:PutEvents").on(*f.Bus.EventBusArn()).whereAll("StringEquals", "events:source", api.EventSource))
}

func (f *Fleetwright) reject() []statement { return []statement{f.send(DeadQueue)} }

// store covers transactions too, which IAM judges by the actions inside them.
func (f *Fleetwright) store(verbs ...string) statement {
	return allow(prefixed("dynamodb:", verbs)...).on(*f.Table.TableArn())
}

func prefixed(prefix string, words []string) (all []string) {
	for _, word := range words {
		all = append(all, prefix+word)
	}
	return all
}

// send refers to the queues, so that they exist before a function does.
func (f *Fleetwright) send(queues ...Queue) statement {
	var arns []string
	for _, q := range queues {
		arns = append(arns, *f.Queues[q].QueueArn())
	}
	return sendTo(arns)
}

func sendTo(arns []string) statement { return allow("sqs:GetQueueUrl", "sqs:SendMessage").on(arns...) }

// describe cannot be narrowed further: EC2's listings take no resource.
func (f *Fleetwright) describe(kinds ...string) statement {
	return allow(prefixed("ec2:Describe", kinds)...).on("*").where("StringEquals", "aws:RequestedRegion", f.region())
}

// owned narrows a statement to EC2 resources that have the deployment's tag.
func (f *Fleetwright) owned(s statement, kinds ...string) statement {
	return s.on(f.ec2(f.account(), kinds...)...).where("StringEquals", "aws:ResourceTag/"+f.topology.OwnerTag, f.Name())
}

// tagged narrows a statement to EC2 resources that the call gives the deployment's tag.
func (f *Fleetwright) tagged(s statement, kinds ...string) statement {
	return s.on(f.ec2(f.account(), kinds...)...).where("StringEquals", "aws:RequestTag/"+f.topology.OwnerTag, f.Name())
}

func (f *Fleetwright) terminate() []statement {
	return []statement{f.describe("Instances"), f.owned(allow("ec2:TerminateInstances"), "instance")}
}

func (f *Fleetwright) launch() []statement {
	run := allow("ec2:CreateFleet", "ec2:RunInstances")
	// Without this condition, tagging someone else's resource would make it ours to delete.
	tag := allow("ec2:CreateTags").where("StringEquals", "ec2:CreateAction", "CreateFleet", "RunInstances", "CreateLaunchTemplate")
	made := []string{"fleet", "instance", "volume"}
	var roles []string
	for _, role := range f.props.NodeRoles {
		roles = append(roles, *role.RoleArn())
	}
	return []statement{
		f.store("ConditionCheckItem"), // a launch is stored only while its pool and class are unchanged
		f.tagged(run, made...),
		run.on(slices.Concat(
			f.ec2("", "image", "snapshot"),
			f.ec2("*", "subnet", "security-group", "capacity-reservation", "placement-group"), // other accounts can share these
			// A class may name someone's own template, which may have a key pair. A fleet cannot tag its spot requests.
			f.ec2(f.account(), "launch-template", "key-pair", "spot-instances-request"),
			// Not every fleet can tag its interfaces. The condition on the instance holds the whole launch.
			f.ec2(f.account(), "network-interface"),
		)...),
		f.tagged(allow("ec2:CreateLaunchTemplate"), "launch-template"),
		f.tagged(tag, append(made, "launch-template")...),
		tag.on(f.ec2(f.account(), "network-interface", "spot-instances-request")...), // someone's own template can tag these
		f.viaEC2(allow("kms:Encrypt", "kms:Decrypt", "kms:ReEncryptFrom", "kms:ReEncryptTo",
			"kms:GenerateDataKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:DescribeKey")),
		f.viaEC2(allow("kms:CreateGrant")).where("Bool", "kms:GrantIsForAWSResource", "true"),
		allow("iam:PassRole").on(roles...).where("StringEquals", "iam:PassedToService", "ec2.amazonaws.com", "ec2.amazonaws.com.cn"),
	}
}

// viaEC2 narrows a statement to the listed KMS keys, when EC2 uses them for a launch.
func (f *Fleetwright) viaEC2(s statement) statement {
	return s.on(f.props.KMSKeys...).where("StringEquals", "kms:ViaService", "ec2."+f.region()+".amazonaws.com")
}

func (f *Fleetwright) resolve() []statement {
	parameters := []string{arn("ssm", f.region(), "", "parameter/aws/service/*")}
	for _, p := range f.props.ImageParameters {
		if !strings.HasPrefix(p, "arn:") {
			p = arn("ssm", f.region(), f.account(), "parameter/"+strings.TrimPrefix(p, "/"))
		}
		parameters = append(parameters, p)
	}
	statements := []statement{
		f.describe("Subnets", "SecurityGroups", "Images", "CapacityReservations", "PlacementGroups", "LaunchTemplateVersions"),
		allow("ssm:GetParameters").on(parameters...),
	}
	if f.props.Cluster != "" {
		statements = append(statements, f.describeCluster())
	}
	return statements
}

func (f *Fleetwright) profiles(path string) string {
	return arn("iam", "", f.account(), "instance-profile"+path+"*")
}

func (f *Fleetwright) makeProfiles() []statement {
	return []statement{
		allow("iam:CreateInstanceProfile", "iam:TagInstanceProfile", "iam:AddRoleToInstanceProfile").on(f.profiles(f.topology.ProfilePath)),
	}
}

// retag cannot touch ownership tags, nor send the DeleteTags with no keys that removes them all.
func (f *Fleetwright) retag() []statement {
	namespace, _, _ := strings.Cut(f.topology.OwnerTag, ":")
	return []statement{
		f.describe("Volumes"),
		f.owned(allow("ec2:CreateTags", "ec2:DeleteTags"), "instance", "volume").whereAll("StringNotLike", "aws:TagKeys", namespace+":*"),
	}
}

// collect finds and deletes the deployment's templates and profiles.
func (f *Fleetwright) collect() []statement {
	return []statement{
		f.describe("LaunchTemplates"),
		f.owned(allow("ec2:DeleteLaunchTemplate"), "launch-template"),
		allow("iam:ListInstanceProfiles").on("*"),
		// A profile that does not exist has no path, and asking for it must give "not found" instead of "denied".
		allow("iam:GetInstanceProfile").on(f.profiles("/")),
		allow("iam:RemoveRoleFromInstanceProfile", "iam:DeleteInstanceProfile").on(f.profiles(f.topology.ProfilePath)),
	}
}
