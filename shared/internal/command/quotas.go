package command

import (
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func quotaObject(q *api.Quota) object {
	cs, used, limits := q.Status.Conditions, resources.Of(q.Status.Resources), resources.Limits(q.Spec.Limits)
	outOf := func(name resources.Name, show func(resources.Vector) string) string {
		if limits[name] == resources.Unlimited {
			return show(used)
		}
		return show(used) + "/" + show(limits)
	}
	nodes := func(v resources.Vector) string { return strconv.FormatInt(v[resources.Nodes], 10) }
	hourly := func(v resources.Vector) string { return dollars(api.Price(v[resources.HourlyPrice])) }
	return object{q, q.Metadata, []string{
		q.Metadata.Name, string(cs.Get(api.Ready).Status), trouble(q.Metadata, cs).Reason, strconv.Itoa(len(q.Status.Pools)),
		outOf(resources.Nodes, nodes), outOf(resources.CPU, cores), outOf(resources.Memory, gibibytes), outOf(resources.HourlyPrice, hourly),
		monthlySpend(q), age(q.Metadata.CreationTimestamp),
	}}
}

func monthlySpend(q *api.Quota) string {
	if q.Spec.MonthlySpend == nil {
		return ""
	}
	return money(q.Status.Spent.Dollars()) + "/" + money(q.Spec.MonthlySpend.Dollars())
}

func describeQuota(p *page, q *api.Quota) {
	summarizeReadiness(p, q.Kind, q.Metadata, q.Status.Conditions,
		[]string{"Pools:", strings.Join(q.Status.Pools, ", ")}, []string{"Spent this month:", monthlySpend(q)})
	p.section("Resources", "RESOURCE USED LIMIT", sideBySide(q.Status.Resources, q.Spec.Limits))
}

func (h *health) checkQuotas(c *state.Snapshot) {
	for _, q := range c.AllQuotas() {
		if q.IsSpent() {
			h.problemf("quota %q: %s", q.Name, q.DescribeSpent())
		}
		if ready := c.QuotaReadiness(q); ready.Status == api.False {
			h.problemf("quota %q: %s", q.Name, ready.Message)
		}
	}
}
