package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

func (a *app) renewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "renew NAME...", Short: "Start a request's lease again",
		Long:    "Send a request again as it is stored, so that its lease runs from now. It returns once that has taken effect.",
		Example: "  fleetwright renew train-7\n  fleetwright renew train-7 --lease 3d",
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return a.names(cmd.Context(), api.KindRequest, "", typed), cobra.ShellCompDirectiveNoFileComp
		},
	}
	output, timeout := outputFlag(cmd), timeoutFlag(cmd, "10m")
	lease := cmd.Flags().String("lease", "", "the new lease, such as 72h, 3d or Never (default: the one that it has)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		refs, err := parseNames(args, api.KindRequest)
		if err != nil {
			return usageError(cmd, err)
		}
		r, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		ctx, cancel := timeout.limit(cmd.Context(), defaultTimeout)
		defer cancel()
		var renewed []*api.CapacityRequest
		var failures []error // one that has ended does not cost the others their leases
		for _, ref := range refs {
			if request, err := a.renew(ctx, r, ref, api.Duration(*lease)); err != nil {
				failures = append(failures, err)
			} else {
				renewed = append(renewed, request)
			}
		}
		return errors.Join(append(failures, a.print(*output, listOf(renewed), func(p *page) { drawRenewals(p, renewed) }))...)
	}
	return cmd
}

func drawRenewals(p *page, requests []*api.CapacityRequest) {
	for _, r := range requests {
		switch {
		case !r.Status.LeaseEnd.IsZero():
			p.linef("%s renewed until %s", r.Ref(), timestamp(r.Status.LeaseEnd))
		case r.Spec.Lease == api.Never:
			p.linef("%s renewed, with no end", r.Ref())
		default:
			p.linef("%s renewed for %s from its first launch", r.Ref(), r.Spec.Lease)
		}
	}
}

func (a *app) renew(ctx context.Context, r *remote, ref api.Ref, lease api.Duration) (*api.CapacityRequest, error) {
	request, err := r.Request(ctx, ref.Name)
	if errors.Is(err, client.ErrNotFound) {
		return nil, fmt.Errorf("%w%s", err, didYouMean(ref.Name, r.names(ctx, ref.Kind)))
	} else if err != nil {
		return nil, err
	}
	request.Spec.Lease = cmp.Or(lease, request.Spec.Lease)
	if request.Spec.Lease == "" {
		return nil, fmt.Errorf("%s has no lease, so it does not run out: --lease gives it one", ref)
	}
	before, err := r.store.Requests(ctx, ref.Name)
	if err != nil {
		return nil, err
	}
	receipts, err := r.Send(ctx, request)
	if err != nil {
		return nil, err
	}
	a.printNotes(receipts[0])
	if err := r.awaitRenewal(ctx, receipts[0], before[ref.Name].LastSent.Time); err != nil {
		return nil, fmt.Errorf("%s was not renewed: %w", ref, cmp.Or(context.Cause(ctx), err))
	}
	return r.Request(ctx, ref.Name)
}

// awaitRenewal returns once a request has been stored again. Unlike Wait, it does not wait for its machines.
func (r *remote) awaitRenewal(ctx context.Context, receipt client.Receipt, lastSent time.Time) error {
	if receipt.Warning != "" {
		return errors.New(receipt.Warning)
	}
	return feed.Poll(ctx, func() (bool, error) {
		rejections, err := r.store.Rejections(ctx, receipt.MessageID)
		if rejection := rejections[receipt.MessageID]; rejection != nil {
			return false, errors.New(rejection.Reason)
		} else if err != nil {
			return false, err
		}
		found, err := r.store.Requests(ctx, receipt.Ref.Name)
		switch stored := found[receipt.Ref.Name]; {
		case stored == nil:
			return false, cmp.Or(err, client.ErrNotFound)
		case stored.Termination != nil || !stored.Finished.IsZero():
			return false, errors.New("it ended first: " + view.Request(stored, nil).Status.Message)
		default:
			return stored.LastSent.Time.After(lastSent), nil
		}
	})
}
