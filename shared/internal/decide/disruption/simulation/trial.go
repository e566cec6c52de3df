package simulation

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Trial is where the pods of some machines would go.
type Trial struct {
	Candidates []*disruption.Candidate
	Nodes      []*scheduling.Node
	scheduling.Plan
	Pods int
	// Before and After are as in a move. Uncovered is the part of After that commitments would no longer cover, and is negative if they would cover more.
	Before, After, Uncovered api.Price
	// Dearest has, for each demand, the most that one of its machines would add to the bill.
	Dearest []price.Effective

	// uses holds what the candidates take from commitments.
	uses []commitment.Use
	// contested holds the pods that have a place in the plan, which a pending pod would take.
	contested []scheduling.Unplaced
}

// TrialOf returns a trial that has placed no pod yet.
func (s *Simulator) TrialOf(candidates []*disruption.Candidate) *Trial {
	t := &Trial{Candidates: candidates}
	for _, c := range candidates {
		t.Nodes = append(t.Nodes, s.Cluster.NodeOf(c.ID))
		t.Pods += c.Node.Pods
		t.Before += c.Price
		t.uses = append(t.uses, s.usesOf(c.ID)...)
	}
	return t
}

// Options keeps a move out of the pools below a weight. It also keeps it from counting on machines in flight,
// which may never join, and on Nodes that are about to be cordoned.
func (s *Simulator) Options(minWeight int) scheduling.Options {
	return scheduling.Options{Machines: func(*scheduling.Machine) bool { return false }, MinWeight: minWeight, Avoid: s.avoid(avoidance{minWeight, s.avoiding})}
}

// avoidance stands for the Nodes of the pools below a weight, and perhaps the outdated ones.
type avoidance struct {
	minWeight int
	outdated  bool
}

// avoid names an avoidance's Nodes.
func (s *Simulator) avoid(a avoidance) map[string]bool {
	if s.avoidances[a] == nil {
		names := map[string]bool{}
		for _, c := range s.Claims {
			n := s.Cluster.NodeOf(c.ID)
			if n != nil && (a.outdated && s.outdated[n.Name] || c.Owner == state.OwnedByPods && s.Txn.WeightOf(c.Pool) < a.minWeight) {
				names[n.Name] = true
			}
		}
		s.avoidances[a] = names
	}
	return s.avoidances[a]
}

// Try places the pods of some machines elsewhere.
func (s *Simulator) Try(candidates []*disruption.Candidate, options scheduling.Options) *Trial {
	t := s.TrialOf(candidates)
	options.Replaces = t.uses
	scattered := options
	scattered.Scatter = true
	t.Plan = s.Scheduler().Without(t.Nodes, scattered)
	if t.Pods > 0 && t.HasAllItsRoom() {
		// The recheck and the drain place the largest first. If that strands a pod, the move would be undone each time.
		if packed := s.Scheduler().Without(t.Nodes, options); !packed.HasAllItsRoom() {
			t.Plan = packed
		}
	}
	t.contested = s.behindPendingReplicas(t)
	s.price(t)
	return t
}

// Estimate returns about the least that a trial's After could be.
func (s *Simulator) Estimate(t *Trial, options scheduling.Options) api.Price {
	options.Replaces = t.uses
	return api.Price(s.Scheduler().Estimate(t.Nodes, options))
}

// reserve makes later trials take one as done.
func (s *Simulator) reserve(t *Trial) {
	s.Scheduler().Reserve(&t.Plan)
	s.Scheduler().Release(t.uses)
}

// IsExpected reports whether other pods are about to land on a trial's Nodes.
func (s *Simulator) IsExpected(t *Trial) bool {
	return slices.ContainsFunc(t.Nodes, s.Scheduler().Expects)
}

// Room implements disruption.Cluster.
func (s *Simulator) Room(candidates []*disruption.Candidate, reason state.TerminationReason, o disruption.RoomOptions) disruption.Room {
	options := s.Options(o.MinNodeWeight)
	options.Quick, options.NoLaunch, options.MinWeight = o.Quick, reason == state.Empty, o.MinLaunchWeight
	avoids := !o.UseOutdated && reason != state.Unhealthy && s.outdated[s.Cluster.NodeOf(candidates[0].ID).Name]
	if avoids {
		options.Avoid = s.avoid(avoidance{o.MinNodeWeight, true})
	}
	t := s.Try(candidates, options)
	if !keepsBuffers(reason) {
		t.Unbuffered = nil
	}
	if reason.Forced() { // its drain has a deadline, and is the better for a replacement
		t.contested = nil
	}
	room := s.RoomOf(t)
	room.AvoidsOutdated = avoids && len(t.Placed) > 0
	room.Reserve = func() {
		s.avoiding = s.avoiding || room.AvoidsOutdated
		s.reserve(t)
	}
	return room
}

// RoomOf sums a trial up.
func (s *Simulator) RoomOf(t *Trial) disruption.Room {
	room := disruption.Room{Demands: t.Demands, Price: t.After, Expected: s.IsExpected(t), Reserve: func() { s.reserve(t) }}
	for _, u := range slices.Concat(t.Unplaced, t.Unbuffered, t.contested) {
		room.Stranded = append(room.Stranded, u.Pod.Namespace+"/"+u.Pod.Name)
		if shortage := shortageOf(u.Reason); shortage > room.Shortage {
			room.Shortage, room.WhyStranded = shortage, describeUnplaced(u)
		}
	}
	return room
}

func shortageOf(why state.Reason) disruption.Shortage {
	switch why.Code {
	case provisioning.LimitReached:
		return disruption.AtLimit
	case provisioning.NothingFits, provisioning.PoolNotFound, provisioning.MinValuesNotMet, scheduling.DoesNotFit, scheduling.Unsupported, scheduling.VolumeNotReady:
		return disruption.NothingFits
	}
	return disruption.Temporary
}

func describeUnplaced(u scheduling.Unplaced) string {
	if buffer := u.Pod.Buffer(); buffer != "" {
		return fmt.Sprintf("CapacityBuffer %s would lose room: %s", buffer, u.Reason.Message)
	}
	return fmt.Sprintf("pod %s/%s would have no place: %s", u.Pod.Namespace, u.Pod.Name, u.Reason.Message)
}

// WhyNoRoom implements disruption.Cluster. Only open Nodes count, and the move's replacements that are initialized and Ready.
func (s *Simulator) WhyNoRoom(m *state.Move, candidates []*disruption.Candidate) string {
	isReplacement := func(machine *scheduling.Machine) bool {
		c, n := s.claims[machine.InstanceID], s.Cluster.NodeOf(machine.InstanceID)
		return c != nil && c.Move == m.ID && c.Active() && !c.Node.Initialized.IsZero() && n != nil && isReady(n)
	}
	scheduler, _ := s.newScheduler(m, scheduling.Options{Quick: true, Machines: func(machine *scheduling.Machine) bool { return !isReplacement(machine) }})
	joined := slices.DeleteFunc(slices.Clone(candidates), func(c *disruption.Candidate) bool { return c.Node == nil })
	if plan := scheduler.Without(s.TrialOf(joined).Nodes, scheduling.Options{NoLaunch: true, Machines: isReplacement}); len(plan.Unplaced) > 0 {
		return describeUnplaced(plan.Unplaced[0])
	}
	return ""
}
