package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// shown is the most events and machines that a description lists.
const shown = 20

func (a *app) describeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "describe KIND NAME", Short: "Say why an object is as it is",
		Example: `  fleetwright describe request build-4812
  fleetwright describe nodeclass default --user-data --nodepool gpu
  fleetwright describe nodeclaim i-0123456789abcdef0 --user-data`,
		ValidArgsFunction: a.completeRefs(describedKinds),
	}
	var pool string
	since := sinceFlag(cmd)
	userData := cmd.Flags().Bool("user-data", false, "print only the boot data of a nodeclass or a nodeclaim, which may hold secrets")
	a.nameFlag(cmd, &pool, "nodepool", api.KindNodePool, "with a class's --user-data: add this pool's labels and taints")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		refs, err := parseNamed(args, describedKinds)
		switch {
		case err != nil:
			return err
		case len(refs) > 1:
			return errors.New("describe takes one object at a time")
		case *userData && refs[0].Kind != api.KindNodeClass && refs[0].Kind != api.KindNodeClaim:
			return errors.New("--user-data is for a nodeclass or a nodeclaim; for a pool's, describe its class with --nodepool")
		case pool != "" && (!*userData || refs[0].Kind != api.KindNodeClass):
			return errors.New("--nodepool is only for a nodeclass, with --user-data")
		}
		r, err := a.connectFor(cmd.Context(), refs)
		if err != nil {
			return err
		}
		if *userData {
			return a.printUserData(cmd.Context(), r, refs[0], pool)
		}
		var p page
		if err := r.describe(cmd.Context(), &p, refs[0], since.time); err != nil {
			return err
		}
		return a.show(&p)
	}
	return cmd
}

