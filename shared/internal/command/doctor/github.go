package doctor

import (
	"context"
	"errors"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/parameters"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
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
	diagnosis, err := app.Check(ctx, webhook.Value, profiles)
	if err != nil {
		return outcome(Fail, "%v", err).fix("check the way to %s; if the app or its key was deleted, run `fleetwright github setup --replace`", app.URL())
	}
	var findings []Result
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
	return worst(findings, outcome(OK, "app %s on %s is installed, and has the permissions of %s", diagnosis.Name, app.URL(), plural.Count(len(profiles), "profile")))
}
