package state_test

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// scene is a pool, a request of one machine in it, and that machine's claim once it is launched.
type scene struct {
	*fixture.World
	pool    *state.Pool
	request *state.Request
	launch  *state.Launch
	claim   *state.NodeClaim
}

// transition is one row: from a starting point, an action yields exactly these writes, checks and events.
type transition struct {
	name   string
	given  func(*scene)
	act    func(*scene)
	change string
	// holds, if set, must be true of the records afterwards.
	holds func(*scene) bool
}

func accepted(*scene) {}

func planned(s *scene) { s.launch, _ = s.Plan(s.request) }

func launched(s *scene) { s.claim = s.Fill(s.Plan(s.request))[0] }

func running(s *scene) {
	launched(s)
	s.Boot(s.claim)
}

func then(steps ...func(*scene)) func(*scene) {
	return func(s *scene) {
		for _, step := range steps {
			step(s)
			s.Commit()
		}
	}
}

const requestSpec = "resources: {cpu: 2}, lease: 1h, deadline: 30m"

func runTransitions(t *testing.T, rows []transition) {
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			s := &scene{World: fixture.New(t)}
			s.pool = s.AddPool("default", "", "terminationGracePeriod: 5m, expireAfter: 24h")
			s.request = s.AddRequest("job", requestSpec)
			row.given(s)
			s.Commit()
			row.act(s)
			if got := s.Commit(); got != row.change {
				t.Errorf("\n got: %s\nwant: %s", got, row.change)
			}
			if row.holds != nil && !row.holds(s) {
				t.Errorf("wrong result\nrequest: %+v\nclaim: %+v\nusage: %+v", s.request, s.claim, s.UsageOf("default"))
			}
		})
	}
}
