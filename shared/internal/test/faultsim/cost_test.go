package faultsim

import (
	"cmp"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// checkCost holds each deployment's hours between two sums over its machines: from the first event about
// each to its end in EC2, and from the invocation that launched it to the event that it is terminated.
func (w *world) checkCost() {
	const precision = 2 * time.Second // EC2 and the bus give whole seconds
	for _, s := range w.stacks {
		var least, most time.Duration
		for _, m := range those(w.machines, func(m *machine) bool { return m.stack == s && m.announced }) {
			least += cmp.Or(m.Ended, time.Now()).Sub(m.firstHeard) - precision
			most += cmp.Or(m.released, time.Now()).Sub(m.planned) + precision
		}
		if w.violation != nil {
			return // the faults may not have stopped
		}
		report := must(s.table.Cost(w.ctx, state.ByPool, testenv.Epoch.Truncate(state.Day)))
		if counted := time.Duration(report.Total.Hours * float64(time.Hour)).Round(time.Millisecond); counted < least || counted > most {
			w.fail(billedOnce, "%s counts %s of machine time, and should count from %s to %s", s.Name, counted, least, most)
		}
	}
}
