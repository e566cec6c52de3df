package exporter

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

var (
	eligibleNodes = gauge("karpenter_voluntary_disruption_eligible_nodes", "Machines that have drifted, or are in a move that waits.", "reason")
	synced        = gauge("karpenter_cluster_state_synced", "Whether the pods function has lately read the cluster.")
	queueDepth    = gauge("karpenter_scheduler_queue_depth", "Pods that wait for a Node.", "controller")
	nodeDurations = prometheus.NewDesc("karpenter_nodes_termination_duration_seconds", "From the start of a Node's drain to its machine's end.", []string{"nodepool"}, nil)
	runs          = counter("controller_runtime_reconcile_total", "Runs of the sweep.", "controller", "result")
	runDurations  = prometheus.NewDesc("controller_runtime_reconcile_time_seconds", "How long the sweep takes.", []string{"controller"}, nil)

	monthCost       = gauge("fleetwright_month_cost_dollars", "What a pool's machines have cost in this UTC month, at launch prices.", "nodepool")
	waitingSavings  = gauge("fleetwright_waiting_hourly_savings_dollars", "What the moves that wait for room, a budget or consolidateAfter would save an hour.", "nodepool")
	blockedMachines = gauge("fleetwright_blocked_machines", "Machines for pods that stay, by the reason that plan gives.", "nodepool", "reason")
	stuckDrains     = gauge("fleetwright_stuck_drains", "Drains that can evict nothing more.")
	zonalShifts     = gauge("fleetwright_zonal_shift", "One for each zone that the cluster is shifted away from.", "zone_id")
	lastSweep       = gauge("fleetwright_last_sweep_timestamp_seconds", "When the sweep, which runs each minute, last ran.")
)

func (e *Exporter) gatherTable(ctx context.Context, s *samples, config *state.Snapshot) error {
	now := time.Now().UTC()
	for _, p := range config.AllPools() {
		s.addPool(p, config.UsageOf(p.Name))
	}
	s.addWorkers(config, now)
	costs, err := e.table.Cost(ctx, state.ByPool, now.AddDate(0, 0, 1-now.Day()).Truncate(state.Day))
	if err != nil {
		return err
	}
	for _, item := range costs.Items {
		s.add(monthCost, item.Dollars, item.Name)
	}
	stuck, err := e.table.StuckDrains(ctx, config)
	if err != nil {
		return err
	}
	s.add(stuckDrains, float64(len(stuck)))
	if err := e.gatherMoves(ctx, s, config); err != nil {
		return err
	}
	return cmp.Or(e.gatherTerminations(ctx, s, config), config.Err())
}

func (s *samples) addWorkers(config *state.Snapshot, now time.Time) {
	if heartbeat := config.Heartbeat(); !heartbeat.Swept.IsZero() {
		s.add(lastSweep, float64(heartbeat.Swept.Unix()))
	}
	sweeps, buckets := config.Heartbeat().Sweeps, map[float64]uint64{}
	for i, bound := range state.DurationBounds {
		buckets[bound] = sweeps.Buckets[i]
	}
	*s = append(*s, prometheus.MustNewConstHistogram(runDurations, sweeps.Count, sweeps.Seconds, buckets, "sweep"))
	s.add(runs, float64(sweeps.Count-sweeps.Failed), "sweep", "success")
	s.add(runs, float64(sweeps.Failed), "sweep", "error")
	for id := range config.Unavailable().Shifts {
		s.add(zonalShifts, oneIf(config.Unavailable().IsShifted(id, now)), id)
	}
	if c := config.Cluster(); config.Catalog().Pods {
		s.add(synced, oneIf(c.Problem.Code != state.ClusterUnreachable && now.Sub(c.Seen) <= doctor.StaleSweep))
		s.add(queueDepth, float64(c.Pending), "provisioner")
	}
}

func (e *Exporter) gatherMoves(ctx context.Context, s *samples, config *state.Snapshot) error {
	var report state.SavingsReport
	if err := e.table.Fill(ctx, &report); err != nil {
		return err
	}
	moves, err := e.table.Moves(ctx)
	if err != nil {
		return err
	}
	for i := range report.Next {
		moves = append(moves, &report.Next[i])
	}
	// The report may be older than the stored moves, which are then believed.
	moving, eligible, waiting := map[string]bool{}, map[state.TerminationReason]int{}, map[string]api.Price{}
	for _, m := range moves {
		if m.Stage == state.Undone || slices.ContainsFunc(m.Claims, func(id string) bool { return moving[id] }) {
			continue
		}
		for _, id := range m.Claims {
			moving[id] = true
		}
		if m.Stage != state.Draining {
			eligible[m.Reason] += len(m.Claims)
			waiting[m.Pool] += m.Savings()
		}
	}
	drifted := 0
	for _, p := range config.AllPools() {
		drifted += config.UsageOf(p.Name).Drifted
		s.add(waitingSavings, waiting[p.Name].Dollars(), p.Name)
	}
	s.add(eligibleNodes, float64(drifted), "drifted")
	s.add(eligibleNodes, float64(eligible[state.Empty]), "empty")
	s.add(eligibleNodes, float64(eligible[state.Underutilized]), "underutilized")
	blocked := map[[2]string]int{}
	for _, g := range report.Groups {
		blocked[[2]string{g.Pool, g.Reason}] += len(g.Machines)
	}
	for labels, count := range blocked {
		s.add(blockedMachines, float64(count), labels[:]...)
	}
	return nil
}

// gatherTerminations takes its quantiles from the recent events, and its count and sum from the pools.
func (e *Exporter) gatherTerminations(ctx context.Context, s *samples, config *state.Snapshot) error {
	for event, err := range e.events.Next(ctx) {
		if err != nil {
			return err
		}
		var claim api.NodeClaim
		if event.Type == api.NodeClaimTerminated && json.Unmarshal(event.Detail, &claim) == nil && claim.Status.NodeName != "" && !claim.Metadata.DeletionTimestamp.IsZero() {
			pool := claim.Metadata.Labels[api.LabelNodePool]
			e.terminations[pool] = append(e.terminations[pool], observation{event.Time, max(event.Time.Sub(claim.Metadata.DeletionTimestamp), 0)})
		}
	}
	now := time.Now()
	for pool := range e.terminations {
		if config.Pool(pool) == nil {
			delete(e.terminations, pool)
		}
	}
	for _, p := range config.AllPools() {
		recent, total := e.terminations[p.Name].recent(now), config.UsageOf(p.Name).Totals.Nodes
		e.terminations[p.Name] = recent
		*s = append(*s, prometheus.MustNewConstSummary(nodeDurations, uint64(total.Terminated), float64(total.Seconds), recent.quantiles(), p.Name))
	}
	return nil
}