func (r *remote) describe(ctx context.Context, p *page, ref api.Ref, since time.Time) error {
	found, err := r.find(ctx, ref, query{})
	if err != nil {
		return err
	}
	var spec any
	var machines client.ClaimFilter
	meta := found[0].meta
	switch o := found[0].value.(type) {
	case *api.EC2NodeClass:
		describeClass(p, o)
		if o.Spec.UserData != "" {
			o.Spec.UserData = fmt.Sprintf("(%d bytes, shown by --user-data)", len(o.Spec.UserData))
		}
		spec = o.Spec
	case *api.NodePool:
		describePool(p, o)
		spec, machines.NodePool = o.Spec, ref.Name
	case *api.CapacityRequest:
		summarize(p, ref, meta, []string{"Phase:", string(o.Status.Phase)}, []string{"Why:", o.Status.Reason + ": " + o.Status.Message},
			requestCost(o.Status))
		spec, machines.Request = o.Spec, ref.Name
	case *api.Quota:
		describeQuota(p, o)
		spec = o.Spec
	case *api.Pricing:
		if err := r.describePricing(ctx, p, o); err != nil {
			return err
		}
		spec = o.Spec
	case *api.NodeOverlay:
		summarizeReadiness(p, o.Kind, meta, o.Status.Conditions)
		spec = o.Spec
	case *api.RunnerProfile:
		describeProfile(p, o)
		spec = o.Spec
	case *api.Job:
		describeJob(p, o)
		// A job has no events of its own, and its machine's say what became of that.
		spec, ref = o.Spec, api.Ref{Kind: api.KindNodeClaim, Name: cmp.Or(o.Status.Machine, ref.Name)}
	case *api.NodeClaim:
		describeClaim(p, o)
		spec = o.Spec
	}
	if machines != (client.ClaimFilter{}) {
		claims, total, err := r.firstMachines(ctx, machines, shown)
		if err != nil {
			return err
		}
		p.section("Machines", kindTable[api.KindNodeClaim].heading, each(claims, func(o object) []string { return o.row }))
		if total > shown {
			p.linef("  and %d more, which `fleetwright get nodeclaims` lists", total-shown)
		}
	}
	p.section("Labels", "", pairs(meta.Labels))
	p.section("Annotations", "", pairs(meta.Annotations))
	text, err := toYAML(spec)
	if err != nil {
		return err
	}
	p.linef("\nSpec:\n  %s", strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\n  "))
	return r.describeEvents(ctx, p, ref, since)
}

func (r *remote) describeEvents(ctx context.Context, p *page, ref api.Ref, since time.Time) error {
	var rows [][]string
	for e, err := range feed.New(r.store, since).Next(ctx) {
		if err != nil {
			return err
		}
		if (eventFilter{ref: ref}).matches(e) {
			rows = append(rows, []string{age(e.Time), string(e.Type), gist(e)})
		}
	}
	if len(rows) == 0 {
		p.linef("\nEvents: none in the last %s; --since looks further back", age(since))
	}
	p.section("Events", "AGE EVENT DETAIL", rows[max(len(rows)-shown, 0):])
	return nil
}

func summarize(p *page, ref api.Ref, meta api.ObjectMeta, facts ...[]string) {
	rows := [][]string{
		{"Name:", ref.Name}, {"Kind:", string(ref.Kind)}, {"Generation:", strconv.FormatInt(meta.Generation, 10)},
		{"Created:", meta.CreationTimestamp.Format(time.RFC3339) + " (" + age(meta.CreationTimestamp) + " ago)"},
	}
	if !meta.DeletionTimestamp.IsZero() {
		rows = append(rows, []string{"Deleted:", meta.DeletionTimestamp.Format(time.RFC3339)})
	}
	p.table("", append(rows, facts...))
}

// summarizeReadiness is summarize for the kinds that have conditions.
func summarizeReadiness(p *page, kind api.Kind, meta api.ObjectMeta, cs api.Conditions, facts ...[]string) {
	verdict := [][]string{{"Ready:", string(cs.Get(api.Ready).Status)}}
	if cause := trouble(meta, cs); cause.Reason != "" {
		verdict = append(verdict, []string{"Why:", cause.Reason + ": " + cause.Message})
	}
	summarize(p, api.Ref{Kind: kind, Name: meta.Name}, meta, append(verdict, facts...)...)
	p.section("Conditions", "TYPE STATUS REASON AGE MESSAGE", each(cs, func(c api.Condition) []string {
		return []string{c.Type, string(c.Status), c.Reason, age(c.LastTransitionTime), c.Message}
	}))
}

func describeClass(p *page, c *api.EC2NodeClass) {
	s := c.Status
	facts := [][]string{{"Instance profile:", s.InstanceProfile}}
	if t := s.LaunchTemplate; t != nil {
		facts = append(facts, []string{"Launch template:", fmt.Sprintf("%s (%s), version %d", t.Name, t.ID, t.Version)})
	}
	if g := s.PlacementGroup; g != nil {
		facts = append(facts, []string{"Placement group:", fmt.Sprintf("%s (%s), %s", g.Name, g.ID, g.Strategy)})
	}
	summarizeReadiness(p, c.Kind, c.Metadata, s.Conditions, facts...)
	p.section("Subnets", "ID ZONE ZONE-ID", each(s.Subnets, func(n api.Subnet) []string { return []string{n.ID, n.Zone, n.ZoneID} }))
	p.section("Security groups", "ID NAME", each(s.SecurityGroups, func(g api.SecurityGroup) []string { return []string{g.ID, g.Name} }))
	p.section("Images", "ID NAME FOR", each(s.AMIs, func(i api.AMI) []string {
		if i.Deprecated {
			i.Name += " (deprecated)"
		}
		return []string{i.ID, i.Name, strings.Join(each(i.Requirements, requirement.Describe), "; ")}
	}))
	p.section("Capacity reservations", "ID TYPE ZONE KIND STATE AVAILABLE", each(s.CapacityReservations, func(r api.Reservation) []string {
		return []string{r.ID, r.InstanceType, r.AvailabilityZone, r.ReservationType, r.State, strconv.Itoa(r.AvailableInstanceCount)}
	}))
}

func describePool(p *page, pool *api.NodePool) {
	summarizeReadiness(p, pool.Kind, pool.Metadata, pool.Status.Conditions, []string{"Class:", pool.Spec.Template.Spec.NodeClassRef.Name})
	p.section("Resources", "RESOURCE USED LIMIT", sideBySide(pool.Status.Resources, pool.Spec.Limits))
	describeStandby(p, pool)
}

func describeClaim(p *page, c *api.NodeClaim) {
	s := c.Status
	summarizeReadiness(p, c.Kind, c.Metadata, s.Conditions, []string{"Provider ID:", s.ProviderID}, []string{"Image:", s.ImageID},
		[]string{"Private IP:", s.PrivateIP}, []string{"Hourly price:", dollars(s.HourlyPrice)})
	p.section("Resources", "RESOURCE CAPACITY ALLOCATABLE", sideBySide(s.Capacity, s.Allocatable))
	p.section("Workloads", "NAME REPLICAS", pairs(s.Workloads))
}

func pairs[V any](m map[string]V) [][]string {
	return each(slices.Sorted(maps.Keys(m)), func(key string) []string { return []string{key, fmt.Sprint(m[key])} })
}

func sideBySide(left, right api.Resources) [][]string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(left)), maps.Keys(right))
	slices.Sort(names)
	return each(slices.Compact(names), func(name string) []string { return []string{name, string(left[name]), string(right[name])} })
}
