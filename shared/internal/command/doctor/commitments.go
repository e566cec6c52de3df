package doctor

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/command/purchases"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

// commitments compares the account's Savings Plans and Reserved Instances with the Pricing. Nothing here stops a launch, so it never fails.
func (d *Doctor) commitments(ctx context.Context) Result {
	bought, _, err := purchases.Reader{Account: d.account, Cloud: d.cloud}.List(ctx)
	if err != nil {
		return outcome(Warn, "not checked: %s", brief(err)).fix("allow these credentials savingsplans:DescribeSavingsPlans and ec2:DescribeReservedInstances")
	}
	var declared []api.Commitment
	if d.stored != nil {
		declared = d.stored.Pricing().Spec.Commitments
	}
	var findings []Result
	active := 0
	for _, p := range bought {
		switch {
		case p.Ended && slices.ContainsFunc(declared, func(c api.Commitment) bool { return c.Name == p.Name }):
			findings = append(findings, outcome(Warn, "commitment %q has ended, so the machines that are kept on-demand for it cost their list price", p.Name).
				fix("remove it from the Pricing"))
		case p.Ended:
		case p.MentionedIn(declared):
			active++
		default:
			findings = append(findings, outcome(Warn, "no Pricing mentions %s (%s), so spot may be bought while it is idle", p.Name, p.Description).
				fix("unless other workloads use it up, run `fleetwright commitments`, and apply the part that this deployment may use"))
		}
	}
	if active == 0 {
		return worst(findings, outcome(OK, "the account has no Savings Plan or Reserved Instance of its own here"))
	}
	return worst(findings, outcome(OK, "the Pricing mentions the account's %s", plural.Count(active, "commitment")))
}
