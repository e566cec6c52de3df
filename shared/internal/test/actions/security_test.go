package actions

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/webhook"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
)

const queuedEvent = `{"action": "queued", "installation": {"id": 1}, "repository": {"full_name": "demo/app", "private": true},
	"workflow_job": {"id": 7, "status": "queued", "name": "test", "labels": ["fleetwright/linux"], "created_at": "2026-12-01T12:00:00Z"}}`

func (w *world) post(method, event, body, signature string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("X-GitHub-Event", event)
	request.Header.Set("X-Hub-Signature-256", signature)
	w.GitHub.Webhook.ServeHTTP(response, request)
	return response
}

func sign(body string) string { return githubsim.Signature([]byte(body)) }

func TestOnlyASignedJobEventIsQueued(t *testing.T) {
	scenario(t, func(w *world) {
		edited := func(from, to string) string { return strings.Replace(queuedEvent, from, to, 1) }
		padded := func(size int) string { return queuedEvent + strings.Repeat(" ", size-len(queuedEvent)) }
		w.ResetCalls()
		for name, test := range map[string]struct {
			method, event, body, signature string
			status                         int
		}{
			"no signature":        {"POST", "workflow_job", queuedEvent, " ", 401},
			"another body's":      {"POST", "workflow_job", queuedEvent, sign(queuedEvent + " "), 401},
			"an empty digest":     {"POST", "workflow_job", queuedEvent, "sha256=", 401},
			"unsigned nonsense":   {"POST", "workflow_job", "{", "sha256=zz", 401},
			"one byte too many":   {"POST", "workflow_job", padded(webhook.MaxBytes + 1), "", 413},
			"far too many":        {"POST", "workflow_job", padded(5 * webhook.MaxBytes), "", 413},
			"a browser":           {"GET", "", "", "", 405},
			"a ping":              {"POST", "ping", `{"zen": "Keep it simple."}`, "", 200},
			"another's label":     {"POST", "workflow_job", edited(linux, "ubuntu-latest"), "", 200},
			"a form":              {"POST", "workflow_job", "payload=%7B%7D", "", 400},
			"no job":              {"POST", "workflow_job", "null", "", 400},
			"not from the app":    {"POST", "workflow_job", edited(`"installation"`, `"other"`), "", 400},
			"a path as its owner": {"POST", "workflow_job", edited("demo/app", "demo/../../app"), "", 400},
		} {
			if test.signature == "" {
				test.signature = sign(test.body)
			}
			if got := w.post(test.method, test.event, test.body, test.signature); got.Code != test.status {
				w.T.Errorf("%s: %d %s", name, got.Code, got.Body)
			}
		}
		if calls := w.Calls("", ""); len(calls) != 1 || calls[0].Action != "GetParameter" {
			w.T.Errorf("they made %d calls, want only one for the secret", len(calls))
		}
		largest := padded(webhook.MaxBytes)
		if got := w.post("POST", "workflow_job", largest, sign(largest)); got.Code != http.StatusAccepted {
			w.T.Errorf("the largest body: %d %s", got.Code, got.Body)
		}
		w.Settle()
		w.expectMachines(1, 1)
	})
}

func TestBeforeSetupTheWebhookSaysSoAndTheScheduleIsQuiet(t *testing.T) {
	scenario(t, func(w *world) {
		w.Cloud.SSM.Remove(w.Deployment.GitHubParameters().WebhookSecret)
		w.Cloud.SSM.Remove(w.Deployment.GitHubParameters().App)
		w.Restart()
		if got := w.post("POST", "workflow_job", queuedEvent, sign(queuedEvent)); got.Code != 503 || !strings.Contains(got.Body.String(), "github setup") {
			w.T.Errorf("%d %s", got.Code, got.Body)
		}
		if err := w.Invoke("github"); err != nil {
			w.T.Error(err)
		}
	})
}

func TestAJobThatGitHubDoesNotKnowStopsCostingMachines(t *testing.T) {
	scenario(t, func(w *world) {
		w.post("POST", "workflow_job", queuedEvent, sign(queuedEvent))
		w.Advance(10 * time.Minute)
		if s := w.job(7); s.Phase != api.JobCompleted || s.Conclusion != "unknown" {
			w.T.Errorf("the job is %+v", s)
		}
		w.expectMachines(1, 1)
		w.expectNothingLeft()
	})
}

