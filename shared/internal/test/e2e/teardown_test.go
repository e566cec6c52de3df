package e2e

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// destroy runs the teardown as CloudFormation does, with the other workers still there.
func (w world) destroy(terminate string, intercept awssim.Interceptor) error {
	return w.deleteResource(cfn.Event{ResourceProperties: map[string]any{"TerminateOnDestroy": terminate}}, intercept)
}

func (w world) deleteResource(event cfn.Event, intercept awssim.Interceptor) error {
	event.RequestType = cfn.RequestDelete
	ctx, cancel := context.WithTimeout(w.T.Context(), sandbox.Function("teardown").Timeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		_, _, err := operator.New(w.Config("teardown", intercept), w.Deployment, operator.Options{}).Teardown(ctx, event)
		done <- err
	}()
	for len(done) == 0 {
		w.Advance(time.Second)
	}
	return <-done
}

func TestDestroyRefusesWhileMachinesRunAndChangesNothing(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		err := w.destroy("false", nil)
		if err == nil {
			t.Fatal("the destroy went ahead")
		}
		wantText(t, err.Error(), w.live()[0].ID)
		w.apply(request("next"))
		w.wantMachines(2, 2)

		w.apply(deletion(api.KindRequest, "job"), deletion(api.KindRequest, "next"))
		want(t, "the error once no machine runs", w.destroy("false", nil), nil)
		w.wantNothingLeft()
	})
}

func TestDestroyLeavesNothingOfOursAndAllOfAnotherDeployments(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		other := w.other()
		other.apply(class(), pool(), request("theirs"))
		templates := len(other.templates())
		w.apply(class(), pool(grace), namedPool("system", "replicas: 2"), request("job"))
		w.crashAfter("CreateFleet")
		w.apply(request("unrecorded"))

		want(t, "the error", w.destroy("true", nil), nil)
		w.apply(request("late"))
		w.Advance(15 * time.Minute) // the workers outlive it for a while
		w.wantRequest("late", api.Pending, "DeploymentClosing")
		w.wantMachines(0, 4)
		w.wantNothingLeft()
		other.wantMachines(1, 1)
		want(t, "the other's templates and profiles", len(other.templates())+len(other.profiles()), templates+1)
	})
}

func TestDestroyCanResume(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		err := w.destroy("true", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Action == "DeleteInstanceProfile" {
				return serverError(call, serve)
			}
			return serve(), nil
		})
		want(t, "whether the first try failed", err != nil, true)
		want(t, "the second try's error", w.destroy("true", nil), nil)
		w.wantNothingLeft()
	})
}

func TestAFirstDeployThatFailedRollsBack(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.Pricing.Deny("GetProducts")
		op := operator.New(w.Config("catalog", nil), w.Deployment, operator.Options{})
		time.Sleep(12 * time.Hour)
		_, _, err := op.FirstCatalog(t.Context(), cfn.Event{RequestType: cfn.RequestCreate})
		want(t, "the catalog's error at deploy", err, nil)
		wantText(t, w.config().Catalog().Problem, "GetProducts")
		want(t, "the rollback's error", w.destroy("false", nil), nil)
	})
}
