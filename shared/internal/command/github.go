package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/parameters"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/command/appsetup"
	"github.com/fleetwright/fleetwright/shared/internal/github"
)

const (
	// maxAppName is GitHub's limit.
	maxAppName = 34
	// installPoll is how often GitHub is asked whether the app has been installed.
	installPoll = 2 * time.Second
)

// githubSetup is one run of `github setup`.
type githubSetup struct {
	*app
	parameters *parameters.Client

	organization, user, url, appName string
	port                             int
	replace                          bool
	timeout                          time.Duration
	// needs is the profile that the app is made for, and checked against.
	needs api.RunnerProfileSpec
}

func (a *app) githubCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "setup", Short: "Create the deployment's GitHub App, and check it", Args: noArgs,
		Long: "Create a private GitHub App in your browser, store its key in Parameter Store, wait until it is installed, and check the runner group.\n" +
			"If the deployment has an app already, point its webhook at this deployment and check it.",
		Example: `  fleetwright github setup --org acme
  fleetwright github setup --org acme --url https://github.example.com --runner-group ci --rerun
  fleetwright github setup --user octocat`,
	}
	s := &githubSetup{app: a}
	flags := cmd.Flags()
	flags.StringVar(&s.organization, "org", "", "the organization that owns the app and the repositories")
	flags.StringVar(&s.user, "user", "", "your own account, in place of --org; it implies --repository-runners")
	flags.StringVar(&s.url, "url", "", "an Enterprise Server's URL (default the present app's, else "+github.PublicURL+")")
	flags.StringVar(&s.appName, "app-name", "", "the app's name, which must be unique on GitHub (default OWNER-fleetwright-DEPLOYMENT)")
	flags.StringVar(&s.needs.RunnerGroup, "runner-group", "", `the runner group to check (default "Default")`)
	repositories := flags.Bool("repository-runners", false, "for scope: Repository, which needs the much stronger permission administration: write")
	flags.BoolVar(&s.needs.RerunInterrupted, "rerun", false, "for rerunInterrupted, which needs actions: write")
	flags.BoolVar(&s.replace, "replace", false, "create a new app even if the deployment has one")
	flags.IntVar(&s.port, "port", 0, "the port on 127.0.0.1 that the browser is sent to (default a free one)")
	flags.DurationVar(&s.timeout, "timeout", 15*time.Minute, "how long to wait for you")
	cmd.MarkFlagsMutuallyExclusive("org", "user")
	cmd.RunE = a.connected(func(ctx context.Context, r *remote) error {
		if s.parameters = parameters.New(r.aws); *repositories || s.user != "" {
			s.needs.Scope = api.RepositoryScope
		}
		ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("not finished after %s: run this again", s.timeout))
		defer cancel()
		return s.run(ctx)
	})
	group := &cobra.Command{Use: "github", Short: "Connect a deployment to GitHub Actions"}
	group.AddCommand(cmd)
	return group
}

func (s *githubSetup) owner() string { return cmp.Or(s.organization, s.user) }

func (s *githubSetup) run(ctx context.Context) error {
	names := s.remote.deployment.GitHubParameters()
	webhook, err := s.parameters.Get(ctx, names.WebhookURL)
	if errors.Is(err, parameters.ErrNotFound) {
		return fmt.Errorf("deployment %q has no webhook\n  check --name and --region, or deploy it with: make deploy CDK_ARGS='-c github=true'", s.remote.deployment.Name)
	} else if err != nil {
		return err
	}
	stored, err := s.parameters.Get(ctx, names.App)
	if err != nil && !errors.Is(err, parameters.ErrNotFound) {
		return err
	}
	present, err := github.Open(stored.Value, nil)
	switch {
	case err == nil && s.replace:
		s.url = cmp.Or(s.url, present.URL())
		fallthrough
	case s.replace, stored.Value == "":
		present, err = s.create(ctx, webhook.Value)
	case err == nil:
		s.notef("the deployment has an app on %s already; --replace makes another", present.URL())
		err = present.SetWebhookURL(ctx, webhook.Value)
	}
	if err != nil {
		return err
	}
	return s.check(ctx, present, webhook.Value)
}

func (s *githubSetup) create(ctx context.Context, webhookURL string) (*github.App, error) {
	s.url = strings.TrimSuffix(strings.TrimRight(cmp.Or(s.url, github.PublicURL), "/"), "/api/v3")
	if _, err := github.APIURL(s.url); err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	if s.owner() == "" || strings.ContainsAny(s.owner(), "/ ") {
		return nil, errors.New("name the app's owner: give --org or --user, as it is spelt in a repository's URL")
	}
	var credentials []byte
	created, err := appsetup.Flow{
		URL: s.url, Organization: s.organization, Port: s.port,
		Manifest: github.Manifest{
			Name:     cmp.Or(s.appName, fmt.Sprintf("%.*s", maxAppName, s.owner()+"-"+s.remote.deployment.Prefix())),
			Homepage: s.url + "/" + s.owner(), Hook: github.Hook{URL: webhookURL},
			Events: []string{github.JobEvent}, Permissions: github.PermissionsFor(&s.needs),
		},
		Open: func(url string) {
			s.notef("open this in a browser that is signed in to %s as an owner of %s:\n  %s", s.url, s.owner(), url)
		},
		Store: func(ctx context.Context, created github.Created) (err error) {
			names := s.remote.deployment.GitHubParameters()
			if credentials, err = json.Marshal(created.Credentials); err != nil {
				return err
			}
			if err := s.parameters.PutSecret(ctx, names.WebhookSecret, created.WebhookSecret); err != nil {
				return err
			}
			return s.parameters.PutSecret(ctx, names.App, string(credentials))
		},
	}.Run(ctx)
	if err != nil {
		return nil, err
	}
	s.notef("the app's key is stored; now install it:\n  %s", github.InstallationURL(created.Page))
	made, err := github.Open(string(credentials), nil)
	if err != nil {
		return nil, err
	}
	for {
		// An error is waited out too: GitHub may take a moment to know a new app's key.
		if installations, _ := made.Installations(ctx); len(installations) > 0 {
			return made, nil
		}
		if retry.Sleep(ctx, installPoll) != nil {
			return nil, context.Cause(ctx)
		}
	}
}

func (s *githubSetup) check(ctx context.Context, app *github.App, webhookURL string) error {
	profiles, err := s.remote.RunnerProfiles(ctx)
	if err != nil {
		return err
	}
	specs := each(profiles, func(p *api.RunnerProfile) *api.RunnerProfileSpec { return &p.Spec })
	if s.owner() != "" {
		s.needs.Repositories = []string{s.owner() + "/*"}
		specs = append(specs, &s.needs)
	}
	diagnosis, err := app.Check(ctx, webhookURL, specs)
	if err != nil {
		return err
	}
	for _, p := range diagnosis.Problems {
		s.notef("%s\n  %s", p.Message, p.Fix)
	}
	if slices.ContainsFunc(diagnosis.Problems, func(p github.Problem) bool { return !p.Warning }) {
		return errors.New("the app is not ready: mend that, and run this again")
	}
	_, err = fmt.Fprintf(s.stdout, "app %s is ready\n", oneLine(diagnosis.Name))
	return err
}
