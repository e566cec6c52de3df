package actions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// octokit reads a file of GitHub's npm packages, which `make conformance` installs.
func octokit(t *testing.T, name string) []byte {
	dir := os.Getenv("FLEETWRIGHT_OCTOKIT")
	if dir == "" {
		t.Skip("run by make conformance")
	}
	return must(os.ReadFile(filepath.Join(dir, name)))
}

func decode(text []byte) (tree any) {
	if err := json.Unmarshal(text, &tree); err != nil {
		panic(err)
	}
	return tree
}

// description is an OpenAPI document.
type description struct {
	tree     any
	compiler *jsonschema.Compiler
}

func describe(text []byte, draft *jsonschema.Draft) description {
	d := description{allowNull(decode(text)), jsonschema.NewCompiler()}
	d.compiler.Draft = draft
	d.compiler.LoadURL = func(url string) (io.ReadCloser, error) { return nil, fmt.Errorf("%s is outside the description", url) }
	if err := d.compiler.AddResource("github.json", bytes.NewReader(must(json.Marshal(d.tree)))); err != nil {
		panic(err)
	}
	return d
}

// allowNull rewrites OpenAPI 3.0's "nullable" as JSON Schema.
func allowNull(tree any) any {
	switch node := tree.(type) {
	case []any:
		for i := range node {
			node[i] = allowNull(node[i])
		}
	case map[string]any:
		for key := range node {
			node[key] = allowNull(node[key])
		}
		if node["nullable"] == true {
			delete(node, "nullable")
			return map[string]any{"anyOf": []any{map[string]any{"type": "null"}, node}}
		}
	}
	return tree
}

// at returns the object at a path and where it really is, following references. It is nil if there is none.
func (d description) at(path ...string) (node map[string]any, location []string) {
	node = d.tree.(map[string]any)
	for _, key := range path {
		node, _ = node[key].(map[string]any)
		location = append(location, key)
		if ref, ok := node["$ref"].(string); ok {
			node, location = d.at(strings.Split(ref, "/")[1:]...)
		}
	}
	return node, location
}

func (d description) validate(body []byte, path ...string) error {
	node, location := d.at(path...)
	if node == nil {
		return fmt.Errorf("GitHub describes no %v", path)
	}
	pointer := "github.json#"
	for _, key := range location {
		pointer += "/" + url.PathEscape(strings.ReplaceAll(key, "/", "~1"))
	}
	return must(d.compiler.Compile(pointer)).Validate(decode(body))
}

var pathParameter = regexp.MustCompile(`\{[^}]*\}`)

// template returns the description's path that a request's matches most literally.
func (d description) template(r *http.Request) (best string) {
	paths, _ := d.at("paths")
	have := strings.Split(strings.TrimPrefix(r.URL.Path, githubsim.APIPath), "/")
	for template := range paths {
		matches := slices.EqualFunc(strings.Split(template, "/"), have, func(want, got string) bool { return want == got || pathParameter.MatchString(want) })
		if matches && (best == "" || strings.Count(template, "{") < strings.Count(best, "{")) {
			best = template
		}
	}
	return best
}

// check holds a call and its reply against the description, and returns the call's operation.
func (d description) check(r *http.Request, request []byte, status int, reply []byte) (operation string, _ error) {
	path := []string{"paths", d.template(r), strings.ToLower(r.Method)}
	node, _ := d.at(path...)
	if node == nil {
		return "", fmt.Errorf("GitHub has no %s %s", r.Method, r.URL.Path)
	}
	operation = node["operationId"].(string)
	query := r.URL.Query()
	parameters, _ := node["parameters"].([]any)
	for _, p := range parameters {
		parameter := p.(map[string]any)
		if ref, ok := parameter["$ref"].(string); ok {
			parameter, _ = d.at(strings.Split(ref, "/")[1:]...)
		}
		name := parameter["name"].(string)
		if values, listed := parameter["schema"].(map[string]any)["enum"].([]any); !listed || slices.Contains(values, any(query.Get(name))) {
			query.Del(name)
		}
	}
	if len(query) > 0 {
		return operation, fmt.Errorf("%s does not take %v", operation, query)
	}
	content := []string{"content", "application/json", "schema"}
	if len(request) > 0 && string(request) != "null\n" {
		if err := d.validate(request, slices.Concat(path, []string{"requestBody"}, content)...); err != nil {
			return operation, fmt.Errorf("the request of %s: %w", operation, err)
		}
	}
	path = append(path, "responses", fmt.Sprint(status))
	// GitHub leaves most of its 404s undescribed.
	if response, _ := d.at(path...); len(reply) == 0 && response != nil || status == http.StatusNotFound && response == nil {
		return operation, nil
	}
	if err := d.validate(reply, append(path, content...)...); err != nil {
		return operation, fmt.Errorf("the reply of %s: %w", operation, err)
	}
	return operation, nil
}

