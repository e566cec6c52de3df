package command

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/aws/smithy-go"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// isUndeployed reports whether the deployment has no table. To a caller who may not read it and has named none, it has none.
func (a *app) isUndeployed(ctx context.Context, r *remote) bool {
	refusal, ok := errors.AsType[smithy.APIError](r.store.Fill(ctx, &state.CatalogPointer{}))
	named := a.name != "" || os.Getenv(deployment.NameVariable) != ""
	return ok && (refusal.ErrorCode() == "ResourceNotFoundException" || !named && strings.HasPrefix(refusal.ErrorCode(), "AccessDenied"))
}

// previewUndeployed is preview with prices from AWS itself, as for an audit.
func (a *app) previewUndeployed(ctx context.Context, r *remote, in *input, output format) (*dryrun.Result, error) {
	a.notef("note: found no deployment %q in %s, so this is the plan for a new one. Classes are taken to be ready, in every zone", r.deployment.Name, r.deployment.Region)
	prices, err := a.readDirectPrices(ctx, r, false)
	if err != nil {
		return nil, err
	}
	for _, gap := range prices.gaps {
		a.notef("warning: %s: %s", gap.Action, gap.Message)
	}
	var assumed []api.Manifest
	if len(in.workloads.Workloads()) > 0 || slices.ContainsFunc(in.manifests, func(m api.Manifest) bool { return m.Ref().Kind == api.KindRequest }) {
		assumed = dryrun.GettingStarted(in.manifests)
	}
	if len(assumed) > 0 {
		a.notef("note: the files hold no NodePool, so Karpenter's getting-started pool is assumed: c, m and r types, amd64, on-demand")
	}
	docs := each(slices.Concat(assumed, in.manifests), func(m api.Manifest) manifest.Document { return manifest.Document{Manifest: m} })
	result, err := dryrun.RunUndeployed(ctx, r.deployment, prices.catalog, docs, in.workloads)
	if err != nil {
		return nil, err
	}
	if prices.note != "" {
		defer a.notef("note: %s", prices.note)
	}
	return result, a.print(output, result, func(p *page) { drawPlan(p, result) })
}
