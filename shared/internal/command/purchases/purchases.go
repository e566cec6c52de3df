// Package purchases reads an account's Savings Plans and Reserved Instances, and states them as a Pricing's commitments.
package purchases

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/account"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Purchase is a Savings Plan, or all the Reserved Instances of one kind.
type Purchase struct {
	// Commitment lacks its amounts until Appraise has run.
	api.Commitment
	// Description says what was bought.
	Description string
	// End is when the first part of it ends. Ended is set for a plan that has.
	End   time.Time
	Ended bool

	plan     account.SavingsPlan
	reserved []cloudprovider.ReservedInstances
}

// Reader reads one account in one region. It changes nothing.
type Reader struct {
	Account *account.Client
	Cloud   *cloudprovider.Client
}

// List returns the purchases by name. unsupported describes the Reserved Instances for platforms that a commitment cannot select.
func (r Reader) List(ctx context.Context) (all []*Purchase, unsupported []string, _ error) {
	plans, err := r.Account.SavingsPlans(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("listing Savings Plans: %w", err)
	}
	reserved, err := r.Cloud.ReservedInstances(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("listing Reserved Instances: %w", err)
	}
	for _, plan := range plans {
		all = append(all, ofPlan(plan))
	}
	byName := map[string]*Purchase{}
	for _, some := range reserved {
		if systems[some.Platform] == "" {
			unsupported = append(unsupported, fmt.Sprintf("%d reserved %s for %s", some.Count, some.InstanceType, some.Platform))
			continue
		}
		p := ofReserved(some)
		if byName[p.Name] == nil {
			byName[p.Name], all = p, append(all, p)
		}
		byName[p.Name].add(some)
	}
	slices.SortFunc(all, func(x, y *Purchase) int { return strings.Compare(x.Name, y.Name) })
	return all, unsupported, nil
}

func is(key, value string) api.Requirement {
	return api.Requirement{Key: key, Operator: api.In, Values: []string{value}}
}

func ofPlan(plan account.SavingsPlan) *Purchase {
	p := &Purchase{plan: plan, End: plan.End, Ended: !plan.Active, Description: "Compute Savings Plan " + plan.ID}
	p.Name = fmt.Sprintf("%s-%.8s", cmp.Or(plan.Family, "compute"), plan.ID)
	if plan.Family != "" {
		p.Description, p.Requirements = "EC2 Instance Savings Plan "+plan.ID, []api.Requirement{is(requirement.Family, plan.Family)}
	}
	return p
}

// systems maps EC2's platforms to the values of kubernetes.io/os.
var systems = map[string]string{"Linux/UNIX": "linux", "Windows": "windows"}

// fixedSize lists the families whose regional Reserved Instances cover only their own size.
var fixedSize = []string{"g4ad", "g4dn", "g5", "g5g", "g6", "g6e", "g6f", "gr6", "gr6f", "hpc7a", "p5", "inf1", "inf2", "u7i-6tb", "u7i-8tb"}

// ofReserved returns an empty purchase for the Reserved Instances that cover the same machines as some.
func ofReserved(some cloudprovider.ReservedInstances) *Purchase {
	family, _, _ := strings.Cut(some.InstanceType, ".")
	system, tenancy := systems[some.Platform], "default"
	covers := is(requirement.InstanceType, some.InstanceType)
	if some.Zone == "" && system == "linux" && !some.Dedicated && !slices.Contains(fixedSize, family) {
		covers = is(requirement.Family, family)
	}
	p, words := &Purchase{End: some.End}, []string{"reserved", covers.Values[0], system}
	if some.Dedicated {
		tenancy, words = "dedicated", append(words, "dedicated")
	}
	p.Requirements = []api.Requirement{covers, is(requirement.OS, system), is(requirement.Tenancy, tenancy)}
	if some.Zone != "" {
		p.Requirements, words = append(p.Requirements, is(requirement.Zone, some.Zone)), append(words, some.Zone)
	}
	p.Name = strings.Join(words, "-")
	return p
}

func (p *Purchase) add(some cloudprovider.ReservedInstances) {
	p.reserved = append(p.reserved, some)
	if some.End.Before(p.End) {
		p.End = some.End
	}
	count := 0
	for _, r := range p.reserved {
		count += r.Count
	}
	p.Description = plural.Count(count, "Reserved Instance")
}

// MentionedIn reports whether one of some commitments stands for the purchase: it has its name, or names the same families and types.
func (p *Purchase) MentionedIn(commitments []api.Commitment) bool {
	wanted := hardwareOf(p.Commitment)
	return slices.ContainsFunc(commitments, func(c api.Commitment) bool {
		named := hardwareOf(c)
		return c.Name == p.Name || len(wanted)+len(named) == 0 || len(wanted) > 0 && slices.Contains(named, wanted[0])
	})
}

// hardwareOf returns the families and types that a commitment is for.
func hardwareOf(c api.Commitment) (names []string) {
	for _, r := range requirement.Join(c.Requirements) {
		if r.Operator == api.In && (r.Key == requirement.Family || r.Key == requirement.InstanceType) {
			names = append(names, r.Values...)
		}
	}
	return names
}
