package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

const (
	// firstLook covers a running event that came before the claim existed.
	firstLook = 10 * time.Second
	nextLook  = time.Minute
	// EC2 can hide a new instance for minutes, so absence proves nothing before this age.
	absenceAge    = 10 * time.Minute
	absenceMisses = 2
	signalLife    = time.Hour
)

// Signal applies a machine's word, or keeps it until its claim exists.
func (b *Books) Signal(m Machine, s EarlySignal) {
	c := m.Claim
	switch {
	case c == nil:
		if !slices.Contains(m.Locator.Early, s) {
			m.Locator.Early, m.Locator.Until = append(m.Locator.Early, s), b.Now.Add(signalLife)
			b.Put(m.Locator)
		}
	case s.RequestsOnly && c.Request == "":
	case s.State == api.SignalReady:
		b.ready(c)
	case s.State == api.SignalDone:
		b.ready(c)
		b.EndNow(c, Done, "the machine signalled done")
	case s.State == api.SignalDrained && !c.Active():
		b.EndNow(c, c.Ending.Reason, c.Ending.Message)
	}
}

// Observe applies what EC2 says of a machine. Reports may be late or out of
// order, so a claim only ever moves forward.
func (b *Books) Observe(m Machine, seen compute.Instance) {
	c := m.Claim
	switch seen.State {
	case compute.Pending, compute.Running:
		b.alive(c, seen)
	default:
		b.dead(c, seen)
		if seen.State == compute.Terminated {
			b.remove(m)
		}
	}
}

func (b *Books) alive(c *Claim, seen compute.Instance) {
	ip, running, look := cmp.Or(seen.PrivateIP, c.PrivateIP), c.Running, c.LookAt
	if seen.State == compute.Running && running.IsZero() {
		running = b.Now
	}
	if !running.IsZero() && ip != "" {
		look = never
	} else if reached(look, b.Now) {
		look = b.Now.Add(nextLook)
	}
	if ip != c.PrivateIP || !running.Equal(c.Running) || !look.Equal(c.LookAt) || c.Missed > 0 {
		c.PrivateIP, c.Running, c.LookAt, c.Missed = ip, running, look, 0
		b.Put(c)
	}
	if !running.IsZero() && c.Spec.ReadyTimeout.Value() == 0 {
		b.ready(c)
	}
}

func (b *Books) dead(c *Claim, seen compute.Instance) {
	// Somebody stopped it, so it had started, whatever events we missed. Taking
	// it for a failed boot could run a finished job again.
	deliberate := seen.ReasonCode == "Client.InstanceInitiatedShutdown" || seen.ReasonCode == "Client.UserInitiatedShutdown"
	if deliberate && c.Spec.ReadyTimeout.Value() == 0 {
		b.ready(c)
	}
	reason := Lost
	switch {
	case seen.ReasonCode == "Server.SpotInstanceTermination" || seen.ReasonCode == "Server.SpotInstanceShutdown":
		reason = SpotInterrupted
	case !c.IsReady():
		reason = BootFailed
	case seen.ReasonCode == "Client.InstanceInitiatedShutdown":
		reason = ShutDown
	}
	b.EndNow(c, reason, fmt.Sprintf("EC2 reports the instance %s: %s", seen.State, cmp.Or(seen.Reason, "no reason given")))
}

// Miss notes that DescribeInstances did not show a machine.
func (b *Books) Miss(m Machine) {
	c := m.Claim
	if b.Now.Before(c.LookAt) {
		return // two looks in quick succession are one
	}
	if b.Now.Sub(c.Launched) >= absenceAge {
		c.Missed++
	}
	c.LookAt = b.Now.Add(nextLook)
	b.Put(c)
	if c.Missed >= absenceMisses {
		b.EndNow(c, Lost, "EC2 no longer knows the instance")
		b.remove(m)
	}
}

