package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// pruning holds --prune and the flags that say what it covers.
type pruning struct {
	on, all  bool
	selector string
}

func pruneFlags(cmd *cobra.Command) *pruning {
	var p pruning
	cmd.Flags().BoolVar(&p.on, "prune", false, "delete the selected configuration that the files no longer hold; needs -l or --all")
	cmd.Flags().StringVarP(&p.selector, "selector", "l", "", "with --prune: only the objects with these labels")
	cmd.Flags().BoolVar(&p.all, "all", false, "with --prune: all objects, whatever their labels")
	return &p
}

// prunable reports whether a kind is configuration. Requests and machines come and go by themselves.
func prunable(kind api.Kind) bool {
	return route.QueueFor(&api.Delete{Target: api.Ref{Kind: kind}}) == deployment.NodeClassQueue
}

func (p pruning) parse() (labels.Selector, error) {
	selector, err := labels.Parse(p.selector)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--selector: %w", err)
	case !p.on && (p.all || p.selector != ""):
		return nil, errors.New("-l and --all only say what --prune covers: add --prune, or leave them out")
	case p.on && p.all == !selector.Empty(): // so a script's unset variable does not select everything
		return nil, errors.New("--prune needs either -l SELECTOR or --all")
	}
	return selector, nil
}

// desired reads the files and connects. With --prune it adds a Delete for each selected object that they do not hold.
func (a *app) desired(ctx context.Context, files fileFlags, p pruning) (*remote, *input, error) {
	selector, err := p.parse()
	if err != nil {
		return nil, nil, err
	}
	files.podsOn = func() bool { return a.podsOn(ctx) }
	in, err := a.readManifests(ctx, files)
	switch {
	case err != nil:
		return nil, nil, err
	case p.on && len(in.unread) > 0:
		return nil, nil, errors.New("--prune would delete what the skipped subdirectories hold: add -R, or name each file with -f")
	case p.on && !slices.ContainsFunc(in.manifests, func(m api.Manifest) bool { return prunable(m.Ref().Kind) }):
		return nil, nil, errors.New("the files hold no configuration, so --prune would delete all of it: to do that, use `fleetwright delete`")
	}
	r, err := a.connect(ctx)
	if err != nil || !p.on {
		return r, in, err
	}
	stale, err := r.stale(ctx, in.manifests, selector)
	if err != nil {
		return nil, nil, fmt.Errorf("finding what to prune: %w", err)
	}
	in.manifests = append(in.manifests, deletions(stale)...)
	return r, in, nil
}

// stale lists the selected configuration that no manifest names.
func (r *remote) stale(ctx context.Context, manifests []api.Manifest, selector labels.Selector) (refs []api.Ref, _ error) {
	named := map[api.Ref]bool{}
	for _, m := range manifests {
		named[route.Target(m)] = true
	}
	config, err := r.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	for _, kind := range objectKinds {
		if !prunable(kind) {
			continue
		}
		objects, err := r.list(ctx, kind, query{})
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			ref := api.Ref{Kind: kind, Name: o.meta.Name}
			if !named[ref] && !config.ObjectRecord(ref).FromCluster() && o.meta.DeletionTimestamp.IsZero() && selector.Matches(labels.Set(o.meta.Labels)) {
				refs = append(refs, ref)
			}
		}
	}
	return refs, nil
}
