package podbench

import (
	"fmt"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// account is a model of AWS's bill that shares no code with the product. All its amounts are dollars.
type account struct {
	// perNode is a third party's fee for an hour of any machine.
	perNode  float64
	reserved []reservedInstances
	plans    []savingsPlan
}

// reservedInstances are of one type in one zone.
type reservedInstances struct {
	instanceType, zone string
	count              int
	// list is the on-demand price of one.
	list float64
}

const reservedDiscount = 0.4

// savingsPlan is for one family, or else a Compute Savings Plan.
type savingsPlan struct {
	family           string
	hourly, discount float64
}

// diskHour is the price of the default 20 GiB of gp3.
const diskHour = 20 * 0.08 / 730

// usage is how long a machine ran within one hour.
type usage struct {
	ec2sim.Instance
	hours float64
}

func (u usage) list() float64 { return float64(u.HourlyPrice) / 1e6 }

// charge returns what an hour costs beyond the commitments, and how much of the Savings Plans it leaves unused.
// AWS applies Reserved Instances first, then the plans for a family, then Compute Savings Plans. None applies to spot.
func (a account) charge(all []usage) (dollars, unused float64) {
	var uncovered []usage
	for _, u := range all {
		dollars += (a.perNode + diskHour) * u.hours
		if u.CapacityType == ec2sim.OnDemand {
			uncovered = append(uncovered, u)
		} else {
			dollars += u.list() * u.hours
		}
	}
	for _, r := range a.reserved {
		spend(float64(r.count), uncovered, func(u usage) (float64, bool) { return 1, u.Type == r.instanceType && u.Zone == r.zone })
	}
	for _, forFamily := range []bool{true, false} {
		for _, p := range a.plans {
			if forFamily == (p.family != "") {
				unused += spend(p.hourly, uncovered, func(u usage) (float64, bool) {
					return u.list() * (1 - p.discount), !forFamily || strings.HasPrefix(u.Type, p.family+".")
				})
			}
		}
	}
	for _, u := range uncovered {
		dollars += u.list() * u.hours
	}
	return dollars, unused
}

// spend takes the hours that an allowance pays for out of some usage, and returns what is left of it.
func spend(allowance float64, uncovered []usage, rate func(usage) (hourly float64, applies bool)) float64 {
	for i, u := range uncovered {
		if hourly, applies := rate(u); applies {
			paid := min(u.hours, allowance/hourly)
			uncovered[i].hours -= paid
			allowance -= paid * hourly
		}
	}
	return allowance
}

// pricing returns the Pricing that the account's owner would write.
func (a account) pricing() string {
	var commitments []string
	add := func(hourly, discount float64, requirements string) {
		commitments = append(commitments, fmt.Sprintf("{name: c%d, hourlyCommitment: %.6f, discount: %.0f%%, requirements: [%s]}", len(commitments), hourly, 100*discount, requirements))
	}
	is := func(key, value string) string {
		return fmt.Sprintf("{key: %s, operator: In, values: [%s]}", key, value)
	}
	for _, p := range a.plans {
		if p.family == "" {
			add(p.hourly, p.discount, "")
		} else {
			add(p.hourly, p.discount, is("karpenter.k8s.aws/instance-family", p.family))
		}
	}
	for _, r := range a.reserved {
		add(float64(r.count)*r.list*(1-reservedDiscount), reservedDiscount, is("node.kubernetes.io/instance-type", r.instanceType)+", "+is("topology.kubernetes.io/zone", r.zone))
	}
	return fmt.Sprintf("{apiVersion: fleetwright/v1, kind: Pricing, metadata: {name: default}, spec: {perNode: %v, commitments: [%s]}}", a.perNode, strings.Join(commitments, ", "))
}
