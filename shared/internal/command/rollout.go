package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func (a *app) rolloutCommand() *cobra.Command {
	status := &cobra.Command{
		Use: "status POOL", Short: "Wait until a pool's roll is over",
		Long: "Wait until none of a pool's machines is drifted, booting or draining. It fails if the roll halts.\n" +
			"Apply the edit with --wait first, or this may finish before the roll has begun.",
		Example: "  fleetwright apply -f system.yaml --wait && fleetwright rollout status system",
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return a.names(cmd.Context(), api.KindNodePool, "", typed), cobra.ShellCompDirectiveNoFileComp
		},
	}
	timeout := timeoutFlag(status, "for ever")
	status.RunE = func(cmd *cobra.Command, args []string) error {
		refs, err := parseNames(args, api.KindNodePool)
		if err != nil {
			return usageError(cmd, err)
		}
		r, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		ctx, cancel := timeout.limit(cmd.Context(), 0)
		defer cancel()
		return a.await(ctx, r, refs, func(ref api.Ref) (client.Progress, error) { return r.rollout(ctx, ref) })
	}
	cmd := &cobra.Command{Use: "rollout", Short: "Follow the replacement of a pool's drifted machines", Args: noArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(status)
	return cmd
}

// parseNames reads the arguments of a command that takes one kind, which may be left out.
func parseNames(args []string, kind api.Kind) ([]api.Ref, error) {
	if len(args) == 0 {
		return nil, fmt.Errorf("give a name: `fleetwright get %s` lists them", usualName(kind))
	}
	kinds := []api.Kind{kind}
	if _, err := parseKind(args[0], kinds); !strings.Contains(args[0], "/") && (err != nil || len(args) == 1) {
		args = append([]string{usualName(kind)}, args...)
	}
	return parseRefs(args, kinds)
}

func (r *remote) rollout(ctx context.Context, ref api.Ref) (client.Progress, error) {
	tx, err := r.store.Begin(ctx, state.Scope{Pools: []string{ref.Name}})
	if err != nil {
		return client.Progress{}, err
	}
	pool := tx.Pool(ref.Name)
	if pool == nil {
		return client.Progress{}, fmt.Errorf("%s %w", ref, client.ErrNotFound)
	}
	p, err := rolloutProgress(tx.Snapshot, pool)
	if err != nil {
		err = fmt.Errorf("%s: %w", ref, err)
	}
	return p, cmp.Or(tx.Err(), err)
}

// rolloutProgress goes by drift and not by hashes, which do not cover what a class resolves to, such as its images.
func rolloutProgress(s *state.Snapshot, pool *state.Pool) (client.Progress, error) {
	u, class, version := s.UsageOf(pool.Name), s.ClassReadiness(pool.ClassName()), s.ConfigVersionOf(pool)
	counts := fmt.Sprintf("%d ready, %d drifted, %d booting, %d draining", u.Ready, u.Drifted, u.Active-u.Ready, u.Machines-u.Active)
	steady := u.Machines == u.Ready && len(u.InFlight) == 0 && u.Ready == pool.Replicas()
	switch {
	case pool.Deleting():
		return client.Progress{}, errors.New("it is being deleted")
	case class.Status != api.True:
		return client.Progress{Reason: class.Reason, Message: class.Message}, nil
	case pool.Checked != version:
		return client.Progress{Reason: "AwaitingReconciliation", Message: "its machines are being compared with the last edit"}, nil
	case u.Drifted == 0 && (steady || !pool.Static()):
		return client.Progress{Done: true, Reason: "RolledOut", Message: counts}, nil
	case u.BootFailures.Failing(version):
		return client.Progress{}, fmt.Errorf("%s with %s: %s", disruption.RollHalted, counts, u.BootFailures.Describe())
	case u.Static.Drifted.Any() && pool.Static() && pool.Spec.Disruption.OnDrift != api.Replace:
		return client.Progress{}, fmt.Errorf("%s, and nothing replaces them: set spec.disruption.onDrift to Replace, or delete them", counts)
	}
	if why := u.WhyNotProgressing(pool); why.Code != "" {
		return client.Progress{Reason: why.Code, Message: counts + ": " + why.Message}, nil
	}
	return client.Progress{Reason: "Rolling", Message: counts}, nil
}
