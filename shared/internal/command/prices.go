package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func pricingObject(p *api.Pricing) object {
	cs := p.Status.Conditions
	return object{p, p.Metadata, []string{
		p.Metadata.Name, string(cs.Get(api.Ready).Status), trouble(p.Metadata, cs).Reason, dollars(p.Spec.PerNode),
		strconv.Itoa(len(p.Spec.Commitments)), age(p.Metadata.CreationTimestamp),
	}}
}

func overlayObject(o *api.NodeOverlay) object {
	cs, weight := o.Status.Conditions, ""
	if o.Spec.Weight != nil {
		weight = strconv.Itoa(*o.Spec.Weight)
	}
	capacity := each(slices.Sorted(maps.Keys(o.Spec.Capacity)), func(name string) string { return name + "=" + string(o.Spec.Capacity[name]) })
	return object{o, o.Metadata, []string{
		o.Metadata.Name, string(cs.Get(api.Ready).Status), trouble(o.Metadata, cs).Reason, weight,
		cmp.Or(o.Spec.Price, o.Spec.PriceAdjustment), strings.Join(capacity, ","), age(o.Metadata.CreationTimestamp),
	}}
}

// pricingNamed reads the one Pricing, if that is its name.
func (r *remote) pricingNamed(ctx context.Context, name string) (*api.Pricing, error) {
	if name != api.PricingName {
		return nil, fmt.Errorf("%s %q %w: a deployment has one at most, named %s", api.KindPricing, name, client.ErrNotFound, api.PricingName)
	}
	return r.Pricing(ctx)
}

func (r *remote) pricings(ctx context.Context) ([]*api.Pricing, error) {
	switch pricing, err := r.Pricing(ctx); {
	case errors.Is(err, client.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return []*api.Pricing{pricing}, nil
	}
}

func (r *remote) describePricing(ctx context.Context, p *page, pricing *api.Pricing) error {
	summarizeReadiness(p, pricing.Kind, pricing.Metadata, pricing.Status.Conditions)
	used, err := r.commitmentsUsed(ctx)
	drawCommitments(p, used)
	return err
}

// commitmentsUsed returns how much of each commitment the machines that run now, or are launching, use.
func (r *remote) commitmentsUsed(ctx context.Context) ([]commitment.Status, error) {
	tx, err := r.store.Begin(ctx, state.Scope{Prices: true})
	if err != nil || len(tx.Pricing().Spec.Commitments) == 0 {
		return nil, err
	}
	catalog, err := r.store.Catalog(ctx, tx.Catalog())
	if err != nil {
		return nil, err
	}
	return provisioning.New(r.deployment, catalog).Appraiser(tx).Coverage().Statuses(), tx.Err()
}

func drawCommitments(p *page, used []commitment.Status) {
	p.section("Commitments", "NAME HOURLY USED SHARE", each(used, func(s commitment.Status) []string {
		return []string{s.Name, dollars(s.HourlyCommitment), dollars(s.Used), fmt.Sprintf("%.1f%%", 100*s.Used.Dollars()/s.HourlyCommitment.Dollars())}
	}))
}

func (h *health) checkOverlays(c *state.Snapshot) {
	for _, o := range c.AllOverlays() {
		if validation := c.OverlayValidation(o); validation.Status == api.False {
			h.problemf("overlay %q: %s", o.Name, validation.Message)
		}
	}
}

func describeSelection(requirements []api.Requirement) string {
	return cmp.Or(strings.Join(each(requirements, requirement.Describe), "; "), "all")
}

// extraRows returns a row for each part of some extras that is not zero.
func extraRows(e price.Extras[float64], show func(dollars float64) string) (rows [][]string) {
	for _, part := range []struct {
		name    string
		dollars float64
	}{
		{"Disks", e.Disks}, {"Public addresses", e.PublicAddress}, {"Licenses", e.License},
		{"CPU credits (estimated)", e.CPUCredits}, {"Fees for each Node", e.PerNode},
	} {
		if part.dollars > 0 {
			rows = append(rows, []string{part.name, show(part.dollars)})
		}
	}
	return rows
}

var amountOfMoney = regexp.MustCompile(`\$[0-9]`)

// show writes output for people.
func (a *app) show(p *page) error {
	a.showedPrices = a.showedPrices || amountOfMoney.Match(p.Bytes())
	_, err := p.WriteTo(a.stdout)
	return err
}

// notePrices adds the catalog's note, if it has one, to output for people that shows an amount of money.
func (a *app) notePrices(ctx context.Context) {
	if !a.showedPrices || a.skipCatalogNote || a.remote == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	var catalog state.CatalogPointer
	if a.remote.store.Fill(ctx, &catalog) == nil && catalog.Note != "" {
		a.notef("note: %s", catalog.Note)
	}
}

// drawLaunchPrices shows the parts of what a plan's launches add to the bill.
func drawLaunchPrices(p *page, r *dryrun.Result) {
	if len(r.Launches) > 0 {
		hourly := func(amount float64) string { return fmt.Sprintf("$%.4f", amount) }
		rows := append([][]string{{"Instances", hourly(r.PriceParts.Instances)}}, extraRows(r.PriceParts.Extras, hourly)...)
		if covered := r.PriceParts.Covered; covered > 0 {
			rows = append(rows, []string{"Covered by commitments", "-" + hourly(covered)})
		}
		p.section("They would add to the bill, each hour", "", append(rows, []string{"In all", dollars(r.EffectiveHourlyPrice)}))
	}
	drawCommitments(p, r.Commitments)
}

// drawExtraCosts shows what machines have cost besides their list prices.
func drawExtraCosts(p *page, total state.Cost) {
	if rows := extraRows(total.Extras, money); len(rows) > 0 {
		p.section("Besides", "", append(rows, []string{"In all, before commitments", money(total.Dollars + total.Extras.Total())}))
	}
}
