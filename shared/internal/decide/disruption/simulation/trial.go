package simulation

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Trial is where the pods of some machines would go.
type Trial struct {
	Candidates []*disruption.Candidate
	Nodes      []*scheduling.Node
	scheduling.Plan
	Pods          int
	Before, After api.Price
}

// TrialOf returns a trial that has placed no pod yet.
func (s *Simulator) TrialOf(candidates []*disruption.Candidate) *Trial {
	t := &Trial{Candidates: candidates}
	for _, c := range candidates {
		t.Nodes = append(t.Nodes, s.Cluster.NodeOf(c.ID))
		t.Pods += c.Node.Pods
		t.Before += c.Price
	}
	return t
}

// Options keeps a move from counting on machines in flight, which may never join, and on Nodes that are about to be cordoned.
func (s *Simulator) Options() scheduling.Options {
	options := scheduling.Options{Machines: func(*scheduling.Machine) bool { return false }}
	if s.avoiding {
		options.Avoid = s.outdated
	}
	return options
}

// Try places the pods of some machines elsewhere.
func (s *Simulator) Try(candidates []*disruption.Candidate, options scheduling.Options) *Trial {
	t := s.TrialOf(candidates)
	scattered := options
	scattered.Scatter = true
	t.Plan = s.Scheduler().Without(t.Nodes, scattered)
	if t.Pods > 0 && len(t.Demands)+len(t.Unplaced) == 0 {
		// The recheck and the drain place the largest first. If that strands a pod, the move would be undone each time.
		if packed := s.Scheduler().Without(t.Nodes, options); len(packed.Demands)+len(packed.Unplaced) > 0 {
			t.Plan = packed
		}
	}
	t.After = api.Price(t.HourlyPrice())
	return t
}

// IsExpected reports whether other pods are about to land on a trial's Nodes.
func (s *Simulator) IsExpected(t *Trial) bool {
	return slices.ContainsFunc(t.Nodes, s.Scheduler().Expects)
}

// Room implements disruption.Cluster.
func (s *Simulator) Room(candidates []*disruption.Candidate, reason state.TerminationReason, o disruption.RoomOptions) disruption.Room {
	options := s.Options()
	options.Quick, options.NoLaunch = o.Quick, reason == state.Empty
	avoids := !o.UseOutdated && reason != state.Unhealthy && s.outdated[s.Cluster.NodeOf(candidates[0].ID).Name]
	if avoids {
		options.Avoid = s.outdated
	}
	t := s.Try(candidates, options)
	room := s.RoomOf(t)
	room.AvoidsOutdated = avoids && len(t.Placed) > 0
	room.Reserve = func() {
		s.avoiding = s.avoiding || room.AvoidsOutdated
		s.Scheduler().Reserve(&t.Plan)
	}
	return room
}

// RoomOf sums a trial up.
func (s *Simulator) RoomOf(t *Trial) disruption.Room {
	room := disruption.Room{Demands: t.Demands, Price: t.After, Expected: s.IsExpected(t), Reserve: func() { s.Scheduler().Reserve(&t.Plan) }}
	for _, u := range t.Unplaced {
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
	return fmt.Sprintf("pod %s/%s would have no place: %s", u.Pod.Namespace, u.Pod.Name, u.Reason.Message)
}

// WhyNoRoom implements disruption.Cluster. Only open Nodes count, and the move's replacements that are initialized and Ready.
func (s *Simulator) WhyNoRoom(m *state.Move, candidates []*disruption.Candidate) string {
	isReplacement := func(machine *scheduling.Machine) bool {
		c, n := s.claims[machine.InstanceID], s.Cluster.NodeOf(machine.InstanceID)
		return c != nil && c.Move == m.ID && c.Active() && !c.Node.Initialized.IsZero() && n != nil && isReady(n)
	}
	scheduler := s.newScheduler(m, scheduling.Options{Quick: true, Machines: func(machine *scheduling.Machine) bool { return !isReplacement(machine) }})
	joined := slices.DeleteFunc(slices.Clone(candidates), func(c *disruption.Candidate) bool { return c.Node == nil })
	if plan := scheduler.Without(s.TrialOf(joined).Nodes, scheduling.Options{NoLaunch: true, Machines: isReplacement}); len(plan.Unplaced) > 0 {
		return describeUnplaced(plan.Unplaced[0])
	}
	return ""
}
