package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/command/takeover"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// handover holds what takeover and handback share.
type handover struct {
	yes     bool
	timeout *span
}

func (a *app) handoverCommand(cmd *cobra.Command, run func(context.Context, *takeover.Client, *handover) error) *cobra.Command {
	h := &handover{timeout: timeoutFlag(cmd, "10m")}
	cmd.Flags().BoolVarP(&h.yes, "yes", "y", false, "do not ask before acting")
	cmd.Args, cmd.RunE = noArgs, a.connected(func(ctx context.Context, r *remote) error {
		config, err := r.store.Snapshot(ctx)
		if err != nil {
			return err
		}
		if !config.Catalog().Pods {
			return errors.New("the deployment does not serve pods\n  deploy it with pods=true and cluster=NAME: see docs/getting-started/deploying.md")
		}
		cluster, err := kube.Connect(ctx, r.aws, config.Catalog().Cluster, nil)
		if err == nil {
			err = run(ctx, &takeover.Client{Deployment: r.deployment, Store: r.store, Queues: r.queues, Cluster: cluster}, h)
		}
		if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
			return fmt.Errorf("%w\n  run it with AWS credentials that are an administrator's in cluster %s", err, config.Catalog().Cluster)
		}
		return err
	})
	return cmd
}

func (a *app) takeoverCommand() *cobra.Command {
	return a.handoverCommand(&cobra.Command{
		Use: "takeover", Short: "Serve the cluster's NodePools in Karpenter's place, with no Node replaced",
		Long: "Check the cluster's NodePools, take Karpenter's leader Lease, and adopt its machines as they run.\n" +
			"Karpenter stands by, and leads again after `fleetwright handback` or 15 minutes of silence.\n" +
			"It works with no Karpenter too, and may be run again at any point.",
	}, a.takeOver)
}

func (a *app) takeOver(ctx context.Context, c *takeover.Client, h *handover) error {
	s, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	if len(s.Refusals) > 0 {
		return fmt.Errorf("nothing was changed, because:\n%s", indented(s.Refusals))
	}
	if err := a.confirm(takeoverPlan(s), h); err != nil {
		return err
	}
	ctx, cancel := h.timeout.limit(ctx, defaultTimeout)
	defer cancel()
	t, err := c.TakeOver(ctx, s, func(line string) { a.notef("%s", oneLine(line)) })
	if errors.Is(err, takeover.ErrHandedBack) {
		return fmt.Errorf("%w, because:\n%s", err, indented([]string{t.Cause}))
	} else if err != nil {
		return err
	}
	if len(t.Unclaimed) > 0 {
		a.notef("warning: machines have Karpenter's tags and no NodeClaim, and are left running: check and terminate %s", strings.Join(t.Unclaimed, ", "))
	}
	var p page
	p.linef("Fleetwright serves the cluster's NodePools. To undo that, run `fleetwright handback`.")
	return a.show(&p)
}

func takeoverPlan(s *takeover.Survey) *page {
	var p page
	lease := s.Namespace + "/" + karpenter.LeaseName
	p.linef("This will:")
	p.linef("  give the workers the ClusterRole %s, and annotate the namespace kube-system", kube.TakeoverRoleName)
	if holder := karpenter.HolderOf(s.Lease); karpenter.IsLed(s.Lease, time.Now()) && !karpenter.IsDeployment(holder) {
		p.linef("  take the Lease %s from %s, which then restarts and stands by", lease, holder)
	} else {
		p.linef("  hold the Lease %s, so that no Karpenter can lead", lease)
	}
	p.linef("  serve the cluster's NodePools (%d), EC2NodeClasses (%d) and NodeOverlays (%d)", s.Count(api.KindNodePool), s.Count(api.KindNodeClass), s.Count(api.KindNodeOverlay))
	if s.Buffers > 0 {
		p.linef("  keep room for %s", plural.Count(s.Buffers, "CapacityBuffer"))
	}
	p.linef("  keep the machines of %s as they run, and from then on consolidate, replace and terminate them", plural.Count(len(s.Claims), "NodeClaim"))
	for _, o := range s.Objects {
		if mirror.IsApplied(s.Config, o.Ref()) {
			p.linef("  put the cluster's %s in the place of the applied one, and keep its machines", o.Ref())
		}
	}
	return &p
}

