package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
)

// arrivalGrace is how long a name may be unknown. What was just applied may still be on its queue.
const arrivalGrace = 30 * time.Second

func (a *app) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wait KIND NAME...", Short: "Wait until objects are ready, gone, or in some other state",
		Long: "Wait until a class, pool or machine is Ready, a static pool has its replicas ready, or a request is Fulfilled.\n" +
			"It fails as soon as that can no longer happen.",
		Example: `  fleetwright wait request build-4812
  fleetwright wait request train-7 --for phase=Ended
  fleetwright wait nodeclaim/i-0123456789abcdef0 --for condition=Draining
  fleetwright wait nodepool old --for delete`,
		ValidArgsFunction: a.completeRefs(objectKinds),
	}
	timeout := timeoutFlag(cmd, "10m; for ever for requests, which have deadlines")
	text := cmd.Flags().String("for", "", "delete, condition=TYPE, condition=TYPE=False, or a request's phase=Fulfilled, Ended or Failed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		refs, err := parseNamed(args, objectKinds)
		if err != nil {
			return err
		}
		var unset time.Duration
		goals := map[api.Kind]goal{}
		for _, ref := range refs {
			if goals[ref.Kind], err = parseGoal(*text, ref.Kind); err != nil {
				return usageError(cmd, err)
			}
			if ref.Kind != api.KindRequest {
				unset = defaultTimeout
			}
		}
		r, err := a.connectFor(cmd.Context(), refs)
		if err != nil {
			return err
		}
		ctx, cancel := timeout.limit(cmd.Context(), unset)
		defer cancel()
		return a.await(ctx, r, refs, func(ref api.Ref) (client.Progress, error) { return goals[ref.Kind].check(ctx, r, ref) })
	}
	return cmd
}

// await polls until each object is done, and prints its progress as that changes.
func (a *app) await(ctx context.Context, r *remote, refs []api.Ref, check func(api.Ref) (client.Progress, error)) error {
	started, last, found := time.Now(), map[api.Ref]client.Progress{}, map[api.Ref]bool{}
	var open []string
	err := feed.Poll(ctx, func() (bool, error) {
		var waiting []string
		for _, ref := range refs {
			if last[ref].Done {
				continue
			}
			p, err := check(ref)
			switch missing := errors.Is(err, client.ErrNotFound); {
			case missing && (found[ref] || time.Since(started) >= arrivalGrace):
				return false, fmt.Errorf("%w%s", err, didYouMean(ref.Name, r.names(ctx, ref.Kind)))
			case missing:
				p = client.Progress{Reason: "NotFound", Message: "waiting a little, in case it is still on its queue"}
			case err != nil:
				return false, err
			default:
				found[ref] = true
			}
			p.Ref = ref
			if p != last[ref] {
				a.notef("%s", oneLine(p.String()))
			}
			last[ref] = p
			if !p.Done {
				waiting = append(waiting, "\n  "+oneLine(p.String()))
			}
		}
		open = waiting
		return len(open) == 0, nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("stopped waiting: %w%s", context.Cause(ctx), strings.Join(open, ""))
	}
	return err
}
