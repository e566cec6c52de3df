package operator

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/teardown"
)

// propagation is how long a new policy is given to take effect.
const propagation = 30 * time.Second

// Teardown is the custom resource whose deletion clears EC2 and IAM. With the Scope "Nodes" it is the one that goes when
// pods are turned off, and only releases the Nodes. Its id never changes, because CloudFormation would follow a new id with a Delete.
func (op *Operator) Teardown(ctx context.Context, event cfn.Event) (string, map[string]any, error) {
	id := op.env.Deployment.Prefix() + "-teardown"
	if event.RequestType != cfn.RequestDelete {
		return id, nil, nil
	}
	run := op.start(ctx)
	defer run.Flush(ctx)
	if event.ResourceProperties["Scope"] == "Nodes" {
		if err := teardown.HandBack(ctx, run); err != nil {
			return id, nil, fmt.Errorf("%.2000w", err)
		}
		teardown.ReleaseNodes(ctx, run)
		return id, nil, nil
	}
	if err := teardown.Run(ctx, run, op.cloud, event.ResourceProperties["TerminateOnDestroy"] == "true"); err != nil {
		return id, nil, fmt.Errorf("%.2000w", err) // CloudFormation drops a longer response, and then waits an hour
	}
	return id, nil, nil
}

// FirstCatalog is the custom resource that fills the catalog at deploy. A failure
// does not fail the deploy: status shows it, and the schedule tries again.
func (op *Operator) FirstCatalog(ctx context.Context, event cfn.Event) (string, map[string]any, error) {
	if event.RequestType != cfn.RequestDelete {
		err := op.Catalog(ctx)
		// The function's policy is seconds old, and IAM takes a while to reach every service.
		for start := time.Now(); err != nil && time.Since(start) < propagation; {
			if retry.Sleep(ctx, propagation/6) != nil {
				break
			}
			err = op.Catalog(ctx)
		}
		if err != nil {
			op.env.Log.ErrorContext(ctx, "catalog not filled at deploy", "error", err)
		}
	}
	return op.env.Deployment.Prefix() + "-catalog", nil, nil
}
