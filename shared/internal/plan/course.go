package plan

import "github.com/fleetwright/fleetwright/shared/internal/state"

// Course plans one launch after another for requests of one Group. Its zero value is ready to use.
type Course struct{}

// Next returns the requests' next launch, or why there can be none now.
func (c *Course) Next(p *Planner, b *state.Books, requests []*state.Request, tried Tried) (*state.Launch, state.Wait) {
	d := demandOf(requests)
	d.Tried = tried
	return p.Next(b, d)
}
