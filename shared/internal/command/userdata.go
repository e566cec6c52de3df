package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// boot is all that a machine's boot data is rendered from.
type boot struct {
	launchtemplate.Input
	variant launchtemplate.Variant
	// caveat says how the result may differ from a real machine's.
	caveat string
}

func (a *app) printUserData(ctx context.Context, r *remote, ref api.Ref, pool string) error {
	snapshot, err := r.store.Snapshot(ctx)
	if err != nil {
		return err
	}
	stored, err := r.catalog(ctx, snapshot)
	if err != nil {
		return err
	}
	var b boot
	if ref.Kind == api.KindNodeClass {
		b, err = classBoot(snapshot, stored, ref.Name, pool)
	} else {
		b, err = r.claimBoot(ctx, snapshot, stored, ref.Name)
	}
	if err != nil {
		return err
	}
	if b.Spec.LaunchTemplate != "" {
		return fmt.Errorf("the boot data is in launch template %q, which is used as it is: read it with `aws ec2 describe-launch-template-versions`", b.Spec.LaunchTemplate)
	}
	b.Deployment = r.deployment
	template, err := launchtemplate.Build(b.Input, b.variant)
	if err != nil {
		return err
	}
	a.notef("%s", b.caveat)
	text := template.UserData
	if isTerminal(a.stdout) { // a file or a pipe gets the exact bytes
		text = escape(text, "\n\t\r")
	}
	_, err = io.WriteString(a.stdout, text)
	return err
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// classBoot takes, as its example, the first ordinary type that the class can use and the pool allows.
func classBoot(snapshot *state.Snapshot, stored *instancetype.Catalog, className, poolName string) (boot, error) {
	types, err := usableTypes(stored, snapshot, className)
	if err != nil {
		return boot{}, err
	}
	class := snapshot.Class(className)
	b := boot{Input: launchtemplate.Input{ClassName: className, PoolName: poolName, Spec: &class.Spec, Status: &class.Status, Cluster: class.Cluster}}
	var allowed requirement.Set
	if poolName != "" {
		pool := snapshot.Pool(poolName)
		if pool == nil {
			return boot{}, fmt.Errorf("%s %q not found: `fleetwright get nodepools` lists them", api.KindNodePool, poolName)
		}
		b.Pool, allowed = &pool.Spec.Template, requirement.Join(pool.Spec.Template.Spec.Requirements)
		b.Labels = customLabels(b.Pool, allowed.Choose)
	}
	ofType := slices.DeleteFunc(slices.Clone(allowed), func(r api.Requirement) bool { return !slices.Contains(requirement.TypeKeys, r.Key) })
	types = slices.DeleteFunc(types, func(t instancetype.Type) bool { return !ofType.Matches(t.Labels) })
	if len(types) == 0 {
		return boot{}, fmt.Errorf("no instance type suits both class and pool: `fleetwright get instance-types --nodeclass %s` lists the class's", className)
	}
	example := &types[max(slices.IndexFunc(types, func(t instancetype.Type) bool { return !t.Exotic }), 0)]
	b.variant = launchtemplate.VariantOf(b.Spec, example, false)
	b.variant.CapacityType = compute.OnDemand
	if !allowed.Allows(requirement.CapacityType, string(compute.OnDemand)) {
		b.variant.CapacityType = compute.Spot
	}
	b.caveat = fmt.Sprintf("rendered for %s, %s; the image, the pod limit and the capacity type vary with the machine", example.Name, b.variant.CapacityType)
	return b, nil
}

func (r *remote) claimBoot(ctx context.Context, snapshot *state.Snapshot, stored *instancetype.Catalog, id string) (boot, error) {
	machines, err := r.store.LookUpClaims(ctx, id)
	if err != nil {
		return boot{}, err
	}
	c := machines[id].Claim
	if c == nil {
		return boot{}, fmt.Errorf("%s %q not found: `fleetwright get nodeclaims` lists them", api.KindNodeClaim, id)
	}
	revisions, err := r.store.Revisions(ctx, c.ClassRevision, c.Config.Pool)
	if err != nil {
		return boot{}, err
	}
	class, classThen, poolThen := snapshot.Class(c.Class()), revisions[c.ClassRevision], revisions[c.Config.Pool]
	i := slices.IndexFunc(stored.Types, func(t instancetype.Info) bool { return t.Name == c.Labels[requirement.InstanceType] })
	if class == nil || classThen == nil || poolThen == nil || i < 0 {
		return boot{}, fmt.Errorf("what %s was launched from is no longer stored: run `aws ec2 describe-instance-attribute --attribute userData --instance-id %s`", id, id)
	}
	b := boot{
		Input: launchtemplate.Input{
			ClassName: class.Name, PoolName: c.Pool, Spec: classThen.Class, Status: &class.Status, Cluster: class.Cluster, Pool: &poolThen.Pool.Template,
		},
		caveat: "rendered from the class and pool as they were at launch, and the cluster as it is now",
	}
	b.Labels = customLabels(b.Pool, func(key string) (string, bool) {
		value, ok := c.Labels[key]
		return value, ok
	})
	b.variant = launchtemplate.VariantOf(b.Spec, &instancetype.ForClass(stored, b.Spec, b.Status)[i], false)
	b.variant.Image, b.variant.CapacityType = c.Labels[api.LabelImageID], compute.CapacityType(c.Labels[requirement.CapacityType])
	return b, nil
}

// customLabels returns the values of the keys that a pool requires and that neither it nor the machine decides.
func customLabels(pool *api.ClaimTemplate, valueOf func(key string) (string, bool)) requirement.Labels {
	labels := requirement.Labels{}
	for _, r := range requirement.Join(pool.Spec.Requirements) {
		_, fixed := pool.Metadata.Labels[r.Key]
		if value, ok := valueOf(r.Key); ok && !fixed && !requirement.WellKnown(r.Key) {
			labels[r.Key] = value
		}
	}
	return labels
}
