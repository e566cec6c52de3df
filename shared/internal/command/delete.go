package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete (KIND NAME... | -f FILE)", Short: "Delete classes, pools, requests or machines",
		Long: "Send a Delete for each object. Deleting what is not there succeeds, with a warning.\n" +
			"A pool's Nodes retire within its budgets, each once there is room for its pods.\n" +
			"A request's name stays taken for 14 days, even if it never existed.",
		Example: `  fleetwright delete request build-4812 --wait
  fleetwright delete nodeclaim/i-0123456789abcdef0
  fleetwright delete -f manifests/ --dry-run`,
		ValidArgsFunction: a.completeRefs(objectKinds),
	}
	files, flags := filesFlag(cmd), sendingFlags(cmd, "the objects are gone")
	dryRun := cmd.Flags().Bool("dry-run", false, "show the machines that would end and their pods, and send nothing")
	now := cmd.Flags().Bool("now", false, "drain all of a pool's Nodes at once, with no room launched first and whatever its budgets say")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx := cmd.Context()
		var targets []api.Ref
		if len(files.paths) == 0 {
			targets, err = parseNamed(args, objectKinds)
		} else if err = noArgs(cmd, args); err == nil {
			targets, err = a.targetsIn(ctx, *files)
		}
		if err != nil {
			return err
		}
		r, err := a.connectFor(ctx, targets)
		if err != nil {
			return err
		}
		manifests := deletions(targets)
		for i, target := range targets {
			if *now && target.Kind == api.KindNodePool {
				manifests[i] = &api.Delete{Target: target, Now: true}
			}
		}
		flags.missing = a.warnOfMissing(ctx, r, targets)
		if *dryRun {
			_, err := a.preview(ctx, r, &input{manifests: manifests}, *flags.output)
			return err
		}
		return a.send(ctx, r, manifests, flags)
	}
	return cmd
}

func deletions(targets []api.Ref) []api.Manifest {
	return each(targets, func(target api.Ref) api.Manifest { return &api.Delete{Target: target} })
}

func (a *app) targetsIn(ctx context.Context, files fileFlags) (targets []api.Ref, err error) {
	in, err := a.readManifests(ctx, files)
	if err != nil {
		return nil, err
	}
	for _, m := range in.manifests {
		target := route.Target(m)
		switch {
		case target.Kind == api.KindSignal:
			return nil, fmt.Errorf("a Signal cannot be deleted: to end its machine, run `fleetwright delete nodeclaim %s`", target.Name)
		case target.Name == "":
			return nil, errors.New("a request with generateName has no name to delete by: find it with `fleetwright get requests`, and delete it by name")
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// adviceTimeout bounds the reads that only improve a message. A sender may not even reach the table.
const adviceTimeout = 3 * time.Second

// warnOfMissing returns the targets that do not exist, as far as the caller may read. Their Deletes
// are sent all the same, since what they name may still be on its queue.
func (a *app) warnOfMissing(ctx context.Context, r *remote, targets []api.Ref) map[api.Ref]bool {
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	var missing []api.Ref
	for _, target := range targets {
		if _, err := r.find(ctx, target, query{}); errors.Is(err, client.ErrNotFound) {
			missing = append(missing, target)
		} else if err != nil {
			break
		}
	}
	set, known := map[api.Ref]bool{}, map[api.Kind][]string{}
	for _, target := range missing {
		if known[target.Kind] == nil {
			known[target.Kind] = r.names(ctx, target.Kind)
		}
		set[target] = true
		a.notef("warning: %s not found%s", target, didYouMean(target.Name, known[target.Kind]))
	}
	return set
}

// names lists a kind's objects, or none if they cannot be read.
func (r *remote) names(ctx context.Context, kind api.Kind) []string {
	objects, _ := r.list(ctx, kind, query{})
	return each(objects, func(o object) string { return o.meta.Name })
}

func didYouMean(name string, known []string) string {
	if near := strict.Nearest(name, known); near != "" {
		return "; did you mean " + near + "?"
	}
	return ""
}
