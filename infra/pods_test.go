package infra_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/infra"
	"github.com/fleetwright/fleetwright/infra/internal/infratest"
)

func newStack(t *testing.T) awscdk.Stack {
	return awscdk.NewStack(awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir())}), new("Pods"), nil)
}

// podsFunction is what pods changes about a function.
type podsFunction struct {
	Pods           string
	Cluster        string
	Groups         []string
	Subnets        []string
	SecurityGroups []string
}

func podsFunctions(all map[string]infratest.Resource) map[string]podsFunction {
	found := map[string]podsFunction{}
	for _, r := range all {
		if r.Type != "AWS::Lambda::Function" {
			continue
		}
		p := infratest.As[struct {
			FunctionName, Role string
			Environment        struct{ Variables map[string]string }
			VpcConfig          struct{ SubnetIDs, SecurityGroupIDs []string }
		}](r.Properties)
		f := podsFunction{Pods: p.Environment.Variables["FLEETWRIGHT_PODS"], Subnets: p.VpcConfig.SubnetIDs, SecurityGroups: p.VpcConfig.SecurityGroupIDs}
		for _, entry := range all {
			if entry.Type == "AWS::EKS::AccessEntry" && entry.Properties["PrincipalArn"] == p.Role {
				f.Cluster, f.Groups = entry.Properties["ClusterName"].(string), infratest.As[[]string](entry.Properties["KubernetesGroups"])
			}
		}
		if name, ours := strings.CutPrefix(p.FunctionName, "fleetwright-ci-"); ours {
			found[name] = f
		}
	}
	return found
}

func TestPodsAreOffUnlessTurnedOn(t *testing.T) {
	want := map[string]podsFunction{}
	for _, name := range infratest.Functions {
		want[name] = podsFunction{}
	}
	if diff := cmp.Diff(want, podsFunctions(resources)); diff != "" {
		t.Errorf("with only a cluster (-want +got):\n%s", diff)
	}

	stack, subnets, groups := newStack(t), []string{"subnet-0a", "subnet-0b"}, []string{"sg-0a"}
	props := infra.Props{Name: "ci", Cluster: "prod", Pods: true, Subnets: subnets, SecurityGroups: groups, Binaries: filepath.Join(filepath.Dir(outdir), "binaries")}
	if _, err := infra.New(stack, "Fleetwright", props); err != nil {
		t.Fatal(err)
	}
	for name := range want {
		want[name] = podsFunction{Pods: "true"}
	}
	want["pods"] = podsFunction{"true", "prod", []string{"fleetwright"}, subnets, groups}
	want["watcher"] = want["pods"]
	all := infratest.Resources(assertions.Template_FromStack(stack, nil))
	if diff := cmp.Diff(want, podsFunctions(all)); diff != "" {
		t.Errorf("with pods (-want +got):\n%s", diff)
	}
	// The teardown may have Nodes drained.
	if ids := infratest.Unguarded(all); len(ids) > 0 {
		t.Errorf("the teardown does not depend on %v", ids)
	}
}

func TestTheRolesOfPods(t *testing.T) {
	policies := synthesizePolicies(t, func(p *infra.Props) { p.Subnets, p.SecurityGroups = []string{"subnet-0a"}, []string{"sg-0a"} })
	// usable leaves out what only Lambda itself may do with the role.
	usable := func(holder string) (actions []string) {
		for _, text := range policies[holder] {
			if s := parseStatement(t, text); !strings.Contains(string(s.Condition), `"Null":{"lambda:SourceFunctionArn":["true"]}`) {
				actions = append(actions, s.Action...)
			}
		}
		return actions
	}
	if got := usable("pods"); !sameSet(got, append(usable("capacity"), "eks:DescribeCluster", "ec2:DeleteTags", "ec2:DescribeVolumes")) {
		t.Errorf("pods may %v", got)
	}
	if got := usable("watcher"); !sameSet(got, []string{"logs:CreateLogStream", "logs:PutLogEvents", "eks:DescribeCluster", "sqs:GetQueueUrl", "sqs:SendMessage"}) {
		t.Errorf("watcher may %v", got)
	}
	var senders []string
	for holder, statements := range policies {
		for _, text := range statements {
			s := parseStatement(t, text)
			if slices.Contains(s.Action, "sqs:SendMessage") && slices.ContainsFunc(s.Resource, func(arn string) bool { return strings.HasSuffix(arn, "-pods") }) {
				senders = append(senders, holder)
			}
		}
	}
	if !sameSet(senders, append([]string{"pods", "watcher"}, infratest.Functions...)) {
		t.Errorf("%v may send to the pods queue", senders)
	}
}

func TestNewRefusesPodsThatCouldNotWork(t *testing.T) {
	large := t.TempDir()
	if err := infratest.WriteBinaries(large); err != nil {
		t.Fatal(err)
	}
	for function, size := range map[string]int64{"pods": 35_000_000, "watcher": 35_000_001} {
		if err := os.Truncate(filepath.Join(large, function, "bootstrap"), size); err != nil {
			t.Fatal(err)
		}
	}
	stack, one := newStack(t), []string{"id"}
	for want, props := range map[string]infra.Props{
		"pods needs cluster": {Pods: true},
		"turn pods on":       {Cluster: "prod", Subnets: one, SecurityGroups: one},
		"go together":        {Cluster: "prod", Pods: true, Subnets: one},
		"16 and 5 at most":   {Cluster: "prod", Pods: true, Subnets: one, SecurityGroups: slices.Repeat(one, 6)},
		"watcher/bootstrap is 35.0 MB, over the limit of 35 MB": {Cluster: "prod", Pods: true, Binaries: large},
	} {
		if _, err := infra.New(stack, "Fleetwright", props); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
