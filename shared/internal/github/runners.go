package github

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	gh "github.com/google/go-github/v93/github"

	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// defaultGroupID is that of every organization's default group, and the only one that a repository accepts.
	defaultGroupID = 1
	groupListLife  = time.Minute
)

// Registration is a just-in-time runner. GitHub gives out its secret once.
type Registration struct {
	RunnerID int64
	Secret   string
}

// Register makes a runner that takes one job. Group is ignored if the target is a repository.
func (a *App) Register(ctx context.Context, target state.RunnerTarget, group, name string) (_ Registration, err error) {
	in := a.installation(target.Installation)
	request := gh.CreateJITConfigRequest{Name: name, RunnerGroupID: defaultGroupID, Labels: runnerlabel.Split(target.Label)}
	var config *gh.JITRunnerConfig
	if owner, repository, found := strings.Cut(target.Scope, "/"); found {
		config, _, err = in.Actions.CreateRepoJITConfig(ctx, owner, repository, request)
	} else if request.RunnerGroupID, err = in.groupID(ctx, owner, group); err == nil {
		config, _, err = in.Actions.CreateOrgJITConfig(ctx, owner, request)
	}
	if err = translate(err); errors.Is(err, ErrNotFound) {
		err = noRunners(target.Scope)
	}
	return Registration{config.GetRunner().GetID(), config.GetEncodedJITConfig()}, err
}

func noRunners(scope string) error {
	return fmt.Errorf("%w: it shows the app no runners of %s, and a user's repositories need scope: Repository", ErrRefused, scope)
}

// Deregister removes a runner. It fails with ErrConflict if GitHub knows that it is busy. An id of zero is looked up by the name.
func (a *App) Deregister(ctx context.Context, target state.RunnerTarget, id int64, name string) (err error) {
	in := a.installation(target.Installation)
	if id == 0 {
		if id, err = in.runnerID(ctx, target.Scope, name); err != nil {
			return err
		}
	}
	if owner, repository, found := strings.Cut(target.Scope, "/"); found {
		_, err = in.Actions.RemoveRunner(ctx, owner, repository, id)
	} else {
		_, err = in.Actions.RemoveOrganizationRunner(ctx, owner, id)
	}
	return translate(err)
}

func (in *installation) runnerID(ctx context.Context, scope, name string) (_ int64, err error) {
	var list *gh.Runners
	if owner, repository, found := strings.Cut(scope, "/"); found {
		list, _, err = in.Actions.ListRunners(ctx, owner, repository, &gh.ListRunnersOptions{Name: &name})
	} else {
		list, _, err = in.Actions.ListOrganizationRunners(ctx, owner, &gh.ListRunnersOptions{Name: &name})
	}
	if err != nil {
		return 0, translate(err)
	}
	for _, r := range list.Runners {
		if r.GetName() == name { // an older Enterprise Server ignores the filter
			return r.GetID(), nil
		}
	}
	return 0, ErrNotFound
}

type groupList struct {
	groups []*gh.RunnerGroup
	listed time.Time
}

func (in *installation) groupID(ctx context.Context, organization, name string) (int64, error) {
	if strings.EqualFold(name, runners.DefaultGroup) {
		return defaultGroupID, nil
	}
	group, err := in.group(ctx, organization, name)
	return group.GetID(), err
}

func (in *installation) group(ctx context.Context, organization, name string) (*gh.RunnerGroup, error) {
	_, err, _ := in.listing.Do("", func() (any, error) {
		if list := in.groups.Load(); list != nil && time.Since(list.listed) < groupListLife {
			return nil, nil
		}
		options := &gh.ListOrgRunnerGroupOptions{ListOptions: gh.ListOptions{PerPage: pageSize}}
		groups, err := collect(in.Actions.ListOrganizationRunnerGroupsIter(ctx, organization, options))
		if err == nil {
			in.groups.Store(&groupList{groups, time.Now()})
		}
		return nil, err
	})
	if err != nil {
		return nil, err
	}
	groups := in.groups.Load().groups
	if i := slices.IndexFunc(groups, func(g *gh.RunnerGroup) bool { return strings.EqualFold(g.GetName(), name) }); i >= 0 {
		return groups[i], nil
	}
	return nil, fmt.Errorf("%w: %s has no runner group %q", ErrRefused, organization, name)
}
