package conformance

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

// The quickstart as a user follows it, with the real CDK, CLI and binaries.
func TestMotoQuickstartFromDeployToDestroy(t *testing.T) {
	ctx, endpoint := t.Context(), shim(t)
	out := filepath.Join(root, "build", "conformance") // kept, so that unchanged functions are not linked again
	template := filepath.Join(out, templateFile)
	// The guard stack would be empty here, since moto runs no custom resource.
	must(t, errors.Join(buildBinaries(), goBuild(root, "./cmd/fleetwright"), synthesize(ctx, root, out, "quickstart=true", "guard=false")))
	adapt(t, template)
	must(t, cdk(ctx, root, out, endpoint, "bootstrap", "--app", out))
	must(t, cdk(ctx, root, out, endpoint, "deploy", "--app", out, "--require-approval", "never"))

	a := newAccount(t, endpoint, func(f deployment.Function) (definition, error) {
		return define(template, sandbox.Demo.FunctionName(f.Name))
	})
	a.succeed("catalog", "catalog-create")
	a.succeed("teardown", "teardown-create")
	a.fleetwright("apply", "-f", "events/quickstart.yaml", "--wait", "--timeout", "60s")
	a.invoke("sweep", struct{}{})
	a.expect("1 machines, 1 templates, 1 profiles")
	a.fleetwright("status")

	machines, err := a.cloud.Owned(ctx)
	must(t, err)
	if r := a.customResource("teardown", "teardown-delete-refused"); r.Status != cfn.StatusFailed || !strings.Contains(r.Reason, machines[0].ID) {
		t.Fatalf("with %s running, the teardown answered %s: %s", machines[0].ID, r.Status, r.Reason)
	}
	a.fleetwright("delete", "-f", "events/quickstart.yaml", "--wait", "--timeout", "60s")
	a.expect("0 machines, 0 templates, 0 profiles")
	if _, letters := a.receive(deployment.DeadQueue); len(letters) > 0 {
		t.Errorf("a dead letter: %s", *letters[0].Body)
	}

	a.succeed("teardown", "teardown-delete-refused") // nothing is left to refuse for
	must(t, cdk(ctx, root, out, endpoint, "destroy", "--app", out, "--force"))
	a.expectDestroyed()
}

func (a *account) expectDestroyed() {
	t, ctx := a.t, a.t.Context()
	queues, err := a.sqs.ListQueues(ctx, &sqs.ListQueuesInput{QueueNamePrefix: new(a.deployment.Prefix())})
	must(t, err)
	_, err = dynamodb.NewFromConfig(a.config).DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: new(a.deployment.Prefix())})
	if _, gone := errors.AsType[*dynamotypes.ResourceNotFoundException](err); !gone || len(queues.QueueUrls) > 0 {
		t.Errorf("after destroy, the queues are %v, and describing the table gives %v", queues.QueueUrls, err)
	}
}

func (a *account) succeed(function, sample string) {
	a.t.Helper()
	if r := a.customResource(function, sample); r.Status != cfn.StatusSuccess {
		a.t.Fatalf("%s: %s: %s", sample, r.Status, r.Reason)
	}
}

// expect holds what the deployment owns in EC2 and IAM to a count.
func (a *account) expect(want string) {
	a.t.Helper()
	machines, machinesErr := a.cloud.Owned(a.t.Context())
	templates, templatesErr := a.cloud.Templates(a.t.Context(), "")
	profiles, err := a.cloud.Profiles(a.t.Context(), "")
	must(a.t, errors.Join(machinesErr, templatesErr, err))
	if got := fmt.Sprintf("%d machines, %d templates, %d profiles", len(machines), len(templates), len(profiles)); got != want {
		a.t.Fatalf("got %s, want %s", got, want)
	}
}
