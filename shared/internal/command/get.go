package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
)

// query holds the flags that narrow a list.
type query struct {
	client.ClaimFilter
	nodeClass, cpu, memory, selector, repository string
	// labels is selector, parsed.
	labels labels.Selector
}

// flagKinds names the kind that each of get's narrower flags is for.
var flagKinds = map[string]api.Kind{
	"request": api.KindNodeClaim, "nodepool": api.KindNodeClaim,
	"repository": api.KindJob,
	"nodeclass":  kindInstanceType, "cpu": kindInstanceType, "memory": kindInstanceType,
}

func (a *app) getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "get KIND [NAME...]", Short: "List nodeclasses, nodepools, requests, nodeclaims, runnerprofiles, jobs, pods, quotas, pricing, nodeoverlays or instance-types",
		Example: `  fleetwright get nodepools
  fleetwright get nodeclaims -o wide --watch
  fleetwright get request build-4812 -o yaml
  fleetwright get nodeclaims --request build-4812 -o json
  fleetwright get instance-types --nodeclass default --cpu 8 --memory 32Gi -l kubernetes.io/arch=arm64`,
		ValidArgsFunction: a.completeRefs(allKinds),
	}
	var q query
	output := outputFlag(cmd)
	cmd.Flag("output").Usage = "table, wide, json or yaml"
	watch := cmd.Flags().BoolP("watch", "w", false, "keep printing objects as they change, until interrupted; JSON is then one object a line")
	cmd.Flags().StringVarP(&q.selector, "selector", "l", "", "only those with these labels: key=value, key!=value, key in (a,b), key>4, key, !key")
	a.nameFlag(cmd, &q.Request, "request", api.KindRequest, "nodeclaims: only this request's")
	a.nameFlag(cmd, &q.NodePool, "nodepool", api.KindNodePool, "nodeclaims: only this pool's")
	a.nameFlag(cmd, &q.nodeClass, "nodeclass", api.KindNodeClass, "instance-types: only those that this class can use, sized as it would launch them")
	cmd.Flags().StringVar(&q.repository, "repository", "", "jobs: only those of this repository, as OWNER/NAME")
	cmd.Flags().StringVar(&q.cpu, "cpu", "", "instance-types: at least this many vCPUs")
	cmd.Flags().StringVar(&q.memory, "memory", "", "instance-types: at least this much advertised memory, such as 16Gi")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		refs, err := parseRefs(args, allKinds)
		if err != nil {
			return err
		}
		kind := refs[0].Kind
		if slices.ContainsFunc(refs, func(r api.Ref) bool { return r.Kind != kind }) {
			return errors.New("get takes one kind at a time")
		}
		for _, flag := range slices.Sorted(maps.Keys(flagKinds)) {
			if cmd.Flags().Changed(flag) && flagKinds[flag] != kind {
				return fmt.Errorf("--%s is only for %s", flag, usualName(flagKinds[flag]))
			}
			// A script's unset variable must not select every machine.
			if f := cmd.Flag(flag); f.Changed && f.Value.String() == "" {
				return fmt.Errorf("--%s is empty: give it a value, or leave it out", flag)
			}
		}
		if refs[0].Name != "" && q != (query{nodeClass: q.nodeClass}) {
			return errors.New("give names or filters, not both")
		}
		if q.repository != "" && strings.Count(q.repository, "/") != 1 {
			return fmt.Errorf("--repository %.60q is not OWNER/NAME, such as acme/api", q.repository)
		}
		if q.labels, err = labels.Parse(q.selector); err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
		r, err := a.connectFor(cmd.Context(), refs)
		if err != nil {
			return err
		}
		if *watch {
			return a.watch(cmd.Context(), r, refs, q, *output)
		}
		return a.get(cmd.Context(), r, refs, q, *output)
	}
	return cmd
}

func (a *app) get(ctx context.Context, r *remote, refs []api.Ref, q query, output format) error {
	var objects []object
	for _, ref := range refs {
		found, err := r.find(ctx, ref, q)
		if err != nil {
			return err
		}
		objects = append(objects, found...)
	}
	var data any = listOf(each(objects, func(o object) any { return o.value }))
	if len(refs) == 1 && refs[0].Name != "" {
		data = objects[0].value
	}
	return a.print(output, data, func(p *page) {
		if len(objects) == 0 {
			a.notef("no %s found in deployment %q", usualName(refs[0].Kind), r.deployment.Name)
			return
		}
		p.table("", headed(headingOf(refs[0].Kind, output), each(objects, func(o object) []string { return o.cells(output) })))
		a.noteJobs(objects, output)
		a.notePods(objects, output)
	})
}

// find reads the object that ref names, or those of its kind that q selects if it has no name.
func (r *remote) find(ctx context.Context, ref api.Ref, q query) ([]object, error) {
	if ref.Name == "" {
		objects, err := r.list(ctx, ref.Kind, q)
		return slices.DeleteFunc(objects, func(o object) bool { return !q.labels.Matches(labels.Set(o.meta.Labels)) }), err
	}
	return kindTable[ref.Kind].find(r, ctx, ref.Name, q)
}

func (r *remote) list(ctx context.Context, kind api.Kind, q query) ([]object, error) {
	return kindTable[kind].list(r, ctx, q)
}

func (r *remote) listClaims(ctx context.Context, q query) ([]object, error) {
	claims, err := r.NodeClaims(ctx, q.ClaimFilter)
	return each(claims, claimObject), err
}

func (r *remote) listJobs(ctx context.Context, q query) ([]object, error) {
	jobs, err := r.JobsOf(ctx, q.repository, listedJobs)
	return each(jobs, jobObject), err
}

func (r *remote) listTypes(ctx context.Context, q query) ([]object, error) {
	types, err := r.instanceTypes(ctx, q)
	return each(types, typeObject), err
}

func (r *remote) findType(ctx context.Context, name string, q query) ([]object, error) {
	types, err := r.listTypes(ctx, q)
	types = slices.DeleteFunc(types, func(o object) bool { return o.meta.Name != name })
	if err == nil && len(types) == 0 {
		err = fmt.Errorf("instance type %q not found: the region does not offer it, or the class cannot use it", name)
	}
	return types, err
}
