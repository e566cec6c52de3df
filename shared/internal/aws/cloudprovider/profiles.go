package cloudprovider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// EnsureProfile makes a class's instance profile and gives it the role, going on
// from wherever an earlier call stopped. It returns compute.ErrNotFound if there is
// no such role, and compute.ErrNotOurs if someone else's profile has the name.
func (c *Client) EnsureProfile(ctx context.Context, name, role, class, classUID string) error {
	profile, err := c.profile(ctx, name)
	if errors.Is(err, compute.ErrNotFound) {
		profile, err = c.createProfile(ctx, name, class, classUID)
	}
	switch {
	case err != nil:
		return err
	case !c.ownsProfile(profile):
		return compute.ErrNotOurs
	case hasRole(profile, role):
		return nil
	}
	if err := c.removeRoles(ctx, profile); err != nil {
		return err
	}
	_, err = c.iam.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &role})
	err = translate(err)
	switch f := refusal(err); {
	case f.Code == codeEntityUnknown && strings.Contains(f.Message, name), c.deniedAsMissing(ctx, name, err):
		return profileNotVisible(name)
	case f.Code == codeEntityUnknown:
		return compute.ErrNotFound
	case f.Code == codeEntityLimit, f.Code == codeEntityExists: // A profile holds one role: another worker may have been first.
		if profile, errGet := c.profile(ctx, name); errGet == nil && hasRole(profile, role) {
			return nil
		}
	}
	return err
}

// FindProfile returns compute.ErrNotFound unless an instance profile, anyone's, has the name.
func (c *Client) FindProfile(ctx context.Context, name string) error {
	_, err := c.profile(ctx, name)
	return err
}

// FindRole returns compute.ErrNotFound unless a role has the name.
func (c *Client) FindRole(ctx context.Context, name string) error {
	_, err := c.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	err = translate(err)
	if refusal(err).Code == codeEntityUnknown {
		return compute.ErrNotFound
	}
	return err
}

// Profiles lists the deployment's instance profiles: those of one class, or with "" all.
func (c *Client) Profiles(ctx context.Context, classUID string) ([]compute.Resource, error) {
	path := c.deployment.ProfilePath()
	if classUID != "" {
		path += classUID + "/"
	}
	var names []string
	in := &iam.ListInstanceProfilesInput{PathPrefix: &path, MaxItems: new(int32(pageSize))}
	err := eachPage(ctx, iam.NewListInstanceProfilesPaginator(c.iam, in), func(page *iam.ListInstanceProfilesOutput) {
		for _, profile := range page.InstanceProfiles {
			if strings.HasPrefix(value(profile.Path), path) {
				names = append(names, value(profile.InstanceProfileName))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	var found []compute.Resource
	for _, name := range names { // IAM leaves tags out of listings.
		switch profile, err := c.profile(ctx, name); {
		case errors.Is(err, compute.ErrNotFound):
		case err != nil:
			return nil, err
		case c.ownsProfile(profile):
			found = append(found, compute.Resource{Name: name, Created: value(profile.CreateDate)})
		}
	}
	return found, nil
}

// DeleteProfile succeeds when the profile is already gone. It refuses one that is not the deployment's.
func (c *Client) DeleteProfile(ctx context.Context, name string) error {
	profile, err := c.profile(ctx, name)
	switch {
	case errors.Is(err, compute.ErrNotFound):
		return nil
	case err != nil:
		return err
	case !c.ownsProfile(profile):
		return fmt.Errorf("instance profile %s was not deleted: %w", name, compute.ErrNotOurs)
	}
	if err := c.removeRoles(ctx, profile); err != nil {
		return err
	}
	_, err = c.iam.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &name})
	return c.unlessGone(ctx, name, err)
}

func (c *Client) profile(ctx context.Context, name string) (types.InstanceProfile, error) {
	out, err := c.iam.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	err = translate(err)
	if refusal(err).Code == codeEntityUnknown {
		err = compute.ErrNotFound
	}
	return value(value(out).InstanceProfile), err
}

func (c *Client) createProfile(ctx context.Context, name, class, classUID string) (types.InstanceProfile, error) {
	profile := types.InstanceProfile{
		InstanceProfileName: &name,
		Path:                new(c.deployment.ProfilePath() + classUID + "/"),
		Tags: []types.Tag{
			{Key: new(tags.Deployment), Value: &c.deployment.Name},
			{Key: new(tags.NodeClass), Value: &class},
			{Key: new(tags.Region), Value: &c.deployment.Region},
		},
	}
	_, err := c.iam.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: &name, Path: profile.Path, Tags: profile.Tags})
	err = translate(err)
	if refusal(err).Code != codeEntityExists {
		return profile, err
	}
	if profile, err = c.profile(ctx, name); errors.Is(err, compute.ErrNotFound) {
		err = profileNotVisible(name)
	}
	return profile, err
}

func (c *Client) removeRoles(ctx context.Context, profile types.InstanceProfile) error {
	for _, role := range profile.Roles {
		_, err := c.iam.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{
			InstanceProfileName: profile.InstanceProfileName, RoleName: role.RoleName,
		})
		if err := c.unlessGone(ctx, value(profile.InstanceProfileName), err); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) ownsProfile(profile types.InstanceProfile) bool {
	tagged := func(key, want string) bool {
		return slices.ContainsFunc(profile.Tags, func(t types.Tag) bool { return value(t.Key) == key && value(t.Value) == want })
	}
	return strings.HasPrefix(value(profile.Path), c.deployment.ProfilePath()) &&
		tagged(tags.Deployment, c.deployment.Name) && tagged(tags.Region, c.deployment.Region)
}

// hasRole ignores case, as IAM does.
func hasRole(profile types.InstanceProfile, name string) bool {
	return slices.ContainsFunc(profile.Roles, func(r types.Role) bool { return strings.EqualFold(value(r.RoleName), name) })
}

func profileNotVisible(name string) error {
	return &compute.Failure{Cause: compute.ProfileNotVisible, Code: codeEntityUnknown, Message: "IAM does not show the new instance profile " + name + " yet"}
}

func (c *Client) unlessGone(ctx context.Context, name string, err error) error {
	err = translate(err)
	if refusal(err).Code == codeEntityUnknown || c.deniedAsMissing(ctx, name, err) {
		return nil
	}
	return err
}

// deniedAsMissing reports whether a denial only means that the profile is not there:
// our rights go by path, and a missing profile has none.
func (c *Client) deniedAsMissing(ctx context.Context, name string, err error) bool {
	return refusal(err).Cause == compute.Unauthorized && errors.Is(c.FindProfile(ctx, name), compute.ErrNotFound)
}
