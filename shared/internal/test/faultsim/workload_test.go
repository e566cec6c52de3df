package faultsim

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
)

// stranger is a deployment that has no workers here, so nothing may touch what is tagged as its.
const stranger = "stranger"

// drawWorkload schedules what users and EC2 do, and returns how long that takes.
func (w *world) drawWorkload() (length time.Duration) {
	w.cloud.EC2.AddTemplate(ec2sim.Template{Name: "strangers", Tags: ec2sim.Tags{tags.Deployment: stranger, tags.NodeClass: "default"}})
	reserves := w.chance(0.2)
	if reserves {
		w.cloud.EC2.AddReservation(ec2sim.Reservation{InstanceType: "c6a.xlarge", Zone: w.cloud.Zones[0], Count: 2, Tags: ec2sim.Tags{"for": "fleetwright"}})
	}
	w.changes, w.templates, w.profiles = w.cloud.Changes(), w.cloud.EC2.Templates(), w.cloud.IAM.Profiles()
	for _, s := range w.stacks {
		for _, name := range oneOf(w.dice, []string{"default"}, []string{"default"}, []string{"default", "second"}) {
			c := &class{name: name, reserves: reserves}
			s.classes = append(s.classes, c)
			w.applyClass(s, c, func(*classSpec) {})
		}
		w.tally.countIf(secondClasses, len(s.classes) > 1)
		names := oneOf(w.dice, []string{"a"}, []string{"a"}, []string{"a"}, []string{"a", "b"}, []string{"static"}, []string{"static"}, []string{"a", "static"})
		if w.chance(0.25) {
			names = oneOf(w.dice, []string{"a", "b"}, []string{"a", "static"}, []string{"a", "b", "static"})
			w.addQuota(s, sharedQuota, w.drawQuota())
		}
		for i, name := range names {
			p, spec := w.drawPool(name, name == "static", s.classes[i%len(s.classes)])
			s.pools = append(s.pools, p)
			w.applyPool(s, p, func(s *poolSpec) { *s = spec })
		}
	}
	if w.chance(0.25) {
		w.startQueue(w.stacks[0])
	}
	length = w.span(100*time.Millisecond, time.Minute)
	for i := range w.between(4, 9) {
		w.after(length, func() { w.act(oneOf(w.dice, w.stacks...), i == 0) })
		length += oneOf(w.dice, w.span(time.Millisecond, time.Second), w.span(time.Second, 2*time.Minute))
	}
	return length
}

