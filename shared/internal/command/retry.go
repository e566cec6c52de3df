package command

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
)

// letterView leaves out a dead letter's body, which may hold user data.
type letterView struct {
	MessageID string    `json:"messageID"`
	Sent      time.Time `json:"sent"`
	Queue     string    `json:"queue"`
	Action    string    `json:"action"`
	Reason    string    `json:"reason"`
}

func (a *app) retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retry", Short: "Send dead letters again", Args: noArgs,
		Long: "Send each dead letter back to its queue, once, with its first id and time, so that it cannot undo a later edit.\n" +
			"What was refused for its sender or its queue is never sent again.",
		Example: "  fleetwright retry --dry-run\n  fleetwright retry",
	}
	output := outputFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "list the dead letters and send nothing")
	cmd.RunE = a.connected(func(ctx context.Context, r *remote) error {
		mode := queue.Resend
		if *dryRun {
			mode = queue.ListOnly
		}
		letters, err := r.queues.ScanDeadLetters(ctx, mode)
		if err != nil && len(letters) == 0 {
			return err
		}
		slices.SortStableFunc(letters, func(x, y queue.DeadLetter) int { return x.Sent.Compare(y.Sent) })
		views := each(letters, func(l queue.DeadLetter) letterView {
			return letterView{l.ID, l.Sent, string(l.Queue), action(l, *dryRun), l.Reason}
		})
		return errors.Join(err, a.print(*output, listOf(views), func(p *page) {
			if len(views) == 0 {
				a.notef("no dead letters")
				return
			}
			p.table("", headed("MESSAGE AGE QUEUE ACTION REASON", each(views, func(l letterView) []string {
				return []string{l.MessageID, age(l.Sent), l.Queue, l.Action, strings.ReplaceAll(l.Reason, "\n", "; ")}
			})))
		}))
	})
	return cmd
}

func action(l queue.DeadLetter, dryRun bool) string {
	switch {
	case l.Forbidden:
		return "kept-forbidden"
	case !l.Resendable():
		return "kept-unknown-queue"
	case dryRun:
		return "would-resend"
	}
	return "resent"
}
