package command

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/internal/command/auditview"
	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/dump"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

// auditFlags holds those of `audit`.
type auditFlags struct {
	files                     *fileFlags
	kubeconfig, context, html string
	refresh, exhaustive       bool
}

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "audit [-f FILE]", Short: "Show what a cluster costs and what it could, with no deployment", Args: noArgs,
		Long: "Show what an EKS cluster costs today, what it would cost under Fleetwright, and what keeps more from being saved.\n" +
			"It only reads: the cluster through the kubeconfig, and prices from AWS. It needs no deployment.\n\n" +
			"-f takes a Pricing, NodePools to try in place of the cluster's, or a dump in place of the cluster. To make one, run\n\n  " +
			dump.Command + "\n\nand leave out \",karpenter\" if the cluster has no Karpenter.",
		Example: "  fleetwright audit --html audit.html\n  fleetwright audit -f cluster.json -f pricing.yaml -o json",
	}
	f, output := auditFlags{files: filesFlag(cmd)}, outputFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig (default $KUBECONFIG, else ~/.kube/config)")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's context (default its current one)")
	flags.StringVar(&f.html, "html", "", "also write the report to this file, as one page with charts")
	flags.BoolVar(&f.refresh, "refresh", false, "read prices from AWS even if they were read within a day")
	flags.BoolVar(&f.exhaustive, "exhaustive", false, "simulate all of a large cluster, and not a sample")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		view, err := a.audit(cmd.Context(), f)
		if err != nil {
			return err
		}
		if err := a.print(*output, view.Report, func(p *page) {
			for _, line := range view.Lines() {
				p.linef("%s", escape(line, ""))
			}
		}); err != nil || f.html == "" {
			return err
		}
		return a.writeAuditPage(f.html, view)
	}
	return cmd
}

func (a *app) audit(ctx context.Context, f auditFlags) (*auditview.View, error) {
	defer debug.SetGCPercent(debug.SetGCPercent(200)) // at the default, a quarter of the time goes to collecting
	in := &auditInput{app: a, Inventory: audit.NewInventory()}
	if err := unlessInterrupted(ctx, func() error { return in.read(ctx, f) }); err != nil {
		return nil, err
	}
	if region := in.Region(); region != "" && a.region != "" && region != a.region {
		return nil, fmt.Errorf("the Nodes are in %.64q, and --region is %s\n  leave it out", region, a.region)
	}
	a.region = cmp.Or(a.region, in.Region())
	r, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	prices, err := a.readDirectPrices(ctx, r, f.refresh)
	if err != nil {
		return nil, err
	}
	for _, gap := range prices.gaps {
		in.Unknown = append(in.Unknown, audit.Unknown{Resource: gap.Action, Message: gap.Message})
	}
	view := &auditview.View{Source: in.source, Region: r.deployment.Region, Time: time.Now().UTC()}
	if err := unlessInterrupted(ctx, func() error {
		view.Report = audit.Run(audit.Input{
			Inventory: in.Inventory, Catalog: prices.catalog, Region: view.Region, Now: view.Time, Exhaustive: f.exhaustive,
			Progress: func(step string) { a.notef("%s", step) },
		})
		return nil
	}); err != nil {
		return nil, err
	}
	if prices.note != "" {
		view.Notes = append([]string{prices.note}, view.Notes...)
	}
	return view, nil
}

func (a *app) writeAuditPage(file string, view *auditview.View) error {
	var page bytes.Buffer
	if err := view.WriteHTML(&page); err != nil {
		return err
	}
	if err := os.WriteFile(file, page.Bytes(), 0o666); err != nil {
		return fmt.Errorf("writing the page: %w", err)
	}
	a.notef("wrote %s, with %s", file, plural.Count(len(view.CurrentNodes), "Node"))
	return nil
}

// unlessInterrupted leaves behind work that cannot be cancelled, such as a read from a pipe.
func unlessInterrupted(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-done:
		return err
	}
}
