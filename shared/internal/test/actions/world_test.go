package actions

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

const linux = "fleetwright/linux"

// Every scenario fails on a call that its function's or its machine's policy does not allow.
var audit iamaudit.Audit

// TestMain ends a run of the whole suite by reporting what is granted and never used.
func TestMain(m *testing.M) {
	status := m.Run()
	partial := slices.ContainsFunc([]string{"test.run", "test.skip", "test.list"}, func(name string) bool { return flag.Lookup(name).Value.String() != "" })
	byLambda := []string{"logs:CreateLogStream", "logs:PutLogEvents", "sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"}
	for _, function := range []string{"webhook", "github"} {
		for _, action := range audit.Unused(function, must(iamaudit.Policies(sandbox.Demo))[function]) {
			if !partial && !slices.Contains(byLambda, action) {
				fmt.Printf("FAIL: %s never uses %s: remove it from infra/github.go, or use it in a scenario\n", function, action)
				status = 1
			}
		}
	}
	os.Exit(status)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// world is a deployment that has recipes/github.yaml applied.
type world struct {
	*testenv.World
	client *client.Client
	store  *store.Store
}

func scenario(t *testing.T, test func(*world)) {
	t.Parallel()
	seeded(t, 1, test, testenv.WithAudit(&audit))
}

func seeded(t *testing.T, seed uint64, test func(*world), options ...testenv.Option) {
	testenv.Run(t, func(base *testenv.World) {
		cfg := base.Cloud.Config("user", nil)
		w := &world{base, client.New(cfg, base.Deployment.Name), store.New(cfg, base.Deployment)}
		w.apply()
		test(w)
	}, append(options, testenv.WithGitHub(seed))...)
}

// recipe returns recipes/github.yaml, with each of some texts replaced by the next.
func recipe(edits ...string) string {
	return strings.NewReplacer(edits...).Replace(string(must(os.ReadFile("../../../../recipes/github.yaml"))))
}

// inProfile is the edit that adds fields to the profile's spec.
func inProfile(fields ...string) []string {
	const last = "  nodePool: github\n"
	return []string{last, last + "  " + strings.Join(fields, "\n  ") + "\n"}
}

func (w *world) apply(edits ...string) {
	w.T.Helper()
	w.Send(deployment.NodeClassQueue, recipe(edits...))
	w.Advance(time.Second)
	if letters := w.DeadLetters(); len(letters) > 0 {
		w.T.Fatal(letters[0].Reason)
	}
}

// workflow is some jobs of a minute each that the recipe's profile takes.
func workflow(count int) githubsim.Workflow {
	return githubsim.Workflow{Repository: "demo/app", Labels: []string{linux}, Count: count, Duration: time.Minute}
}

func (w *world) start(count int) []int64 { return w.GitHub.Start(workflow(count)) }

func (w *world) job(id int64) api.JobStatus {
	w.T.Helper()
	job, err := w.client.Job(w.T.Context(), strconv.FormatInt(id, 10))
	if err != nil {
		w.T.Fatal(err)
	}
	return job.Status
}

func (w *world) expectReason(id int64, reason, text string) {
	w.T.Helper()
	if s := w.job(id); s.Reason != reason || !strings.Contains(s.Message, text) {
		w.T.Errorf("job %d is %s, with %s: %s\nwant %s, with %q", id, s.Phase, s.Reason, s.Message, reason, text)
	}
}

func (w *world) expectConclusion(want string, ids ...int64) {
	w.T.Helper()
	for _, j := range w.GitHub.Jobs(ids...) {
		if j.Conclusion != want {
			w.T.Fatalf("job %d is %s %s on GitHub, want %s", j.ID, j.Status, j.Conclusion, want)
		}
		if s := w.job(j.ID); s.Phase != api.JobCompleted || s.Conclusion != want || s.Machine != j.Runner {
			w.T.Fatalf("job %d ended in %s on %q, and is stored as %+v", j.ID, want, j.Runner, s)
		}
	}
}

func (w *world) expectMachines(least, most int) {
	w.T.Helper()
	if n := len(w.Cloud.EC2.Instances()); n < least || n > most {
		w.T.Errorf("%d machines were launched, want %d to %d", n, least, most)
	}
}

func (w *world) live() []ec2sim.Instance {
	return slices.DeleteFunc(w.Cloud.EC2.Instances(), func(m ec2sim.Instance) bool { return !m.Live() })
}

// heldWebhooks stands between GitHub and the webhook function, as a slow network would.
type heldWebhooks struct {
	*world
	function http.Handler
	held     []*http.Request
}

func (w *world) holdWebhooks() *heldWebhooks {
	h := &heldWebhooks{world: w, function: w.GitHub.Webhook}
	w.GitHub.Webhook = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { h.held = append(h.held, r) })
	return h
}

func (h *heldWebhooks) release() {
	h.GitHub.Webhook = h.function
	for _, r := range h.held {
		h.function.ServeHTTP(httptest.NewRecorder(), r)
	}
}

func (w *world) fleets() int {
	fleets := map[string]bool{}
	for _, m := range w.Cloud.EC2.Instances() {
		fleets[m.Fleet] = true
	}
	return len(fleets)
}

// leftOver describes something that remains although every job is over, or returns "".
func (w *world) leftOver() string {
	if machines := w.live(); len(machines) > 0 {
		return fmt.Sprintf("%d machines, such as %s", len(machines), machines[0].ID)
	}
	if runners := w.GitHub.Runners(); len(runners) > 0 {
		return fmt.Sprintf("%d registrations, such as %s", len(runners), runners[0].Name)
	}
	for _, set := range must(w.store.RunnerSets(w.T.Context())) {
		if len(set.Queued)+len(set.Runners)+len(set.Unmatched)+len(set.Followups)+len(set.Finished) > 0 {
			return fmt.Sprintf("in the table: %+v", set)
		}
	}
	if letters := w.DeadLetters(); len(letters) > 0 {
		return fmt.Sprintf("a dead letter: %s: %s", letters[0].Reason, letters[0].Body)
	}
	return ""
}

func (w *world) expectNothingLeft() {
	w.T.Helper()
	if left := w.leftOver(); left != "" {
		w.T.Error("left over:", left)
	}
}
