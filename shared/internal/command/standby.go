package command

import (
	"fmt"
	"strconv"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
)

const standbyHeading = "POOL NODES READY HITS MISSES HIT-RATE"

// standbyRows lists the pools that keep standby machines, with how often one was there when it was wanted.
func standbyRows(pools []poolCost) (rows [][]string) {
	for _, p := range pools {
		if s := p.Standby; s != nil {
			rows = append(rows, []string{p.Name, strconv.Itoa(s.Nodes), strconv.Itoa(s.Ready), strconv.Itoa(s.Hits), strconv.Itoa(s.Misses), hitRate(s)})
		}
	}
	return rows
}

func hitRate(s *api.StandbyStatus) string {
	if s.Hits+s.Misses == 0 {
		return ""
	}
	return fmt.Sprintf("%d%%", 100*s.Hits/(s.Hits+s.Misses))
}

func describeStandby(p *page, pool *api.NodePool) {
	p.section("Standby", standbyHeading, standbyRows([]poolCost{{Name: pool.Metadata.Name, Standby: pool.Status.Standby}}))
}

func drawIdleCost(p *page, standbys []dryrun.IdleCost) {
	p.section("Standby machines cost, while idle", "POOL COUNT HOURLY MONTHLY", each(standbys, func(s dryrun.IdleCost) []string {
		return []string{s.NodePool, strconv.Itoa(s.Count), dollars(s.HourlyPrice), money(s.MonthlyPrice.Dollars())}
	}))
}
