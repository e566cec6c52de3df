package state_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// withPodsOn returns a world with one booting machine, which has ten minutes to turn ready.
func withPodsOn(t *testing.T) (*fixture.World, *state.NodeClaim) {
	w := fixture.New(t)
	w.PodsOn = true
	w.AddPool("p", "replicas: 1", "readyTimeout: 10m")
	c := w.AddStaticClaim("p", "a")
	w.Commit()
	return w, c
}

func TestAReadyTimeoutWaitsUntilTheClusterHasBeenSeen(t *testing.T) {
	for name, c := range map[string]struct {
		// seen and recovered are counted from the launch. It is then 20 minutes old.
		seen, recovered time.Duration
		// lag is how much older than seen the Nodes may be.
		lag  time.Duration
		ends bool
	}{
		"not since the deadline":             {seen: 9 * time.Minute},
		"with Nodes that may predate it":     {seen: 11 * time.Minute, lag: 2 * time.Minute},
		"since the deadline":                 {seen: 10 * time.Minute, ends: true},
		"only just after an outage":          {seen: 19 * time.Minute, recovered: 18 * time.Minute},
		"long enough after it for a kubelet": {seen: 20 * time.Minute, recovered: 18 * time.Minute, ends: true},
	} {
		w, claim := withPodsOn(t)
		w.Cluster().MarkFailed(state.ClusterUnreachable, "down")
		w.Cluster().MarkFailed(state.PassFailed, "this does not end the outage")
		w.Cluster().MarkSeen(w.Now.Add(c.recovered), w.Now.Add(c.recovered))
		w.Cluster().MarkSeen(w.Now.Add(c.seen), w.Now.Add(c.seen-c.lag))
		w.Advance(20 * time.Minute)
		w.ApplyClaimTimeouts(claim)
		if claim.Active() == c.ends {
			t.Errorf("seen %s: the machine's ending is %+v", name, claim.Termination)
		}
	}
}

func TestWhatACommittedMoveDoesToItsMachines(t *testing.T) {
	for name, row := range map[string]struct {
		move     state.Move
		deadline time.Duration
	}{
		"its pods take as long as they need":     {move: state.Move{Reason: state.Underutilized, RoomFirst: true}},
		"on a Node that is faulty but Ready too": {move: state.Move{Reason: state.Unhealthy}},
		"unless its kubelet cannot answer":       {state.Move{Reason: state.Unhealthy, Unreachable: true}, 2 * time.Minute},
	} {
		w, c := withPodsOn(t)
		c.Owner = state.OwnedByPods
		w.SetNode(c, state.NodeStatus{Name: "n", Initialized: w.Now, Opened: w.Now})
		m := &row.move
		m.Pool, m.Room, m.Claims, m.Replacements, m.Before, m.After = "p", state.RoomForPods, []string{c.ID}, 2, 400_000, 150_000
		w.StartMove(m, []*state.NodeClaim{c})
		w.CommitMove(m, []*state.NodeClaim{c})
		deadline := max(c.Termination.Deadline.Sub(w.Now), 0)
		if m.Stage != state.Draining || c.Phase != api.ClaimDraining || c.Termination.RoomFirst != m.RoomFirst || deadline != row.deadline || len(w.UsageOf("p").Nodes.Leaving) != 1 {
			t.Errorf("%s: the machine's ending is %+v", name, c.Termination)
		}
		if message := c.Termination.Message; !strings.Contains(message, "replacing 1 machine with 2 saves $0.25 of $0.4") {
			t.Errorf("%s: %q does not give the saving", name, message)
		}
	}
}

func TestDeletingAMachineThatAMoveIsDraining(t *testing.T) {
	for name, row := range map[string]struct {
		move, reason state.TerminationReason
		left         time.Duration
	}{
		"one by choice gets its grace period again": {state.Underutilized, state.Deleted, time.Hour},
		"one that had to go keeps its deadline":     {state.Expired, state.Expired, time.Minute},
	} {
		w, c := withPodsOn(t)
		c.Owner, c.Spec.TerminationGracePeriod = state.OwnedByPods, "1h"
		w.CommitMove(&state.Move{Pool: "p", Room: state.RoomForPods, Reason: row.move, RoomFirst: true}, []*state.NodeClaim{c})
		w.Advance(59 * time.Minute)
		w.Drain(c, state.Deleted, "")
		if got := c.Termination; got.RoomFirst || got.Reason != row.reason || got.Deadline.Sub(w.Now) != row.left {
			t.Errorf("%s: the machine's ending is %+v", name, got)
		}
	}
}

func TestStuckDrainsOfAPoolExpireOneAtATime(t *testing.T) {
	w, first := withPodsOn(t)
	claims := []*state.NodeClaim{first, w.AddStaticClaim("p", "a")}
	w.CommitMove(&state.Move{Pool: "p", Room: state.RoomForPods, Reason: state.Drifted, RoomFirst: true}, claims)
	for expired := 1; expired <= len(claims); expired++ {
		for i, c := range claims {
			if c.Termination.AwaitsRoom() {
				w.Escalate(c, state.Escalation{Reason: state.Expired, RoomFirst: true})
			}
			if c.Termination.AwaitsRoom() != (i >= expired) {
				t.Errorf("in round %d, the ending of machine %d is %+v", expired, i, c.Termination)
			}
		}
		w.Advance(10 * time.Minute)
	}
}

func TestAnImpairedMachineWithNoNodeKeepsItsGracePeriod(t *testing.T) {
	w, c := withPodsOn(t)
	c.Owner, c.Spec.TerminationGracePeriod = state.OwnedByStaticPool, "1h"
	m := &state.Move{Pool: "p", Reason: state.Unhealthy, Unreachable: true, Room: state.RoomInReplicas, Claims: []string{c.ID}}
	w.StartMove(m, []*state.NodeClaim{c})
	w.CommitMove(m, []*state.NodeClaim{c})
	if got := c.Termination.Deadline.Sub(w.Now); got != time.Hour {
		t.Errorf("it has %s to drain, want an hour", got)
	}
}

func TestAnUndoneMoveIsRememberedForFiveMinutes(t *testing.T) {
	w, _ := withPodsOn(t)
	m := &state.Move{Pool: "p", Room: state.RoomForPods}
	w.StartMove(m, nil)
	if m.CanDelete(w.Now.Add(time.Hour)) {
		t.Error("a move that is under way would be forgotten")
	}
	w.UndoMove(m, "a pod is protected")
	if m.CanDelete(w.Now.Add(299*time.Second)) || !m.CanDelete(w.Now.Add(5*time.Minute)) {
		t.Errorf("the move is %+v", m)
	}
}