// operations are all that package github calls.
const operations = `apps/create-from-manifest apps/create-installation-access-token apps/get-authenticated apps/get-webhook-config-for-app
	apps/get-webhook-delivery apps/list-installations apps/list-repos-accessible-to-installation apps/list-webhook-deliveries
	apps/update-webhook-config-for-app actions/delete-self-hosted-runner-from-org actions/delete-self-hosted-runner-from-repo
	actions/generate-runner-jitconfig-for-org actions/generate-runner-jitconfig-for-repo actions/get-job-for-workflow-run actions/get-workflow-run
	actions/list-jobs-for-workflow-run actions/list-repo-access-to-self-hosted-runner-group-in-org actions/list-self-hosted-runner-groups-for-org
	actions/list-self-hosted-runners-for-org actions/list-self-hosted-runners-for-repo actions/list-workflow-runs-for-repo
	actions/re-run-workflow-failed-jobs actions/list-runner-applications-for-org actions/list-runner-applications-for-repo`

func TestOctokitDescribesEveryCallReplyAndWebhook(t *testing.T) {
	rest := describe(octokit(t, "openapi/generated/api.github.com.json"), jsonschema.Draft4)
	hooks := describe(octokit(t, "openapi-webhooks/generated/api.github.com.json"), jsonschema.Draft2020)
	if rest.validate([]byte(`{"id": 1}`), "components", "schemas", "job") == nil {
		t.Fatal("the description accepts anything")
	}
	var mu sync.Mutex
	seen := map[string]int{}
	seeded(t, 1, func(w *world) {
		loseRegistration := false
		w.GitHub.Intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			var request []byte
			if r.GetBody != nil {
				request = must(io.ReadAll(must(r.GetBody())))
			}
			response := must(next.RoundTrip(r))
			reply := must(io.ReadAll(response.Body))
			response.Body = io.NopCloser(bytes.NewReader(reply))
			operation, err := rest.check(r, request, response.StatusCode, reply)
			if seen[operation]++; err != nil {
				t.Error(err)
			}
			if loseRegistration && strings.Contains(operation, "jitconfig") {
				loseRegistration = false
				return nil, io.ErrUnexpectedEOF
			}
			return response, nil
		}
		function := w.GitHub.Webhook
		w.GitHub.Webhook = http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			body := must(io.ReadAll(r.Body))
			event := "webhook-workflow-job-" + strings.ReplaceAll(decode(body).(map[string]any)["action"].(string), "_", "-")
			seen[event]++
			if err := hooks.validate(body, "components", "schemas", event); err != nil {
				t.Error(err)
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			function.ServeHTTP(out, r)
		})
		w.GitHub.PutGroup("demo", githubsim.Group{Name: "ci", Selected: []string{"demo/app"}})
		w.GitHub.SetFaults(githubsim.Faults{Drop: 0.2})
		for _, field := range []string{"runnerGroup: ci", "scope: Repository"} {
			w.apply(inProfile(field, "rerunInterrupted: true")...)
			run := workflow(4)
			run.Gated, run.Duration, loseRegistration = true, 5*time.Minute, true
			w.GitHub.Approve(w.GitHub.Start(run)...)
			w.Advance(2 * time.Minute)
			w.Cloud.EC2.InterruptSpot(w.live()[0].ID)
			w.Advance(30 * time.Minute)
		}
		w.setUpAnotherApp()
	})
	for _, operation := range strings.Fields(operations + " webhook-workflow-job-queued webhook-workflow-job-waiting webhook-workflow-job-in-progress webhook-workflow-job-completed") {
		if seen[operation] == 0 {
			t.Errorf("%s was not exercised", operation)
		}
	}
	total := 0
	for n := range maps.Values(seen) {
		total += n
	}
	t.Logf("%d calls and webhooks, of %d kinds", total, len(seen))
}