func (a *app) handbackCommand() *cobra.Command {
	return a.handoverCommand(&cobra.Command{
		Use: "handback", Short: "Give the cluster's NodePools and their machines back to Karpenter",
		Long: "Finish or undo the moves that are under way, let go of the machines as they run, and release Karpenter's Lease.\n" +
			"It may be run again at any point.",
	}, a.handBack)
}

func (a *app) handBack(ctx context.Context, c *takeover.Client, h *handover) error {
	config, err := c.Store.Snapshot(ctx)
	if err != nil {
		return err
	}
	t := config.Takeover()
	if t.Phase != state.NotTakenOver {
		karpenters, err := c.Cluster.Karpenters(ctx)
		if err != nil {
			return err
		}
		var p page
		p.linef("This will:\n  let go of %s, as they run\n  release the Lease %s/%s", plural.Count(takeover.Machines(config), "machine"), t.Namespace, karpenter.LeaseName)
		if len(karpenters) == 0 {
			p.linef("No Karpenter runs. Until one does, nothing launches machines for these NodePools, or ends them.")
		}
		if err := a.confirm(&p, h); err != nil {
			return err
		}
	}
	ctx, cancel := h.timeout.limit(ctx, defaultTimeout)
	defer cancel()
	if err := c.HandBack(ctx, t, func(line string) { a.notef("%s", oneLine(line)) }); err != nil {
		return err
	}
	var p page
	p.linef("Fleetwright does not serve the cluster's NodePools.")
	return a.show(&p)
}

// confirm shows what is about to be done, and asks.
func (a *app) confirm(plan *page, h *handover) error {
	if err := a.show(plan); err != nil || h.yes {
		return err
	}
	a.notef("Go on? [y/N]")
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed: answer y, or give --yes")
	}
	return nil
}

// indented shows the first lines of some reasons.
func indented(reasons []string) string {
	const most = 40
	lines := strings.Split(strings.Join(reasons, "\n"), "\n")
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more lines", len(lines)-most))
	}
	return "  " + strings.Join(lines, "\n  ")
}

func (a *app) crdsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "crds", Short: "Print the CRDs for a cluster that does not have Karpenter's", Args: noArgs,
		Long: "Print definitions of NodePool, EC2NodeClass, NodeOverlay, NodeClaim and CapacityBuffer. Karpenter's own work as they are, so do not apply these over them.\n" +
			"It needs no deployment and no credentials.",
		Example: "  fleetwright crds | kubectl create -f -",
		RunE: func(*cobra.Command, []string) error {
			for _, crd := range karpenter.CRDs() {
				if err := a.stream(asYAML, crd, ""); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// checkTakeover reports what the mirror cannot do.
func (h *health) checkTakeover(c *state.Snapshot, now time.Time) {
	t := c.Takeover()
	switch h.Takeover = t.Phase; {
	case t.Phase == state.NotTakenOver && t.Cause != "" && !t.AdoptAt.IsZero() && now.Sub(t.Since) < 24*time.Hour:
		h.problemf("Karpenter's NodePools are not served, because %s: to serve them, run `fleetwright takeover`", t.Cause)
	case t.Phase == state.Serving && !now.Before(t.HeldUntil):
		h.problemf("Karpenter's Lease has not been renewed, so the cluster's pools launch nothing: %s", takeover.Describe(c))
	case t.Phase != state.NotTakenOver && (t.Problem != "" || t.Phase != state.Serving && now.Sub(t.Since) > defaultTimeout):
		h.problemf("takeover: %s", takeover.Describe(c))
	}
}

func (h *health) takeoverRows() [][]string {
	if h.Takeover == state.NotTakenOver {
		return nil
	}
	return [][]string{{"Takeover:", string(h.Takeover)}}
}