// Interrupt ends a machine that EC2 is about to take, and steers launches away from where it ran.
func (b *Books) Interrupt(c *Claim, reason EndReason, message string) {
	if !c.Active() {
		return
	}
	mark := Shortage{Cause: compute.Shortage, Code: string(reason)}
	if reason == SpotInterrupted {
		key := OfferingKey(compute.Spot, c.Labels[requirement.InstanceType], c.Zone(), c.Labels[requirement.PlacementGroupID])
		b.MarkShort(map[ShortageKey]Shortage{key: mark})
	} else if id := c.Labels[requirement.ReservationID]; reason == ReservationInterrupted && id != "" {
		b.MarkShort(map[ShortageKey]Shortage{ReservationKey(id): mark})
	}
	b.End(c, reason, message)
}

// Rebalance passes on EC2's advice, once, and does nothing else.
func (b *Books) Rebalance(c *Claim) {
	if !c.Rebalanced {
		c.Rebalanced = true
		b.Put(c)
		b.Announce(api.NodeClaimRebalance, c)
	}
}

// Age applies a machine's ready timeout and its expiry.
func (b *Books) Age(c *Claim) {
	switch {
	case !c.Active():
	case reached(c.readyBy(), b.Now):
		b.End(c, ReadyTimeout, fmt.Sprintf("the machine did not signal ready within %s", c.Spec.ReadyTimeout))
	case !reached(c.expiry(), b.Now):
	case c.Request != "":
		b.End(c, Expired, fmt.Sprintf("the machine reached its expireAfter of %s", c.Spec.ExpireAfter))
	default:
		b.amend(c, func() { c.Expired = true })
		b.Announce(api.NodeClaimDrifted, c)
	}
}

// SetDrift records how a machine differs from its pool. A zero Drift clears it.
func (b *Books) SetDrift(c *Claim, d Drift) {
	was := c.Drift
	if d.Same(was) {
		return
	}
	if d.Reason == "" {
		b.Announce(api.NodeClaimDriftCleared, c)
	} else {
		d.Since = earliest(was.Since, b.Now)
		b.Announce(api.NodeClaimDrifted, c)
	}
	b.amend(c, func() { c.Drift = d })
}

func (b *Books) ready(c *Claim) {
	if c.IsReady() || !c.Active() {
		return
	}
	if u := b.UsageOf(c.Pool); u.Boots.Basis.launchesLike(c.Basis) {
		u.Boots = Boots{}
		b.retract(api.NodePoolPaused, b.Pool(c.Pool))
	}
	b.Announce(api.NodeClaimReady, c)
	b.amend(c, func() { c.Ready = b.Now })
}

// amend changes a claim and keeps its tallies true.
func (b *Books) amend(c *Claim, change func()) {
	before := c.tally()
	change()
	b.Put(c)
	b.post(c, c.tally().plus(before, -1))
	b.reviewOwner(c)
}

// account adds a claim to its tallies, or with sign -1 takes it out.
func (b *Books) account(c *Claim, sign int) { b.post(c, Tally{}.plus(c.tally(), sign)) }

func (b *Books) post(c *Claim, delta Tally) {
	if u := b.UsageOf(c.Pool); delta != (Tally{}) {
		u.Tally = u.plus(delta, 1)
		b.Put(u)
	}
	delta.Drifted = 0 // an edit of a class should not rewrite every request
	if r := b.Requests[c.Request]; r != nil && delta != (Tally{}) {
		r.Tally, r.Booted = r.plus(delta, 1), r.Booted || delta.Ready > 0
		b.Put(r)
	}
}

func (b *Books) hold(c *Claim, sign int) {
	u := b.UsageOf(c.Pool)
	add(&u.Classes, c.Class(), sign)
	add(&u.Templates, c.Template, sign)
	add(&u.Profiles, c.Profile, sign)
}

func (b *Books) reviewOwner(c *Claim) {
	if r := b.Requests[c.Request]; r != nil {
		b.advance(r)
	}
}
