package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/parameters"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// github holds the app, its permissions and its runner groups against the profiles.
func (d *Doctor) github(ctx context.Context) Result {
	var profiles []*api.RunnerProfileSpec
	if d.stored != nil {
		for _, p := range d.stored.AllProfiles() {
			profiles = append(profiles, &p.Spec)
		}
	}
	stored, names := parameters.New(d.config), d.deployment.GitHubParameters()
	webhook, err := stored.Get(ctx, names.WebhookURL)
	switch off := errors.Is(err, parameters.ErrNotFound); {
	case off && len(profiles) > 0:
		return outcome(Fail, "GitHub is off, so no RunnerProfile gets a job").fix("deploy with -c github=true")
	case off:
		return outcome(Skip, "GitHub is off")
	case denied(err) && len(profiles) == 0:
		return outcome(Skip, "there is no RunnerProfile")
	case err != nil:
		return unchecked("ssm:GetParameter", err)
	}
	credentials, err := stored.Get(ctx, names.App)
	if errors.Is(err, parameters.ErrNotFound) {
		return outcome(Fail, "the deployment has no GitHub App").fix("run `fleetwright github setup`")
	} else if err != nil {
		return unchecked("ssm:GetParameter", err)
	}
	app, err := github.Open(credentials.Value, nil)
	if err != nil {
		return outcome(Fail, "%v", err).fix("replace the app")
	}
	contact := d.githubContact(ctx, app.URL())
	findings := []Result{contact}
	diagnosis, err := app.Check(ctx, webhook.Value, profiles)
	if err != nil {
		own := outcome(Fail, "%v", err).fix("check the way to %s; if the app or its key was deleted, run `fleetwright github setup --replace`", app.URL())
		if contact.Status == OK {
			own.Message += "; " + contact.Message
		}
		return worst(append(findings, own), own)
	}
	if !slices.Contains(d.failed, "workers") { // which has said it for all of them
		findings = append(findings, d.ping(ctx, "github"))
	}
	for _, p := range diagnosis.Problems {
		finding := Result{Status: Fail, Message: p.Message, Fix: p.Fix}
		if p.Warning {
			finding.Status = Warn
		}
		findings = append(findings, finding)
	}
	return worst(findings, outcome(OK, "app %s on %s is installed, and has the permissions of %s; %s",
		diagnosis.Name, app.URL(), plural.Count(len(profiles), "profile"), contact.Message))
}

// githubContact reports the github function's own last calls, which may not get where this machine's do.
func (d *Doctor) githubContact(ctx context.Context, url string) Result {
	contact, name := &state.GitHubContact{}, d.deployment.FunctionName("github")
	if err := d.store.Fill(ctx, contact); err != nil {
		return unchecked("dynamodb:BatchGetItem", err)
	}
	ago := duration.HumanDuration(max(time.Since(contact.At), 0))
	switch {
	case contact.At.IsZero():
		return outcome(OK, "the github function's first call is due within a minute")
	case contact.Problem != "":
		return outcome(Fail, "the github function's last call, %s ago, failed: %s", ago, contact.Problem).
			fix("if %s is private or has an IP allow list, deploy with subnets and securityGroups from which it can be reached", url)
	case time.Since(contact.At) > StaleSweep:
		return outcome(Warn, "the github function's last call was %s ago", ago).
			fix("unless it is waiting out GitHub's rate limit, enable the EventBridge rule %s, and read the log /aws/lambda/%[1]s", name)
	}
	return outcome(OK, "the github function's last call, %s ago, succeeded", ago)
}

// runnerImageOf returns the image of a pool's profiles, so that a trial there boots as a runner. It is empty if they have none.
func runnerImageOf(c *state.Snapshot, pool string) (image api.RunnerImage, forRunners bool) {
	for _, p := range c.AllProfiles() {
		if p.Spec.NodePool == pool {
			image, forRunners = cmp.Or(image, p.Spec.Image), true
		}
	}
	return image, forRunners
}

// runnerSecret reports on the test that the boot script of a profile's image makes before it signals ready.
func (e *experiment) runnerSecret(context.Context) Result {
	if e.machine.RunnerImage() == "" {
		return outcome(Warn, "not checked: only the boot script of a profile's image tests what a machine can read").fix("give a profile of this pool an image")
	}
	return outcome(OK, "IAM let %s read the key of its own secret, and denied it another machine's", e.machine.ID)
}
