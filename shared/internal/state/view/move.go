package view

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Move returns a move as users see it.
func Move(m *state.Move) api.Move {
	message := m.Describe()
	switch m.Stage {
	case state.Undone:
		message = "undone: " + m.Cause
	case state.Launching:
		message += "; waiting until room is ready"
	}
	return api.Move{
		ID: m.ID, NodePool: m.Pool, Reason: string(m.Reason), Message: message, Started: seconds(m.Started),
		Machines: m.Claims, Replacements: m.Replacements, HourlyPrice: api.Price(m.Before - m.AboveList), HourlySavings: m.Savings(),
	}
}
