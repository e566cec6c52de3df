package consolidation

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Under traffic that changes, there is always some move that saves minimumSavings, and taking each would evict a pod
// many times a day. These hold most of them back. They were found by trial, on package podbench's day of 900 pods.
const (
	// Nothing is held back in a pool that wastes this share of its price, nor on machines that have run for this long.
	urgentWaste = 0.25
	matureAge   = 24 * time.Hour
	// A pool is growing if it has launched for pending pods on two occasions within growthWindow.
	growthWindow  = 15 * time.Minute
	growthSpacing = 2 * time.Minute

	// leastYield is what a move must save for each pod that it evicts, in units of what the pool's mean pod costs.
	leastYield = 1.0
	// mergeYield stands in for it in a growing pool, for machines that were launched for pending pods. Those
	// are small, as few pods come at a time, and only a merge saves what their DaemonSets cost.
	mergeYield = 0.2
	// mergePods is the least that such a merge must move, or its machine would be small too.
	mergePods = 12
	// machineSurcharge is what the packer may pay to do with one machine fewer, in the same unit. A small one would soon be moved again.
	machineSurcharge = 2.0
)

// pacing is what a pool asks of a move besides minimumSavings.
type pacing struct {
	// meanPod is the unit of yields. It is zero if nothing is held back.
	meanPod   float64
	poolPrice api.Price
	// growing is as isGrowing says. merging is set if the pool then also wastes minimumSavings as a whole.
	growing, merging bool
}

// pacingOf also fills in each machine's worth.
func (l *look) pacingOf(p *pool) pacing {
	all := trialOf(slices.DeleteFunc(slices.Clone(p.machines), func(m *machine) bool { return m.node == nil || m.chosen }))
	worths, worth := l.scheduler.Worths(all.nodes)
	for i, m := range all.machines {
		m.worth = api.Price(worths[i])
	}
	if float64(worth) <= float64(all.before)*(1-urgentWaste) || p.minimumSavings() == 0 {
		return pacing{}
	}
	growing := l.isGrowing(p)
	return pacing{
		meanPod: float64(min(api.Price(worth), all.before)) / float64(max(all.pods, 1)), poolPrice: all.before,
		growing: growing, merging: growing && api.Price(worth) <= p.mostAfter(all.before),
	}
}

// options keeps the spare room out of a move if it is spoken for. In a growing pool the next pods will fill it, so using it would
// save nothing. And kube-scheduler would not share it out between two moves as they were planned.
func (s *search) options() scheduling.Options {
	return scheduling.Options{Quick: true, Machines: noMachine, NoSpareRoom: s.growing || s.pool.spareRoomTaken}
}

func (m *machine) isReplacement() bool { return m.Move != "" }

func (l *look) isGrowing(p *pool) bool {
	var launches []time.Time
	for _, m := range p.machines {
		if !m.isReplacement() && m.Launched.Add(growthWindow).After(l.tx.Now) {
			launches = append(launches, m.Launched)
		}
	}
	slices.SortFunc(launches, time.Time.Compare)
	return len(launches) > 0 && launches[len(launches)-1].Sub(launches[0]) >= growthSpacing && l.lookAgainAt(launches[0].Add(growthWindow))
}

// isPaced is false for mature machines, and for a move that saves minimumSavings of the whole pool.
func (s *search) isPaced(t *trial) bool {
	newest := slices.MaxFunc(t.machines, func(x, y *machine) int { return x.Launched.Compare(y.Launched) })
	return t.before-t.after < s.poolPrice*s.pool.minimumSavings()/100 && s.lookAgainAt(newest.Launched.Add(matureAge))
}

// evictsTooMany holds back a move that saves little for each of its pods.
func (s *search) evictsTooMany(t *trial) state.Reason {
	least := leastYield
	if s.merging && len(t.machines) > 1 && t.pods >= mergePods && !slices.ContainsFunc(t.machines, (*machine).isReplacement) {
		least = mergeYield
	}
	if t.yield() >= least*s.meanPod || !s.isPaced(t) {
		return state.Reason{}
	}
	return state.Reasonf(EvictsTooMany, "a move would save little for each pod that it evicts, and the pool wastes little as a whole, so it waits until the machine is a day old: "+
		"to take every saving at once, set minimumSavings to 0%%")
}
