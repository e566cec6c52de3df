package state

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// minUptime is the age below which a static or standby machine that ends itself counts as a failed boot. It covers a usual boot.
const minUptime = 2 * time.Minute

// bootFailure says how a boot failed.
type bootFailure int

const (
	neverReady bootFailure = iota
	earlyExit
)

// countIfFailedBoot counts the terminations that would otherwise put a pool in a crash loop.
func (tx *Txn) countIfFailedBoot(c *NodeClaim, reason TerminationReason, message string) {
	switch uptime := tx.Now.Sub(c.Launched); {
	case reason == BootFailed && c.IsReady() && tx.isRunner(c): // its job may have sent the Signal, and its profile counts its own failures
	case reason.failedBoot():
		tx.countFailedBoot(c, message, neverReady)
	case c.Owner != OwnedByStaticPool && c.Owner != OwnedByStandby:
	case c.Expired && !c.IsReady() && c.Owner == OwnedByStaticPool && reason == Unwanted:
		tx.countFailedBoot(c, fmt.Sprintf("it reached its expireAfter of %s before it was ready", c.Spec.ExpireAfter), neverReady)
	case (reason == Done || reason == ShutDown) && uptime < minUptime:
		tx.countFailedBoot(c, fmt.Sprintf("%s, only %s after its launch", message, uptime.Round(time.Second)), earlyExit)
	}
}

func (tx *Txn) countFailedBoot(c *NodeClaim, cause string, how bootFailure) {
	u, p := tx.UsageOf(c.Pool), tx.Pool(c.Pool)
	if p == nil || !c.Config.sameSpec(tx.ConfigVersionOf(p)) {
		return // the pool has been edited since, and the new spec gets its own three tries
	}
	if tx.InShiftedZone(c) {
		return // a pause would keep the pool from the zones that work
	}
	if !u.BootFailures.Config.sameSpec(c.Config) {
		u.BootFailures = BootFailures{Config: c.Config}
	}
	u.BootFailures.Failed++
	u.BootFailures.EarlyExits = u.BootFailures.EarlyExits || how == earlyExit
	u.BootFailures.Cause = fmt.Sprintf("%s (%s)", cause, c.ID)
	if u.BootFailures.Failed >= bootFailuresToPause && !tx.Now.Before(u.BootFailures.Resume) {
		// The pause doubles with each round, however many machines fail in it.
		u.BootFailures.Resume = tx.Now.Add(pauseBackoff.Delay(u.BootFailures.Pauses, c.ID))
		u.BootFailures.Pauses++
		tx.RecordEvent(api.NodePoolPaused, p)
	}
	tx.Put(u)
}

// countGoodBoot ends a pool's run of failed boots. If machines have been ending themselves,
// turning ready proves nothing, so this one must first reach minUptime.
func (tx *Txn) countGoodBoot(c *NodeClaim) {
	u := tx.UsageOf(c.Pool)
	c.ProbationEnd = never
	switch proven := c.Launched.Add(minUptime); {
	case !u.BootFailures.Config.sameSpec(c.Config):
	case u.BootFailures.EarlyExits && tx.Now.Before(proven):
		c.ProbationEnd = proven
	default:
		u.BootFailures = BootFailures{}
		tx.Put(u)
		tx.dropEvent(api.NodePoolPaused, tx.Pool(c.Pool))
	}
	tx.Put(c)
}