// act does one thing. The first is one that gives the rest something to act on.
func (w *world) act(s *stack, first bool) {
	d := w.dice
	pools := those(s.pools, func(p *pool) bool { return p.name != queuePool })
	p, static := oneOf(d, pools...), s.pool("static")
	c := oneOf(d, those(s.classes, func(c *class) bool { return c.name != queuePool })...)
	q := s.quota(sharedQuota)
	takesRequests := len(pools) > 1 || static == nil
	named := those(s.requests, func(r *request) bool { return len(r.sends) > 0 && !r.generated() })
	accepted := those(s.requests, func(r *request) bool { return r.has(api.RequestAccepted) })
	live := those(w.machines, func(m *machine) bool { return m.stack == s && m.Live() })
	recorded := those(live, func(m *machine) bool { return m.announced })
	sound := w.mayFail(s)
	standbys := those(sound, (*machine).onStandby)
	if first && takesRequests {
		w.ask(s)
		return
	}
	w.doOneOf([]act{
		{12, takesRequests, func() { w.ask(s) }},
		{4, len(named) > 0, func() { w.submit(s, oneOf(d, named...)) }},
		{4, len(named) > 0, func() { w.deleteRequest(s, oneOf(d, named...)) }},
		{1, len(accepted) > 0, func() { w.reuseName(s, oneOf(d, accepted...)) }},
		{1, true, func() { w.sendNonsense(s) }},

		{2, true, func() { w.applyClass(s, c, func(c *classSpec) { c.disk ^= 1 }) }},
		{1, true, func() { w.applyClass(s, c, func(c *classSpec) { c.role ^= 1 }) }},
		{2, true, func() { w.applyClass(s, c, func(c *classSpec) { c.team = (c.team + 1) % 3 }) }},
		{2, true, func() { w.applyPool(s, p, func(s *poolSpec) { w.drawLimit(p, s) }) }},
		{1, true, func() { w.applyPool(s, p, func(s *poolSpec) { s.label ^= 1 }) }},
		{1, true, func() { remove(w, s, &c.history, api.KindNodeClass, c.name) }},
		{1, true, func() { remove(w, s, &p.history, api.KindNodePool, p.name) }},
		{8, c.last().deleted, func() { w.applyClass(s, c, func(*classSpec) {}) }},
		{8, p.last().deleted, func() { w.applyPool(s, p, func(*poolSpec) {}) }},
		{1, true, func() { w.tearDown(s) }},
		{2, !s.upgrading, func() { s.upgrading = true }},

		{4, q != nil, func() { w.applyQuota(s, q, w.drawQuota()) }},
		{1, q != nil, func() { remove(w, s, &q.history, api.KindQuota, q.name) }},
		{2, q != nil, func() { w.applyPool(s, p, func(s *poolSpec) { s.quota = maybe(d, 0.6, sharedQuota) }) }},
		{10, q != nil, func() { w.askEveryPool(s) }},
		{3, p.keepsStandby, func() { w.applyPool(s, p, func(s *poolSpec) { s.standby = d.between(0, 3) }) }},
		{10, p.keepsStandby, func() { w.raceForStandby(s, p) }},

		{10, static != nil, func() { w.startRoll(s, static) }},
		{4, static != nil, func() { w.applyPool(s, static, func(s *poolSpec) { s.replicas = d.between(0, 4) }) }},
		{2, static != nil, func() { w.applyPool(s, static, w.drawBudget) }},
		{1, static != nil, func() { w.applyPool(s, static, func(s *poolSpec) { s.replace = !s.replace }) }},
		{1, static != nil && w.newImage == "", func() { w.newImage = must(w.cloud.PublishImages("al2023", "v20261201"))[0] }},

		{6, len(live) > 0, func() { w.befall(oneOf(d, live...)) }},
		{3, len(sound) > 0, func() { w.impair(oneOf(d, sound...)) }},
		{8, len(standbys) > 0, func() { w.impair(oneOf(d, standbys...)) }},
		{3, len(live) > 0, func() { w.signal(oneOf(d, live...), api.SignalDone) }},
		{1, len(recorded) > 0, func() { w.deleteClaim(oneOf(d, recorded...)) }},
		{1, len(recorded) > 0, func() { w.plantOrphan(oneOf(d, recorded...)) }},
		{2, true, func() { w.launchForeign(s) }},
		{2, true, func() { w.cloud.EC2.FailBoots(oneOf(d, 1, 3, 4), oneOf(d, ec2sim.KMSFailure, ec2sim.InternalFailure)) }},
		{4, true, w.startShortage},
		{1, true, func() { w.removeTemplate(s) }},
	})
}

// act is something that a user or AWS may do.
type act struct {
	weight   int
	possible bool
	do       func()
}

// doOneOf draws one of the acts that are possible now, by weight.
func (w *world) doOneOf(acts []act) {
	var choices []func()
	for _, a := range acts {
		if a.possible {
			choices = append(choices, slices.Repeat([]func(){a.do}, a.weight)...)
		}
	}
	oneOf(w.dice, choices...)()
}

// tearDown is a destroy that may not terminate machines. Whether or not it succeeds, the stack stays.
func (w *world) tearDown(s *stack) {
	w.tally[teardownsTried]++
	s.thaws = time.Now().Add(s.teardown.Timeout + time.Hour)
	w.invoke(s.teardown, sqssim.Batch{})
}

