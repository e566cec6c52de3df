package reconcile

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// ResourceDeleter lists and deletes templates and profiles, but only the deployment's own. An empty owner lists all of them.
type ResourceDeleter interface {
	Templates(ctx context.Context, class string) ([]compute.Resource, error)
	DeleteTemplate(ctx context.Context, name string) error
	Profiles(ctx context.Context, classUID string) ([]compute.Resource, error)
	DeleteProfile(ctx context.Context, name string) error
}

// DeleteAll deletes the templates or profiles that list finds for an owner, and returns how many there were.
func DeleteAll(
	ctx context.Context, owner string,
	list func(context.Context, string) ([]compute.Resource, error), del func(context.Context, string) error,
) (int, error) {
	found, err := list(ctx, owner)
	if err != nil {
		return 0, err
	}
	for _, r := range found {
		if NearDeadline(ctx) {
			return 0, ErrOutOfTime
		}
		if err := del(ctx, r.Name); err != nil {
			return 0, err
		}
	}
	return len(found), nil
}