// setUpAnotherApp makes the calls of `fleetwright github setup`.
func (w *world) setUpAnotherApp() {
	ctx, browser := w.T.Context(), httptest.NewRecorder()
	profile := &api.RunnerProfileSpec{Repositories: []string{"demo/*"}, RunnerGroup: "ci"}
	manifest := github.Manifest{
		Name: "another", Homepage: testenv.GitHubURL, Hook: github.Hook{URL: "https://old.invalid"}, RedirectURL: "http://127.0.0.1/",
		Events: []string{github.JobEvent}, Permissions: github.PermissionsFor(profile),
	}
	form := url.Values{"manifest": {string(must(json.Marshal(manifest)))}}
	w.GitHub.ServeHTTP(browser, httptest.NewRequest(http.MethodPost, github.CreationURL(testenv.GitHubURL, "demo", "")+"&"+form.Encode(), nil))
	created := must(github.Convert(ctx, testenv.GitHubURL, must(url.Parse(browser.Header().Get("Location"))).Query().Get("code"), w.GitHub))
	w.GitHub.ServeHTTP(browser, httptest.NewRequest(http.MethodGet, github.InstallationURL(created.Page), nil))
	app := must(github.Open(string(must(json.Marshal(created.Credentials))), w.GitHub))
	if err := app.SetWebhookURL(ctx, "https://new.invalid"); err != nil {
		w.T.Error(err)
	}
	if d := must(app.Check(ctx, "https://new.invalid", []*api.RunnerProfileSpec{profile})); len(d.Problems) > 0 {
		w.T.Error(d.Problems)
	}
}

func TestOctokitsExamplesGoThroughTheWebhookFunction(t *testing.T) {
	var events []struct {
		Name     string
		Examples []json.RawMessage
	}
	if err := json.Unmarshal(octokit(t, "webhooks-examples/api.github.com/index.json"), &events); err != nil {
		t.Fatal(err)
	}
	seeded(t, 1, func(w *world) {
		var jobs []json.RawMessage
		published := 0
		for _, event := range events {
			for _, example := range event.Examples {
				if got := w.post("POST", event.Name, string(example), sign(string(example))); got.Code != http.StatusOK && got.Code != http.StatusAccepted {
					w.T.Errorf("%s, as published: %d %s", event.Name, got.Code, got.Body)
				}
				published++
			}
			if event.Name == github.JobEvent {
				jobs = event.Examples
			}
		}
		w.Settle() // only the worker knows that no profile has the labels of some
		if stored := must(w.client.Jobs(w.T.Context(), 100)); len(stored) > 0 || len(jobs) < 8 {
			w.T.Fatalf("%d of them were stored, and %d are about jobs", len(stored), len(jobs))
		}
		// The same, each as a job of ours that the simulated GitHub has just as the example says.
		for i, example := range jobs {
			event := decode(example).(map[string]any)
			job, repository := event["workflow_job"].(map[string]any), event["repository"].(map[string]any)
			id := int64(i + 1)
			if job["status"] == "waiting" {
				id = w.GitHub.Start(githubsim.Workflow{Repository: "demo/app", Labels: []string{linux}, Count: 1, Gated: true, Faults: &githubsim.Faults{Omit: 1}})[0]
			}
			job["id"], job["labels"], repository["full_name"], repository["private"] = id, []string{linux}, "demo/app", true
			event["installation"] = map[string]int{"id": 1}
			body := string(must(json.Marshal(event)))
			w.post("POST", github.JobEvent, body, sign(body))
			w.Settle()
			want := map[any]api.JobPhase{"queued": api.JobQueued, "waiting": api.JobWaiting, "in_progress": api.JobRunning, "completed": api.JobCompleted}[job["status"]]
			if got := w.job(id); got.Phase != want || (got.Machine != "") != (want == api.JobRunning || want == api.JobCompleted) {
				w.T.Errorf("example %d has status %s, and is stored as %+v", i, job["status"], got)
			}
		}
		w.expectMachines(1, 1)
		w.T.Logf("%d examples, of which %d are about jobs", published, len(jobs))
	})
}
