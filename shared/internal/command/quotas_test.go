package command_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

func quota(spec string) string {
	return "{apiVersion: fleetwright/v1, kind: Quota, metadata: {name: research}, spec: {" + spec + "}}\n---\n"
}

func TestQuotas(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	pools := class + pool("a", "limits: {nodes: 9}") + pool("b", "limits: {nodes: 9}")
	small := quota("limits: {nodes: 1}, monthlySpend: 500")
	first, second := request("name: first", "nodePool: a"), request("name: second", "nodePool: b")

	has(t, ok(t, "plan -f -", pools+small+first+second), "+ Quota/research", "it covers a, b", `second would wait: LimitReached`, `quota "research"`)
	ok(t, "apply -f - --wait", pools+small)
	ok(t, "apply -f - --wait", first)
	ok(t, "apply -f -", second)
	eventually(t, "the request wait", func() bool { return strings.Contains(ok(t, "get requests"), "LimitReached") })
	has(t, ok(t, "get quotas"), "research", "1/1", "/$500.00")
	has(t, ok(t, "describe quota research"), "a, b", "WithinBudget", "Quota Ready")
	ok(t, "wait quota research")
	has(t, ok(t, "plan -f - --detailed-exitcode", small), "Plan: no changes.")
	has(t, ok(t, "plan -f -", quota("limits: {nodes: 2}, monthlySpend: 500")), "~ Quota/research", "spec.limits.nodes", "second")

	ok(t, "apply -f - --wait", quota("limits: {nodes: 2}, monthlySpend: 0"))
	has(t, ok(t, "status"), `quota "research": its monthlySpend of $0 is spent`)
	has(t, ok(t, "events quota research"), "Quota Spent")
	if got := decode[api.Quota](t, "get quota research").Status; got.Resources["nodes"] != "1" || len(s.Cloud.EC2.Instances()) != 1 {
		t.Errorf("the quota is spent, and its status is %+v with %d machines", got, len(s.Cloud.EC2.Instances()))
	}

	has(t, ok(t, "plan -f - --prune --all", pools), "- Quota/research")
	ok(t, "apply -f - --prune --all --wait", pools)
	ok(t, "wait request second")
	has(t, fails(t, "get quota research"), "research")
}

func TestStandby(t *testing.T) {
	start(t, sandbox.Options{})
	always := class + pool("default", "standby: {count: 2, resources: {cpu: 2}}")
	weekdays := class + pool("default", `standby: {count: 2, resources: {cpu: 2}, schedule: "0 7 * * 1-5", duration: 12h}`)
	type plan struct {
		HourlyPrice api.Price
		Standby     []dryrun.IdleCost
		Adopted     []dryrun.Machine
	}
	whole, part := decode[plan](t, "plan -f -", always), decode[plan](t, "plan -f -", weekdays)
	hourly := whole.HourlyPrice
	if got := whole.Standby[0]; hourly == 0 || got.HourlyPrice != hourly || got.MonthlyPrice != 730*hourly {
		t.Errorf("the idle cost is %+v, for machines at %s an hour", got, hourly)
	}
	if got, want := part.Standby[0].MonthlyPrice, 730*hourly*60/168; got < want-1 || got > want+1 {
		t.Errorf("60 hours a week cost %s a month, want %s", got, want)
	}
	has(t, ok(t, "plan -f -", always), "Standby machines cost, while idle")

	ok(t, "apply -f - --wait", always)
	eventually(t, "two standbys", func() bool { return decode[api.NodePool](t, "get nodepool default").Status.Standby.Ready == 2 })
	job := request("name: job", "resources: {cpu: 2}")
	if got := decode[plan](t, "plan -f -", job); len(got.Adopted) != 1 {
		t.Errorf("the request would adopt %+v", got.Adopted)
	}
	has(t, ok(t, "plan -f -", job), "would be adopted")
	ok(t, "apply -f - --wait", job+request("name: large", "resources: {cpu: 16}"))
	eventually(t, "the refill", func() bool { return len(items[api.NodeClaim](t, "get nodeclaims -l fleetwright/standby")) == 2 })
	has(t, ok(t, "status"), "HIT-RATE", "50%")
	has(t, ok(t, "describe nodepool default"), "HIT-RATE", "50%")
	has(t, ok(t, "events --request job"), "NodeClaim Adopted", "by job")
	has(t, ok(t, "get nodeclaims"), "Ready,Standby")
}
