package sandbox

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/webhook"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator/actions"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
)

// Where the sandbox serves the simulated GitHub, and the webhook function.
const (
	GitHubPath  = "/github"
	WebhookPath = GitHubPath + "/webhook"
)

// maxURLPayload is the most that a function URL passes on.
const maxURLPayload = 6 << 20

// NewGitHub returns a simulated GitHub whose app belongs to a deployment, as after `fleetwright github setup`.
func NewGitHub(cloud *awssim.Cloud, d deployment.Deployment, url string, seed uint64) *githubsim.GitHub {
	credentials, _ := json.Marshal(github.Credentials{URL: url, AppID: 1, PrivateKey: githubsim.PrivateKey()}) // plain values
	names, webhookURL := d.GitHubParameters(), url+"/webhook"
	cloud.SSM.Put(names.App, string(credentials))
	cloud.SSM.Put(names.WebhookSecret, githubsim.WebhookSecret)
	cloud.SSM.Put(names.WebhookURL, webhookURL)
	return githubsim.New(url, webhookURL, seed)
}

// startGitHub leaves the webhook function running under NoWorkers too, since nothing else could serve its URL.
func (s *Sandbox) startGitHub(ctx context.Context) {
	s.GitHub = NewGitHub(s.Cloud, Demo, s.Endpoint+GitHubPath, uint64(time.Now().UnixNano()))
	s.webhook = NewFunctionURL(actions.NewWebhook(s.Cloud.Config("webhook", nil), Demo, actions.Options{Log: s.log}))
	s.stopped = ctx.Done()
	machines := &RunnerMachines{
		Cloud: s.Cloud, GitHub: s.GitHub, Deployment: Demo, Boot: s.bootTime,
		Config: func(id string) aws.Config { return s.Cloud.Config(id, nil) },
	}
	s.running.Go(func() { every(ctx, tick, func() { s.GitHub.Deliver(s.webhook) }) })
	s.running.Go(func() {
		every(ctx, tick, func() {
			if _, err := machines.Step(ctx); err != nil && ctx.Err() == nil {
				s.log.Error("a runner's machine failed", "error", err)
			}
		})
	})
}

func (s *Sandbox) serveGitHub(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == WebhookPath {
		s.webhook.ServeHTTP(w, r)
	} else {
		http.StripPrefix(GitHubPath, s.GitHub).ServeHTTP(w, r)
	}
}

// NewFunctionURL serves the webhook function as Lambda does: one request at a time, with lowercase headers and the body in base64.
func NewFunctionURL(function *webhook.Controller) http.Handler {
	var busy sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxURLPayload))
		if err != nil {
			http.Error(w, fmt.Sprintf("Request must be smaller than %d bytes", maxURLPayload), http.StatusRequestEntityTooLarge)
			return
		}
		event := events.LambdaFunctionURLRequest{Body: base64.StdEncoding.EncodeToString(body), IsBase64Encoded: true, Headers: map[string]string{}}
		event.RequestContext.HTTP.Method = r.Method
		for name, values := range r.Header {
			event.Headers[strings.ToLower(name)] = strings.Join(values, ",")
		}
		ctx, cancel := context.WithTimeout(r.Context(), Function("webhook").Timeout)
		defer cancel()
		busy.Lock()
		defer busy.Unlock()
		response := function.Handle(ctx, event)
		for name, value := range response.Headers {
			w.Header().Set(name, value)
		}
		w.WriteHeader(response.StatusCode)
		fmt.Fprint(w, response.Body)
	})
}
