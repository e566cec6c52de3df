package exporter

import (
	"maps"
	"regexp"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

var (
	poolUsage       = gauge("karpenter_nodepools_usage", "What a pool's machines have of a resource.", "nodepool", "resource_type")
	poolLimit       = gauge("karpenter_nodepools_limit", "A pool's limit of a resource.", "nodepool", "resource_type")
	claimsCreated   = counter("karpenter_nodeclaims_created_total", "Machines launched.", "nodepool")
	claimsEnded     = counter("karpenter_nodeclaims_terminated_total", "Machines that EC2 has terminated.", "nodepool")
	claimsDisrupted = counter("karpenter_nodeclaims_disrupted_total", "Machines that have begun to drain.", "nodepool", "reason")
	nodesCreated    = counter("karpenter_nodes_created_total", "Nodes initialized.", "nodepool")
	nodesEnded      = counter("karpenter_nodes_terminated_total", "Initialized Nodes whose machines EC2 has terminated.", "nodepool")
	decisions       = counter("karpenter_voluntary_disruption_decisions_total", "Moves that have begun to drain.", "nodepool", "reason", "decision", "consolidation_type")
	launchErrors    = counter("karpenter_cloudprovider_errors_total", "Launches that EC2 did not fill.", "nodepool", "controller", "method", "provider", "error")
	claimDurations  = prometheus.NewDesc("karpenter_nodeclaims_termination_duration_seconds", "From the start of a machine's drain to its end.", []string{"nodepool"}, nil)

	machines    = gauge("fleetwright_machines", "Machines that are booting, ready or ending.", "nodepool", "state")
	hourlyPrice = gauge("fleetwright_hourly_price_dollars", "What a pool's machines cost an hour, at launch prices.", "nodepool")
	savings     = counter("fleetwright_hourly_savings_dollars_total", "The sum of what each move took off the hourly bill when it was made.", "nodepool")
)

// A counter that first appears at one shows no increase, so these are there from the start, at zero.
var (
	usualReasons = []state.TerminationReason{state.Empty, state.Underutilized, state.Drifted, state.Expired, state.Unhealthy, state.SpotInterrupted}
	usualCauses  = []compute.Cause{
		compute.InsufficientCapacity, compute.Quota, compute.SubnetFull, compute.SpotNotEnabled, compute.Throttled,
		compute.TemplateMissing, compute.ProfileNotVisible, compute.ImageMissing, compute.Unauthorized, compute.Other,
	}
	usualMoves = []state.MoveKind{
		{Reason: state.Empty}, {Reason: state.Drifted}, {Reason: state.Drifted, Replaces: true},
		{Reason: state.Underutilized}, {Reason: state.Underutilized, Replaces: true},
		{Reason: state.Underutilized, Merges: true}, {Reason: state.Underutilized, Replaces: true, Merges: true},
	}
)

func (s *samples) addPool(p *state.Pool, u *state.Usage) {
	for i, limit := range resources.Limits(p.Spec.Limits) {
		n := resources.Name(i)
		if limit != resources.Unlimited {
			s.add(poolLimit, inBaseUnits(n, limit), p.Name, resourceType(n.String()))
		}
		if always := n <= resources.Storage || n == resources.Nodes; always || limit != resources.Unlimited || u.Used[n] > 0 && n != resources.HourlyPrice {
			s.add(poolUsage, inBaseUnits(n, u.Used[n]), p.Name, resourceType(n.String()))
		}
	}
	s.add(machines, float64(u.Active-u.Ready), p.Name, "booting")
	s.add(machines, float64(u.Ready), p.Name, "ready")
	s.add(machines, float64(u.Machines-u.Active), p.Name, "ending")
	s.add(hourlyPrice, api.Price(u.Used[resources.HourlyPrice]).Dollars(), p.Name)
	s.addTotals(p.Name, &u.Totals)
}

func (s *samples) addTotals(pool string, t *state.Totals) {
	s.add(claimsCreated, float64(t.Claims.Created), pool)
	s.add(claimsEnded, float64(t.Claims.Terminated), pool)
	s.add(nodesCreated, float64(t.Nodes.Created), pool)
	s.add(nodesEnded, float64(t.Nodes.Terminated), pool)
	s.add(savings, t.Savings.Dollars(), pool)
	*s = append(*s, prometheus.MustNewConstSummary(claimDurations, uint64(t.Claims.Terminated), float64(t.Claims.Seconds), nil, pool))
	for reason, count := range withZeros(t.Ended, usualReasons) {
		s.add(claimsDisrupted, float64(count), pool, snakeCase(string(reason)))
	}
	for cause, count := range withZeros(t.Refusals, usualCauses) {
		s.add(launchErrors, float64(count), pool, "nodeclaim.lifecycle", "Create", "aws", string(cause))
	}
	moves := map[decision]int{}
	for _, kind := range usualMoves {
		moves[decisionOf(kind)] = 0
	}
	for _, total := range t.Moves {
		moves[decisionOf(total.MoveKind)] += total.Count
	}
	for d, count := range moves {
		s.add(decisions, float64(count), pool, d.reason, d.action, d.consolidation)
	}
}

// decision is a kind of move in Karpenter's words.
type decision struct{ reason, action, consolidation string }

func decisionOf(kind state.MoveKind) decision {
	d := decision{reason: snakeCase(string(kind.Reason)), action: "delete"}
	if kind.Replaces {
		d.action = "replace"
	}
	switch {
	case kind.Reason == state.Empty:
		d.consolidation = "empty"
	case kind.Reason == state.Underutilized && kind.Merges:
		d.consolidation = "multi"
	case kind.Reason == state.Underutilized:
		d.consolidation = "single"
	}
	return d
}

func withZeros[K comparable](counts map[K]int, usual []K) map[K]int {
	all := map[K]int{}
	for _, key := range usual {
		all[key] = 0
	}
	maps.Copy(all, counts)
	return all
}

// inBaseUnits gives cores and dollars, where a Vector has fractions of them.
func inBaseUnits(n resources.Name, amount int64) float64 {
	switch n {
	case resources.CPU:
		return float64(amount) / 1000
	case resources.HourlyPrice:
		return api.Price(amount).Dollars()
	default:
		return float64(amount)
	}
}

// resourceType spells a resource as Karpenter's label does.
func resourceType(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

func snakeCase(reason string) string {
	return strings.ToLower(wordStart.ReplaceAllString(reason, "${1}_$2"))
}