func TestAStrayMessageIsADeadLetterAndAFailedOneComesBack(t *testing.T) {
	scenario(t, func(w *world) {
		w.Send(deployment.GitHubQueue, recipe())
		ids, failures := w.start(1), 0
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Caller == "github" && call.Action == "TransactWriteItems" && failures == 0 {
				failures++
				return awssim.Denial(call), nil
			}
			return serve(), nil
		}
		w.Advance(10 * time.Second)
		if letters := w.DeadLetters(); len(letters) != 1 || failures != 1 || w.job(ids[0]).Phase != api.JobRunning {
			w.T.Errorf("%d dead letters, and the job is %+v", len(letters), w.job(ids[0]))
		}
	})
}

// holder returns settings that have one of the construct's policies. A denial is not a failure of the test.
func (w *world) holder(caller, policy string) awssim.Interceptor {
	policies := map[string]iamaudit.Policy{caller: must(iamaudit.Policies(w.Deployment))[policy]}
	return new(iamaudit.Audit).Guard(w.Cloud, policies, func(error) {}, nil)
}

func (w *world) readSecret(caller, policy, machine string) (string, error) {
	return readSecret(w.T.Context(), w.Cloud.Config(caller, w.holder(caller, policy)), machine)
}

func readSecret(ctx context.Context, cfg aws.Config, machine string) (string, error) {
	arn := "arn:aws:ec2:us-east-1:123456789012:instance/" + machine
	out, err := dynamodb.NewFromConfig(cfg).GetItem(ctx, &dynamodb.GetItemInput{
		TableName: new(sandbox.Demo.SecretsTable()), Key: map[string]types.AttributeValue{"pk": &types.AttributeValueMemberS{Value: arn}},
	})
	if err != nil || out.Item == nil {
		return "", err
	}
	return out.Item["secret"].(*types.AttributeValueMemberS).Value, nil
}

func denied(err error) bool { return err != nil && strings.Contains(err.Error(), "AccessDenied") }

func TestASecretReachesItsOwnMachineAndNothingElse(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.Machines.Boot = 30 * time.Second
		w.start(2)
		w.Settle()
		own, other := w.live()[0].ID, w.live()[1].ID
		secret := must(w.readSecret(own, "GrantRunner", own))
		if len(secret) <= 4096 {
			w.T.Fatalf("its machine read %d bytes", len(secret))
		}
		for caller, policy := range map[string]string{
			other: "GrantRunner", "a role that is on no machine": "GrantRunner", "reader": "GrantRead",
			"webhook": "webhook", "github": "github", "capacity": "capacity",
		} {
			if _, err := w.readSecret(strings.Fields(caller)[0], policy, own); !denied(err) {
				w.T.Errorf("%s was not denied: %v", caller, err)
			}
		}
		w.Advance(3 * time.Minute)
		if left := must(w.readSecret(own, "GrantRunner", own)); left != "" {
			w.T.Error("the secret is still there for the job to read")
		}
		mark, carried := []byte(secret[:40]), 0
		for _, call := range w.Calls("", "") {
			carried += bytes.Count(call.Body, mark)
		}
		if carried != 1 || strings.Contains(w.Logs(), string(mark)) || strings.Contains(w.Logs(), "ghs_") {
			w.T.Errorf("the secret was sent to AWS %d times, want once; or it or a token is in the logs", carried)
		}
	})
}

func TestTheWorkerCanRequestCapacityAndNeverConfigureIt(t *testing.T) {
	scenario(t, func(w *world) {
		cfg := w.Cloud.Config("github", w.holder("github", "github"))
		if _, err := client.New(cfg, "demo").Send(w.T.Context(), must(client.Parse([]byte(recipe())))...); !denied(err) {
			w.T.Errorf("sending a class: %v", err)
		}
		for _, r := range []state.Record{&state.Pool{}, &state.Profile{}, &state.Usage{}, &state.Request{Identity: state.Identity{Name: "r"}}} {
			if err := store.New(cfg, w.Deployment).Commit(w.T.Context(), state.Change{Puts: []state.Record{r}}, time.Now()); !denied(err) {
				w.T.Errorf("writing a %T: %v", r, err)
			}
		}
	})
}

func TestEachFunctionLinksOnlyWhatItNeeds(t *testing.T) {
	t.Parallel()
	for _, f := range deployment.Functions(deployment.GitHub) {
		deps := string(must(exec.CommandContext(t.Context(), "go", "list", "-deps", "../../../../functions/"+f.Name).Output()))
		if gitHub, ec2 := strings.Contains(deps, "go-github"), strings.Contains(deps, "service/ec2\n"); gitHub != (f.Feature == deployment.GitHub) || gitHub == ec2 {
			t.Errorf("function %s links go-github: %t, and the EC2 SDK: %t", f.Name, gitHub, ec2)
		}
	}
}
