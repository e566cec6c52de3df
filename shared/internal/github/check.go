package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	gh "github.com/google/go-github/v93/github"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
)

// Problem is something in the app's settings that keeps jobs from running or, as a warning, may.
type Problem struct {
	Warning      bool
	Message, Fix string
}

// Diagnosis is what Check has found.
type Diagnosis struct {
	// Name is the app's.
	Name     string
	Problems []Problem
}

func (d *Diagnosis) add(p Problem) {
	if !slices.Contains(d.Problems, p) {
		d.Problems = append(d.Problems, p)
	}
}

// Check compares the app, its installations and their runner groups with what some profiles need. It changes nothing.
func (a *App) Check(ctx context.Context, webhookURL string, profiles []*api.RunnerProfileSpec) (d Diagnosis, _ error) {
	app, _, err := a.self.Apps.Get(ctx, "")
	if err != nil {
		return d, fmt.Errorf("reading app %d: %w", a.credentials.AppID, translate(err))
	}
	d.Name = app.GetName()
	if !slices.Contains(app.Events, JobEvent) {
		d.add(Problem{Message: "the app does not subscribe to " + JobEvent, Fix: `tick "Workflow job" in its settings`})
	}
	hook, _, err := a.self.Apps.GetHookConfig(ctx)
	if err != nil {
		return d, fmt.Errorf("reading the app's webhook: %w", translate(err))
	}
	if hook.GetURL() != webhookURL {
		d.add(Problem{Message: fmt.Sprintf("the app's webhook goes to %s, not %s", hook.GetURL(), webhookURL), Fix: "run `fleetwright github setup`"})
	}
	installations, err := collect(a.self.Apps.ListInstallationsIter(ctx, &gh.ListOptions{PerPage: pageSize}))
	if err != nil {
		return d, fmt.Errorf("listing the app's installations: %w", err)
	}
	install := "install it at " + InstallationURL(app.GetHTMLURL())
	if len(installations) == 0 && len(profiles) == 0 {
		d.add(Problem{Message: "the app is not installed", Fix: install})
	}
	for _, profile := range profiles {
		for _, owner := range owners(profile) {
			i := slices.IndexFunc(installations, func(in *gh.Installation) bool { return strings.EqualFold(in.GetAccount().GetLogin(), owner) })
			if i < 0 {
				d.add(Problem{Message: "the app is not installed on " + owner, Fix: install})
			} else if err := a.checkInstallation(ctx, &d, installations[i], profile); err != nil {
				return d, fmt.Errorf("checking %s: %w", owner, err)
			}
		}
	}
	return d, nil
}

func owners(profile *api.RunnerProfileSpec) (all []string) {
	for _, pattern := range profile.Repositories {
		owner, _ := split(strings.ToLower(pattern))
		all = append(all, owner)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (a *App) checkInstallation(ctx context.Context, d *Diagnosis, in *gh.Installation, profile *api.RunnerProfileSpec) error {
	owner, p := in.GetAccount().GetLogin(), in.GetPermissions()
	granted := Permissions{
		"metadata": p.GetMetadata(), "actions": p.GetActions(),
		"administration": p.GetAdministration(), "organization_self_hosted_runners": p.GetOrganizationSelfHostedRunners(),
	}
	needed := PermissionsFor(profile)
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if granted[name] != needed[name] && granted[name] != "write" {
			missing = append(missing, name+": "+needed[name])
		}
	}
	switch {
	case in.SuspendedAt != nil:
		d.add(Problem{Message: "the app is suspended on " + owner, Fix: "unsuspend it at " + in.GetHTMLURL()})
	case in.GetTargetType() == "User" && profile.Scope != api.RepositoryScope:
		d.add(Problem{Message: owner + " is a user, and has no organization runners", Fix: "set the profile's scope to Repository"})
	case len(missing) > 0:
		d.add(Problem{
			Message: fmt.Sprintf("on %s the app lacks %s", owner, strings.Join(missing, ", ")),
			Fix:     "add that in the app's settings, then accept it at " + in.GetHTMLURL(),
		})
	case profile.Scope != api.RepositoryScope:
		return a.installation(in.GetID()).checkGroup(ctx, d, owner, profile)
	}
	return nil
}

func (in *installation) checkGroup(ctx context.Context, d *Diagnosis, owner string, profile *api.RunnerProfileSpec) error {
	name := cmp.Or(profile.RunnerGroup, runners.DefaultGroup)
	group, err := in.group(ctx, owner, name)
	if errors.Is(err, ErrRefused) {
		d.add(Problem{Message: err.Error(), Fix: "create the group, or change the profile's runnerGroup"})
		return nil
	} else if err != nil {
		return err
	}
	what := fmt.Sprintf("runner group %q of %s", name, owner)
	switch public := group.GetAllowsPublicRepositories(); {
	case public && !profile.AllowPublic:
		d.add(Problem{Warning: true, Message: what + " admits public repositories, so a fork's job can take a runner", Fix: "turn that off in the group"})
	case !public && profile.AllowPublic:
		d.add(Problem{Warning: true, Message: what + " admits no public repository, and the profile does", Fix: "change one of them"})
	}
	if group.GetVisibility() != "selected" {
		return nil
	}
	selected, err := collect(in.Actions.ListRepositoryAccessRunnerGroupIter(ctx, owner, group.GetID(), &gh.ListOptions{PerPage: pageSize}))
	if err != nil {
		return err
	}
	visible, err := collect(in.Apps.ListReposIter(ctx, &gh.ListOptions{PerPage: pageSize}))
	shutOut := slices.DeleteFunc(visible, func(r *gh.Repository) bool {
		return r.GetArchived() || !runners.Allows(profile, r.GetFullName()) ||
			slices.ContainsFunc(selected, func(s *gh.Repository) bool { return s.GetID() == r.GetID() })
	})
	if len(shutOut) > 0 {
		d.add(Problem{
			Warning: true, Fix: "add them to the group, or narrow the profile's repositories",
			Message: fmt.Sprintf("%s leaves out %d of the profile's repositories, such as %s", what, len(shutOut), shutOut[0].GetFullName()),
		})
	}
	return err
}
