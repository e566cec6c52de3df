package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

// errChanges is exit status 2, and no failure.
var errChanges = errors.New("there are changes")

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan [-f FILE]", Short: "Show what applying would do, or the next moves, and change nothing", Args: noArgs,
		Long: "Run the workers' own decisions against the live deployment, without committing them.\n" +
			"Each launch is shown as its cheapest offering; EC2 may pick one of the alternatives.\n" +
			"Deployments, StatefulSets, DaemonSets, Jobs and Pods are priced on new machines of their own.\n" +
			"With no deployment, the plan is for a new one, and prices come from AWS.\n" +
			"With no file, show the moves of machines for pods: what they save, and what keeps each other machine.",
		Example: "  fleetwright plan -f class.yaml\n  fleetwright plan -R -f manifests/ --prune --all --strict --detailed-exitcode",
	}
	files, prune, output := filesFlag(cmd), pruneFlags(cmd), outputFlag(cmd)
	strict := cmd.Flags().Bool("strict", false, "exit with 1 if anything would be unready, or would wait for machines")
	detailed := cmd.Flags().Bool("detailed-exitcode", false, "exit with 2 if there are changes")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(files.paths) == 0 && !prune.on {
			return a.planMoves(cmd.Context(), *output, *detailed)
		}
		files.withWorkloads = true
		r, in, err := a.desired(cmd.Context(), *files, *prune)
		if err != nil {
			return err
		}
		preview := a.preview
		if !*strict && a.isUndeployed(cmd.Context(), r) { // a check in CI must not pass for a mistyped name
			preview = a.previewUndeployed
		}
		switch result, err := preview(cmd.Context(), r, in, *output); {
		case err != nil:
			return err
		case *strict && len(result.Failing()) > 0:
			return fmt.Errorf("these would not be ready (--strict): %s", firstFew(each(result.Failing(), api.Ref.String)))
		case *detailed && result.Changes():
			return errChanges
		}
		return nil
	}
	return cmd
}

// preview prints what manifests would do.
func (a *app) preview(ctx context.Context, r *remote, in *input, output format) (*dryrun.Result, error) {
	docs := each(in.manifests, func(m api.Manifest) manifest.Document { return manifest.Document{Manifest: m} })
	cloud := func(d deployment.Deployment) resolve.Cloud { return cloudprovider.New(r.aws, d) }
	result, err := dryrun.Run(ctx, r.store, cloud, r.deployment, docs, in.workloads, r.readCluster)
	if err != nil {
		return nil, err
	}
	return result, a.print(output, result, func(p *page) { drawPlan(p, result) })
}

// readCluster lists the cluster as the caller, who may have no way into one that the functions reach.
func (r *remote) readCluster(ctx context.Context, name string) (*scheduling.Cluster, error) {
	probe, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	client, err := kube.Connect(probe, r.aws, name, nil)
	if err == nil {
		_, err = client.Version(probe, kube.Nodes)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; run this where kubectl reaches the cluster, with the rights to read that `fleetwright cluster-role` lists", err)
	}
	return cycle.ReadCluster(ctx, client)
}

var signs = map[dryrun.Action]string{dryrun.Create: "+", dryrun.Update: "~", dryrun.Delete: "-", dryrun.Unchanged: "="}

