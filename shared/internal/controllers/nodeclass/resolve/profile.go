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
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ManagedProfile returns the name of the instance profile for a class's role, or ""
// if it has no role. Another role gets another profile, so that running machines keep theirs.
func ManagedProfile(d deployment.Deployment, class *state.Class) string {
	if class.Spec.Role == "" {
		return ""
	}
	return d.Prefix() + "-" + digest(d.Region, d.Name, class.UID, roleName(class.Spec.Role))
}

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
	name, role := ManagedProfile(p.Deployment, p.class), roleName(p.spec.Role)
	var note string
	var err error
	if !p.ReadOnly {
		err = untilVisible(ctx, func() error { return p.Cloud.EnsureProfile(ctx, name, role, p.class.Name, p.class.UID) })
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
	case err != nil:
		return result{}, err
	}
	p.status.InstanceProfile = name
	return ready(note), nil
}