// startRoll edits a static pool, and may think better of it while the roll is under way.
func (w *world) startRoll(s *stack, p *pool) {
	flip := func() { w.applyPool(s, p, func(s *poolSpec) { s.label ^= 1 }) }
	if flip(); w.chance(0.35) {
		w.after(w.span(2*time.Second, 30*time.Second), flip)
	}
}

func (w *world) sendNonsense(s *stack) {
	body := oneOf(w.dice, "kind: [", encode(deletion(api.KindNodeClass, "default")))
	w.sendAs("user", s, deployment.CapacityQueue, body).invalid = true
}

func (w *world) startShortage() {
	d, ec2 := w.dice, w.cloud.EC2
	switch d.IntN(4) {
	case 0:
		w.log("EC2 lowers a quota")
		ec2.SetQuota(oneOf(d, ec2sim.OnDemand, ec2sim.Spot), d.between(0, 8))
	case 1:
		w.log("the subnets run out of addresses")
		for _, subnet := range w.cloud.Subnets {
			ec2.SetFreeAddresses(subnet, d.IntN(2))
		}
	default:
		where := ec2sim.Pool{Type: oneOf(d, "", "c6a.*"), Zone: maybe(d, 0.3, w.cloud.Zones[0]), CapacityType: maybe(d, 0.4, ec2sim.Spot)}
		w.log("EC2 runs short of %+v", where)
		ec2.SetCapacity(where, d.IntN(2))
	}
	w.after(w.span(10*time.Second, 10*time.Minute), w.endShortages)
}

// launchForeign starts somebody else's machine, which looks more or less like ours.
func (w *world) launchForeign(s *stack) {
	lookalike := ec2sim.Tags(tags.For(s.Deployment, "default", s.pools[0].name))
	lookalike[tags.Deployment], lookalike[tags.Launch] = oneOf(w.dice, stranger, s.Name), "unknown-launch"
	id, err := w.cloud.EC2.LaunchForeign(ec2sim.Foreign{Tags: maybe(w.dice, 0.7, lookalike)})
	if err != nil {
		return // no subnet has room
	}
	w.tally[foreignMachines]++
	if w.chance(0.5) {
		w.sendAs("user", s, deployment.InstanceQueue, encode(signal(id, api.SignalDone)))
	}
}

// plantOrphan adds a machine to a launch that has been recorded, as if EC2 had left it out of its answer.
func (w *world) plantOrphan(sibling *machine) {
	owned := ec2sim.Tags{tags.Deployment: sibling.stack.Name, tags.Launch: sibling.Tags[tags.Launch], orphanTag: "true"}
	if _, err := w.cloud.EC2.LaunchForeign(ec2sim.Foreign{Tags: owned}); err == nil {
		w.tally[orphans]++
	}
}

// removeTemplate deletes one of the deployment's templates behind its back.
func (w *world) removeTemplate(s *stack) {
	for _, t := range w.templates {
		if t.Tags[tags.Deployment] == s.Name {
			w.log("somebody deletes template %s", t.Name)
			w.cloud.EC2.Remove(t.ID)
			return
		}
	}
}

// deleteEverything ends a seed as users end a deployment, after which nothing of it may be left.
func (w *world) deleteEverything() {
	w.log("users delete everything")
	w.tally[teardowns]++
	for _, s := range w.stacks {
		var deletes []api.Manifest
		holding := those(s.requests, func(r *request) bool { return r.has(api.RequestFulfilled) && !r.has(api.RequestEnded) })
		for _, r := range holding {
			deletes = append(deletes, deletion(api.KindRequest, r.name))
		}
		if len(deletes) > 0 {
			m := w.send(s, deployment.CapacityQueue, deletes...)
			for _, r := range holding {
				r.deletes = append(r.deletes, m)
			}
		}
		for _, c := range s.classes {
			remove(w, s, &c.history, api.KindNodeClass, c.name)
		}
		for _, q := range s.quotas {
			remove(w, s, &q.history, api.KindQuota, q.name)
		}
		for _, p := range s.pools {
			remove(w, s, &p.history, api.KindNodePool, p.name)
		}
	}
	w.settle()
}
