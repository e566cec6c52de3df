package infra_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	"github.com/fleetwright/fleetwright/infra"
	"github.com/fleetwright/fleetwright/infra/internal/infratest"
)

func TestANodeRoleInAnotherStackTakesEveryGrant(t *testing.T) {
	app := awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir())})
	cluster, ours := awscdk.NewStack(app, new("Cluster"), nil), awscdk.NewStack(app, new("Fleet"), nil)
	role := awsiam.NewRole(cluster, new("Node"), &awsiam.RoleProps{AssumedBy: awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil)})
	f, err := infra.New(ours, "Fleetwright", infra.Props{Name: "ci", NodeRoles: []awsiam.IRole{role}, Binaries: filepath.Join(filepath.Dir(outdir), "binaries")})
	if err != nil {
		t.Fatal(err)
	}
	f.GrantSignal(role)
	f.GrantRequest(role)
	f.GrantConfigure(role)
	f.GrantRead(role)

	granted, err := json.Marshal(infratest.Resources(assertions.Template_FromStack(cluster, nil))) // panics on a cycle of stacks
	if err != nil {
		t.Fatal(err)
	}
	if want := `"arn:Partition:sqs:Region:AccountId:fleetwright-ci-instance"`; !strings.Contains(string(granted), want) {
		t.Errorf("the role has no right on %s: %s", want, granted)
	}
	if from, to := len(*ours.Dependencies()), len(*cluster.Dependencies()); from != 1 || to != 0 {
		t.Errorf("our stack depends on %d stacks and the role's on %d, want 1 and 0", from, to)
	}
}

func TestEachDeploymentExportsItsTeardownWithoutBeingAsked(t *testing.T) {
	for _, name := range []string{"fleetwright-ci-teardown", "fleetwright-default-teardown"} {
		if got := len(*template.FindOutputs(new("*"), object{"Export": object{"Name": name}})); got != 1 {
			t.Errorf("%d exports are named %s, want 1", got, name)
		}
	}
}
