package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/account"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/command/purchases"
)

func (a *app) commitmentsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "commitments", Short: "Print the account's Savings Plans and Reserved Instances as a Pricing", Args: noArgs,
		Long: "Print the Savings Plans and Reserved Instances of this account that apply in this region, as a Pricing.\n" +
			"Each is printed whole: lower its hourlyCommitment to what other workloads leave, and then apply it.\n" +
			"The other fields are those of the deployment's Pricing, if it has one. It changes nothing, and needs no deployment.",
		Example: "  fleetwright commitments > pricing.yaml",
	}
	output := outputFlag(cmd)
	*output = asYAML
	cmd.Flag("output").DefValue = string(asYAML)
	cmd.RunE = a.connected(func(ctx context.Context, r *remote) error {
		bought, err := a.activePurchases(ctx, r)
		if err != nil {
			return err
		}
		pricing := api.Pricing{TypeMeta: api.TypeOf(api.KindPricing), Metadata: api.ObjectMeta{Name: api.PricingName}}
		if stored, err := r.Pricing(ctx); err == nil {
			pricing.Spec, pricing.Metadata.Labels, pricing.Metadata.Annotations = stored.Spec, stored.Metadata.Labels, stored.Metadata.Annotations
		} else if !errors.Is(err, client.ErrNotFound) {
			a.notef("note: the deployment's Pricing could not be read, so only commitments are printed")
		}
		pricing.Spec.Commitments = each(bought, func(p *purchases.Purchase) api.Commitment { return p.Commitment })
		return a.print(*output, pricing, func(p *page) {
			p.table("", headed("NAME HOURLY DISCOUNT COVERS", each(pricing.Spec.Commitments, func(c api.Commitment) []string {
				return []string{c.Name, dollars(c.HourlyCommitment), string(c.Discount), describeSelection(c.Requirements)}
			})))
		})
	})
	return cmd
}

// activePurchases notes on stderr what each is, and when it ends.
func (a *app) activePurchases(ctx context.Context, r *remote) ([]*purchases.Purchase, error) {
	reader := purchases.Reader{Account: account.New(r.aws), Cloud: cloudprovider.New(r.aws, r.deployment)}
	bought, unsupported, err := reader.List(ctx)
	if err == nil {
		bought = slices.DeleteFunc(bought, func(p *purchases.Purchase) bool { return p.Ended })
		err = reader.Appraise(ctx, bought)
	}
	if err != nil {
		// It is not wrapped, or the advice would be about the rights to a deployment.
		return nil, fmt.Errorf("%s\n  this needs savingsplans:DescribeSavingsPlans, savingsplans:DescribeSavingsPlanRates, ec2:DescribeReservedInstances and pricing:GetProducts", err.Error())
	}
	for _, p := range bought {
		a.notef("%s: %s, until %s", p.Name, p.Description, p.End.UTC().Format(time.DateOnly))
	}
	for _, what := range unsupported {
		a.notef("warning: left out %s, as a commitment can select only Linux or Windows", what)
	}
	if len(bought) == 0 {
		a.notef("this account has no Savings Plan or Reserved Instance for %s; one that another account of the organization owns is listed only there", r.deployment.Region)
	}
	return bought, nil
}
