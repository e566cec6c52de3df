package resolve

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// roleName drops a path or the rest of an ARN, which IAM does not take.
func roleName(role string) string { return path.Base(role) }

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

func (p *resolution) profile(ctx context.Context) (result, error) {
	switch {
	case p.spec.LaunchTemplate != "":
		p.status.InstanceProfile = ""
		return ready("the launch template's profile is used"), nil
	case p.spec.Role == "":
		p.status.InstanceProfile = p.spec.InstanceProfile
		return ready(""), nil
	}
	name, role := p.Deployment.ManagedProfile(p.class.UID, p.class.Spec.Role), roleName(p.spec.Role)
	var note string
	var err error
	if !p.ReadOnly {
		err = untilVisible(ctx, p.class.UID, func() error { return p.Cloud.EnsureProfile(ctx, name, role, p.class.Name, p.class.UID) })
	} else if v, ok := p.current(api.InstanceProfileReady); ok {
		return v, nil
	} else if err = p.Cloud.FindRole(ctx, role); causeOf(err) == compute.Unauthorized {
		note, err = fmt.Sprintf("role %q was not checked; allow iam:GetRole to check that it exists", role), nil
	}
	switch {
	case errors.Is(err, compute.ErrNotFound):
		p.status.InstanceProfile = ""
		return failed("RoleNotFound", "IAM has no role %q; create it, or change spec.role", role), nil
	case errors.Is(err, compute.ErrNotOurs):
		p.status.InstanceProfile = ""
		return failed("InstanceProfileNotOwned", "instance profile %s exists, but %v; restore its tags, or delete it", name, err), nil
	case causeOf(err) == compute.Unauthorized && strings.Contains(err.Error(), "iam:PassRole"):
		p.status.InstanceProfile = ""
		return failed("RoleNotAllowed", "role %q may not be given to machines: %v", role, err), nil
	case err != nil:
		return result{}, err
	}
	p.status.InstanceProfile = name
	return ready(note), nil
}
