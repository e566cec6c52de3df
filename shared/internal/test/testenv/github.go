package testenv

import (
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator/actions"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
)

// GitHubURL is where a World's GitHub is. No socket is opened.
const GitHubURL = "https://github.invalid"

// WithGitHub turns the feature on for the deployment demo. The seed decides GitHub's choices.
func WithGitHub(seed uint64) Option {
	return func(s *settings) { s.features, s.githubSeed = append(s.features, deployment.GitHub), seed }
}

// GitHub is a World's simulated GitHub, with what stands between it and the deployment.
type GitHub struct {
	*githubsim.GitHub
	Machines *sandbox.RunnerMachines
	// Webhook is the function's URL.
	Webhook http.Handler
	// Intercept, if set, handles every call to GitHub. It serves one by passing it to next.
	Intercept func(r *http.Request, next http.RoundTripper) (*http.Response, error)
}

func (w *World) addGitHub() {
	g := &GitHub{GitHub: sandbox.NewGitHub(w.Cloud, w.Deployment, GitHubURL, w.githubSeed)}
	g.Machines = &sandbox.RunnerMachines{
		Cloud: w.Cloud, GitHub: g.GitHub, Deployment: w.Deployment,
		Config: func(id string) aws.Config {
			if w.policies != nil {
				w.policies[id] = w.policies["GrantRunner"]
			}
			return w.Config(id, nil)
		},
	}
	function := sandbox.NewFunctionURL(actions.NewWebhook(w.Config("webhook", w.intercept), w.Deployment, actions.Options{Log: w.release.Log}))
	g.Webhook = http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		ctx, done := w.invocation("webhook")
		defer done(nil)
		function.ServeHTTP(out, r.WithContext(ctx))
	})
	w.GitHub = g
}

// RoundTrip implements http.RoundTripper.
func (g *GitHub) RoundTrip(r *http.Request) (*http.Response, error) {
	if g.Intercept != nil {
		return g.Intercept(r, g.GitHub)
	}
	return g.GitHub.RoundTrip(r)
}

// stepGitHub delivers its webhooks and moves its runners on, and reports whether anything happened.
func (w *World) stepGitHub() bool {
	w.T.Helper()
	if w.GitHub == nil {
		return false
	}
	acted, err := w.GitHub.Machines.Step(w.T.Context())
	w.check(err)
	return w.GitHub.Deliver(w.GitHub.Webhook) > 0 || acted
}

// nextDue returns when something next happens by itself.
func (w *World) nextDue() (time.Time, bool) {
	due, found := w.Cloud.NextDue()
	if w.GitHub != nil {
		if at, pending := w.GitHub.NextDue(); pending && (!found || at.Before(due)) {
			return at, true
		}
	}
	return due, found
}
