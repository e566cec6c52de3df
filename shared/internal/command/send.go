package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
)

// sending holds the flags that apply and delete share.
type sending struct {
	wait    bool
	timeout time.Duration
	output  *format
}

func sendingFlags(cmd *cobra.Command, until string) *sending {
	s := &sending{output: outputFlag(cmd)}
	cmd.Flags().BoolVar(&s.wait, "wait", false, "show progress until "+until)
	cmd.Flags().DurationVar(&s.timeout, "timeout", 10*time.Minute, "how long --wait waits; 0 is for ever")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if s.timeout < 0 {
			return usageError(cmd, errors.New("--timeout cannot be negative"))
		}
		return nil
	}
	return s
}

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply -f FILE", Short: "Send manifests, to create or update what they describe", Args: noArgs,
		Long:    "Validate manifests and send each to its queue, classes and pools first. If one is invalid, none is sent.",
		Example: "  fleetwright apply -f class.yaml -f pool.yaml --wait\n  fleetwright apply -f request.yaml -o json | jq -r '.items[0].name'",
	}
	files, flags := filesFlag(cmd), sendingFlags(cmd, "classes and pools are Ready and requests Fulfilled")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		manifests, err := a.readManifests(cmd.Context(), *files)
		if err != nil {
			return err
		}
		return a.send(cmd.Context(), manifests, flags)
	}
	return cmd
}

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete (KIND NAME... | -f FILE)", Short: "Delete classes, pools, requests or machines",
		Long: "Send a Delete for each object. Deleting what is not there succeeds.\n" +
			"A request's name stays taken for 14 days, even if it never existed.",
		Example:           "  fleetwright delete request build-4812 --wait\n  fleetwright delete nodeclaim/i-0123456789abcdef0\n  fleetwright delete -f manifests/",
		ValidArgsFunction: a.completeRefs(objectKinds),
	}
	files, flags := filesFlag(cmd), sendingFlags(cmd, "the objects are gone")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var targets []api.Ref
		var err error
		if len(*files) == 0 {
			targets, err = parseNamed(args)
		} else if err = noArgs(cmd, args); err == nil {
			targets, err = a.targetsIn(cmd.Context(), *files)
		}
		if err != nil {
			return err
		}
		return a.send(cmd.Context(), each(targets, func(target api.Ref) api.Manifest { return &api.Delete{Target: target} }), flags)
	}
	return cmd
}

func (a *app) targetsIn(ctx context.Context, files []string) (targets []api.Ref, err error) {
	manifests, err := a.readManifests(ctx, files)
	if err != nil {
		return nil, err
	}
	for _, m := range manifests {
		target := m.Ref()
		if d, ok := m.(*api.Delete); ok {
			target = d.Target
		}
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

// sent is a receipt as -o prints it.
type sent struct {
	api.Ref
	MessageID string `json:"messageID"`
}

func (a *app) send(ctx context.Context, manifests []api.Manifest, flags *sending) error {
	r, err := a.connect(ctx)
	if err != nil {
		return err
	}
	receipts, err := r.Send(ctx, manifests...)
	if len(receipts) > 0 {
		err = errors.Join(err, a.printReceipts(receipts, flags))
	}
	if err != nil || !flags.wait {
		return err
	}
	if flags.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, flags.timeout, fmt.Errorf("timed out after %s (--timeout); what was sent stays in effect", flags.timeout))
		defer cancel()
	}
	return r.Wait(ctx, receipts, func(p client.Progress) { a.notef("%s", oneLine(p.String())) })
}

func (a *app) printReceipts(receipts []client.Receipt, flags *sending) error {
	for _, r := range receipts {
		if r.Warning != "" && !flags.wait { // the wait fails with the same words
			a.notef("warning: %s launches nothing: %s", r.Ref, r.Warning)
		}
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
