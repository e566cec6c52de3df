package command

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// sending holds what apply and delete share.
type sending struct {
	wait    bool
	timeout *span
	output  *format
	// missing holds the targets of Deletes that were not there.
	missing map[api.Ref]bool
}

func sendingFlags(cmd *cobra.Command, until string) *sending {
	s := &sending{output: outputFlag(cmd), timeout: timeoutFlag(cmd, "10m, or until the requests' deadlines")}
	cmd.Flags().BoolVar(&s.wait, "wait", false, "show progress until "+until)
	return s
}

// longestWait leaves each request time to fail by its own deadline, which says more than a timeout can.
func longestWait(receipts []client.Receipt) time.Duration {
	const margin = 2 * time.Minute // for its queue, and for the sweep if a worker dies
	longest := defaultTimeout
	for _, r := range receipts {
		if m, ok := r.Manifest.(*api.CapacityRequest); ok {
			longest = max(longest, cmp.Or(m.Spec.Deadline.Value(), state.DefaultDeadline)+margin)
		}
	}
	return longest
}

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply -f FILE", Short: "Send manifests, to create or update what they describe", Args: noArgs,
		Long: "Validate manifests and send each to its queue, classes and pools first. If one is invalid, none is sent.",
		Example: `  fleetwright apply -f class.yaml -f pool.yaml --wait
  fleetwright apply -R -f manifests/ --prune -l team=ci
  fleetwright apply -f request.yaml -o json | jq -r '.items[0].name'`,
	}
	files, prune, flags := filesFlag(cmd), pruneFlags(cmd), sendingFlags(cmd, "classes and pools are Ready and requests Fulfilled")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r, in, err := a.desired(cmd.Context(), *files, *prune)
		if err != nil {
			return err
		}
		return a.send(cmd.Context(), r, in.manifests, flags)
	}
	return cmd
}

// sent is a receipt as -o prints it.
type sent struct {
	api.Ref
	MessageID string `json:"messageID"`
}

func (a *app) send(ctx context.Context, r *remote, manifests []api.Manifest, flags *sending) error {
	receipts, err := r.Send(ctx, manifests...)
	if len(receipts) > 0 {
		err = errors.Join(err, a.printReceipts(receipts, flags))
	}
	if err != nil || !flags.wait {
		return err
	}
	ctx, cancel := flags.timeout.limit(ctx, longestWait(receipts))
	defer cancel()
	return r.Wait(ctx, receipts, func(p client.Progress) {
		if p.Done && flags.missing[p.Ref] {
			p.Reason = "NotFound"
		}
		a.notef("%s", oneLine(p.String()))
	})
}

func (a *app) printNotes(r client.Receipt) {
	for _, note := range r.Notes {
		a.notef("warning: %s: %s", r.Ref, note)
	}
}

func (a *app) printReceipts(receipts []client.Receipt, flags *sending) error {
	for _, r := range receipts {
		if r.Warning != "" && !flags.wait { // the wait fails with the same words
			a.notef("warning: %s launches nothing: %s", r.Ref, r.Warning)
		}
		a.printNotes(r)
	}
	return a.print(*flags.output, listOf(each(receipts, func(r client.Receipt) sent { return sent{r.Ref, r.MessageID} })), func(p *page) {
		for _, r := range receipts {
			switch m := r.Manifest.(type) {
			case *api.Delete:
				p.linef("%s deletion sent", r.Ref)
			case *api.Signal:
				p.linef("%s signal %s sent", r.Ref, m.Spec.State)
			default:
				p.linef("%s sent", r.Ref)
			}
		}
	})
}
