package doctor

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/account"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

// accessEntries checks that the functions for pods can sign in to the cluster, and that their machines can join it.
func (d *Doctor) accessEntries(ctx context.Context) Result {
	name := d.podsCluster()
	cluster, err := d.account.Cluster(ctx, name)
	switch {
	case codeOf(err) == "ResourceNotFoundException":
		return outcome(Fail, "there is no cluster %q in %s", name, d.deployment.Region).fix("name one that `aws eks list-clusters` shows")
	case err != nil:
		return unchecked("eks:DescribeCluster", err)
	case !cluster.AccessEntries:
		return outcome(Fail, "cluster %q takes no access entries", name).
			fix("run: aws eks update-cluster-config --name %s --access-config authenticationMode=API_AND_CONFIG_MAP", name)
	}
	principals, err := d.account.Principals(ctx, name)
	if err != nil {
		return unchecked("eks:ListAccessEntries", err)
	}
	var findings []Result
	for _, f := range deployment.Functions(d.features()...) {
		if f.Feature == deployment.Pods {
			findings = append(findings, d.functionEntry(ctx, f.Name, principals))
		}
	}
	for _, class := range d.podsClasses() {
		if class.Role != "" {
			findings = append(findings, d.nodeEntry(ctx, class, cluster, principals))
		}
	}
	return worst(findings, outcome(OK, "cluster %q takes access entries, and has them for %s", name, plural.Count(len(findings), "role")))
}

func (d *Doctor) functionEntry(ctx context.Context, function string, principals []string) Result {
	name := d.deployment.FunctionName(function)
	f, err := d.account.Function(ctx, name)
	if errors.Is(err, account.ErrNoFunction) {
		return outcome(Fail, "function %s does not exist", name).fix(redeploy)
	} else if err != nil {
		return unchecked("lambda:GetFunctionConfiguration", err)
	}
	// CloudFormation would not notice either fault, so deploying again is no fix.
	const command = "run: aws eks %s-access-entry --cluster-name %s --principal-arn %s --kubernetes-groups " + kube.Group
	if !slices.Contains(principals, f.Role) {
		return outcome(Fail, "function %s has no access entry", name).fix(command, "create", d.podsCluster(), f.Role)
	}
	entry, err := d.account.AccessEntry(ctx, d.podsCluster(), f.Role)
	if err != nil {
		return unchecked("eks:DescribeAccessEntry", err)
	}
	if !slices.Contains(entry.Groups, kube.Group) {
		return outcome(Fail, "the access entry of function %s lacks group %s", name, kube.Group).fix(command, "update", d.podsCluster(), f.Role)
	}
	return Result{Status: OK}
}

// podsClasses lists the classes of the pools that serve pods, one for each role and operating system.
func (d *Doctor) podsClasses() (classes []*api.NodeClassSpec) {
	if d.stored == nil {
		return nil
	}
	for _, pool := range d.stored.PodPools() {
		class := d.stored.Class(d.stored.Pool(pool).Spec.Template.Spec.NodeClassRef.Name)
		if class != nil && !slices.ContainsFunc(classes, func(c *api.NodeClassSpec) bool {
			return c.Role == class.Spec.Role && entryType(c) == entryType(&class.Spec)
		}) {
			classes = append(classes, &class.Spec)
		}
	}
	return classes
}

func entryType(class *api.NodeClassSpec) string {
	if amifamily.IsWindows(amifamily.Of(class)) {
		return "EC2_WINDOWS"
	}
	return "EC2_LINUX"
}

func (d *Doctor) nodeEntry(ctx context.Context, class *api.NodeClassSpec, cluster account.Cluster, principals []string) Result {
	role, want := path.Base(class.Role), entryType(class)
	create := "aws eks create-access-entry --cluster-name " + d.podsCluster() + " --type " + want + " --principal-arn ROLE_ARN"
	i := slices.IndexFunc(principals, func(arn string) bool {
		return strings.Contains(arn, ":role/") && strings.EqualFold(path.Base(arn), role)
	})
	switch {
	case i < 0 && cluster.ConfigMap:
		return outcome(Warn, "node role %s has no access entry, so its machines join only if aws-auth maps it", role).fix("run: %s", create)
	case i < 0:
		return outcome(Fail, "node role %s has no access entry, so its machines would never join", role).fix("run: %s", create)
	}
	entry, err := d.account.AccessEntry(ctx, d.podsCluster(), principals[i])
	if err != nil {
		return unchecked("eks:DescribeAccessEntry", err)
	}
	// A Windows entry has a Linux one's groups too, and a Custom image may be either.
	if entry.Type != want && entry.Type != "EC2_WINDOWS" {
		return outcome(Fail, "the access entry of node role %s has type %s, and its machines need %s", role, entry.Type, want).
			fix("delete the entry, then run: %s", create)
	}
	return Result{Status: OK}
}