func drawPlan(p *page, r *dryrun.Result) {
	actions := map[dryrun.Action]int{}
	for _, o := range r.Objects {
		actions[o.Action]++
		drawObject(p, o)
	}
	drawMachines(p, "drift", r.Drifted)
	drawMachines(p, "no longer be drifted", r.Cleared)
	drawMachines(p, "be retagged in place", r.Retagged)
	drawMachines(p, "be replaced", r.Replaced)
	drawMachines(p, "be ended", r.Ended)
	drawMachines(p, "be adopted", r.Adopted)
	if r.PodsUnknown != "" {
		p.linef("\n? Their pods, and the machines that those would need, are not shown: %s", oneLine(r.PodsUnknown))
	}
	launched := 0
	p.section("Would launch", "FOR POOL COUNT TYPE CAPACITY ZONE EACH/HOUR ALTERNATIVES WORKLOADS", each(r.Launches, func(l dryrun.Launch) []string {
		launched += l.Count
		workloads := each(slices.Sorted(maps.Keys(l.Workloads)), func(name string) string { return fmt.Sprintf("%s=%d", name, l.Workloads[name]) })
		return []string{
			cmp.Or(l.Request, "pool "+l.NodePool), l.NodePool, fmt.Sprint(l.Count), l.InstanceType, l.CapacityType, l.Zone,
			dollars(l.HourlyPrice), fmt.Sprint(l.Alternatives), strings.Join(workloads, " "),
		}
	}))
	drawLaunchPrices(p, r)
	drawIdleCost(p, r.Standby)
	for _, w := range r.Waiting {
		p.linef("\n! %s would wait: %s\n    %s", w.Ref, w.Reason, strings.ReplaceAll(w.Message, "\n", "\n    "))
	}
	for _, u := range r.Unready {
		p.linef("\n! %s would not be ready: %s\n    %s", u.Ref, u.Reason, oneLine(u.Message))
	}
	if r.Pods > 0 {
		p.linef("\nWorkloads: %s would take %s an hour.", plural.Count(r.Pods, "pod"), dollars(r.PodsHourlyPrice))
	}
	if !r.Changes() && r.Pods == 0 {
		p.linef("\nPlan: no changes. %s an hour.", dollars(r.HourlyPriceAfter))
		return
	}
	p.linef("\nPlan: %d to create, %d to update, %d to delete. Machines: %d to launch, %d to drift, %d to retag, %d to replace, %d to end. %s -> %s an hour.",
		actions[dryrun.Create], actions[dryrun.Update], actions[dryrun.Delete], launched, len(r.Drifted), len(r.Retagged), len(r.Replaced), len(r.Ended),
		dollars(r.HourlyPriceBefore), dollars(r.HourlyPriceAfter))
}

func drawObject(p *page, o dryrun.Object) {
	p.linef("%s %s", signs[o.Action], o.Ref)
	for _, c := range o.Fields {
		if c.Old == "" && c.New == "" {
			p.linef("    ~ %s changed", oneLine(c.Field))
		} else {
			p.linef("    ~ %s: %s -> %s", oneLine(c.Field), oneLine(c.Old), oneLine(c.New))
		}
	}
	var rows [][]string
	if o.Note != "" {
		rows = append(rows, []string{"note", o.Note})
	}
	if o.Ready != nil {
		rows = append(rows, []string{"ready", strings.TrimSuffix(string(o.Ready.Status)+": "+o.Ready.Message, ": ")})
	}
	if s := o.Resolved; s != nil && o.Action != dryrun.Unchanged {
		for _, row := range [][]string{
			{"subnets", strings.Join(each(s.Subnets, func(n api.Subnet) string { return n.ID + " (" + n.Zone + ")" }), ", ")},
			{"security groups", strings.Join(each(s.SecurityGroups, func(g api.SecurityGroup) string { return g.ID }), ", ")},
			{"images", strings.Join(slices.Compact(each(s.AMIs, func(i api.AMI) string { return i.ID })), ", ")},
			{"reservations", strings.Join(each(s.CapacityReservations, func(r api.Reservation) string { return r.ID }), ", ")},
		} {
			if row[1] != "" {
				rows = append(rows, row)
			}
		}
	}
	p.table("    ", rows)
}

// drawMachines groups machines by pool and cause, and names the first few of each group.
func drawMachines(p *page, fate string, machines []dryrun.Machine) {
	const mostNamed = 10
	groups, podsOf := map[[2]string][]string{}, map[[2]string][]string{}
	for _, m := range machines {
		key := [2]string{m.NodePool, cmp.Or(m.Message, strings.Join(m.Fields, ", "))}
		groups[key], podsOf[key] = append(groups[key], m.Name), append(podsOf[key], m.Pods...)
	}
	for _, key := range slices.SortedFunc(maps.Keys(groups), func(x, y [2]string) int { return slices.Compare(x[:], y[:]) }) {
		names := groups[key]
		p.linef("\n%s of pool %s would %s: %s", plural.Count(len(names), "machine"), key[0], fate, oneLine(key[1]))
		if len(names) > mostNamed {
			names = append(names[:mostNamed], "... (-o json lists all)")
		}
		p.linef("    %s", strings.Join(names, " "))
		if pods := podsOf[key]; len(pods) > 0 {
			p.linef("    evicting %s: %s", plural.Count(len(pods), "pod"), firstFew(pods))
		}
	}
}
