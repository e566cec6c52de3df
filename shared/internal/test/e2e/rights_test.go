package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// A right that goes by tag or path does not cover what has gone, so AWS answers "denied" for "not found".
func TestDestroyCopesWithWhatSomeoneElseDeletesFirst(t *testing.T) {
	for _, action := range []string{"DeleteLaunchTemplate", "RemoveRoleFromInstanceProfile", "DeleteInstanceProfile"} {
		t.Run(action, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(), request("job"))
				denials := 0
				err := w.destroy("true", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					if call.Action == action {
						form := must(url.ParseQuery(string(call.Body)))
						w.Cloud.EC2.Remove(form.Get("LaunchTemplateId"))
						w.Cloud.IAM.RemoveProfile(form.Get("InstanceProfileName"))
					}
					response := serve()
					if response.StatusCode == http.StatusForbidden {
						denials++
					}
					return response, nil
				})
				want(t, "the error", err, nil)
				want(t, "whether a call was denied", denials > 0, true)
				w.wantNothingLeft()
			})
		})
	}
}

func TestARefusedDestroyWakesTheRequestsThatItHeldUp(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		err := w.destroy("false", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Action == "DescribeInstances" { // the gate is closed by now
				w.send(request("held-up"))
				time.Sleep(2 * time.Second)
			}
			return serve(), nil
		})
		want(t, "whether it was refused", err != nil, true)
		w.Settle()
		w.wantFilled("held-up")
	})
}

func TestAClassThatFailsToBeStoredComesBackInSeconds(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.on("BatchGetItem", serverError)
		w.send(class())
		w.Deliver(deployment.NodeClassQueue)
		want(t, "whether it is to come back early", w.Count("nodeclass", "ChangeMessageVisibility") > 0, true)
		w.Intercept = nil
		w.Advance(10 * time.Second)
		want(t, "whether the class is ready", w.class("default").Status.Conditions.IsTrue(api.Ready), true)
	})
}

func TestOnlyTheLastTwoCatalogsAreKept(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		for rise := range 3 {
			w.on("DescribeSpotPriceHistory", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
				response := serve()
				body := bytes.ReplaceAll(must(io.ReadAll(response.Body)), []byte("<spotPrice>"), fmt.Appendf(nil, "<spotPrice>%d", rise+1))
				response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
				return response, nil
			})
			time.Sleep(time.Hour)
			want(t, "the refresh's error", w.Invoke("catalog"), nil)
		}
		want(t, "the number of chunks", len(must(store.Collect(w.store.CatalogChunks(t.Context(), "")))), 2*w.config().Catalog().Chunks)
	})
}

func TestAMessageOfTheLargestSizeIsRejectedWithItsReason(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Send(deployment.CapacityQueue, strings.Repeat("é", 1<<19))
		w.Settle()
		letters := w.DeadLetters()
		if len(letters) != 1 {
			t.Fatalf("there are %d dead letters, want 1", len(letters))
		}
		wantText(t, letters[0].Reason, "256")
	})
}

func TestARoleThatIsNoNodeRoleIsReportedAndLaunchesNothing(t *testing.T) {
	t.Parallel()
	testenv.Run(t, func(sw *testenv.World) {
		w := worldOf(sw)
		var denials string
		w.Intercept = new(iamaudit.Audit).Guard(w.Cloud, must(iamaudit.Policies(w.Deployment)), func(err error) { denials += err.Error() }, nil)
		w.Cloud.IAM.AddRole("admin")
		w.apply(class("role: admin"), pool(), request("job"))
		wantText(w.T, denials, "iam:PassRole on arn:aws:iam::123456789012:role/admin")
		want(w.T, "the class's reason", w.class("default").Status.Conditions.Get(api.InstanceProfileReady).Reason, "RoleNotAllowed")
		wantText(w.T, w.class("default").Status.Conditions.Get(api.InstanceProfileReady).Message, "context key nodeRoles")
		w.wantMachines(0, 0)
	})
}

func TestTheFirstCatalogWaitsForItsPolicyToTakeEffect(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		time.Sleep(12 * time.Hour)
		deployed := time.Now()
		cfg := w.Config("catalog", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if time.Since(deployed) < 12*time.Second {
				return awssim.Denial(call), nil
			}
			return serve(), nil
		})
		_, _, err := operator.New(cfg, w.Deployment, operator.Options{}).FirstCatalog(t.Context(), cfn.Event{RequestType: cfn.RequestCreate})
		want(t, "the error", err, nil)
		want(t, "whether the catalog was fetched", w.config().Catalog().Updated.After(deployed), true)
	})
}
