package faultsim

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// faults is how unkind a seed's AWS is. Each seed leaves some faults out, so that they do not hide the rest.
type faults struct {
	// The chance of each fault, by message and by call.
	duplicate, late, reorder, call float64
	callFaults                     []counter

	slowestCall, slowestPoll time.Duration
	// fleetTime is how long CreateFleet takes, even once the faults have stopped.
	fleetTime time.Duration
	// outage is a service or an action whose every call meets outageFault, until outageEnd.
	outage      string
	outageFault counter
	outageEnd   time.Time
}

var callFaults = []counter{crashesBefore, crashesAfter, lostCalls, lostReplies, lateEffects, throttles, serverErrors, stalls}

// strikes is chance, until the faults stop.
func (w *world) strikes(p float64) bool { return !w.calm && w.chance(p) }

// runWithFaults draws the faults, and runs the workload under them.
func (w *world) runWithFaults(workload time.Duration) {
	w.drawFaults()
	length := workload + w.span(time.Second, 5*time.Minute)
	if w.chance(0.1) { // for longer than a token is trusted, or even remembered
		long := oneOf(w.dice, 35*time.Minute, 80*time.Minute)
		w.startOutage("CreateFleet", oneOf(w.dice, lostReplies, lostReplies, lostCalls), long)
		length = max(length, long)
	} else if w.chance(0.25) {
		w.after(w.span(time.Second, length), func() {
			what := oneOf(w.dice, "ec2", "dynamodb", "sqs", "events", "iam", "CreateFleet", "DescribeInstances", "TerminateInstances")
			w.startOutage(what, oneOf(w.dice, lostReplies, throttles, serverErrors), w.span(5*time.Second, 5*time.Minute))
		})
	}
	// The sweep is the dearest part of a seed, and no promise depends on how often it runs.
	for at := w.span(10*time.Second, time.Minute); at < length; at += max(time.Minute, w.span(at/3, at)) {
		w.after(at, w.sweep)
	}
	w.run(length)
	w.stopFaults()
}

func (w *world) startOutage(what string, fault counter, length time.Duration) {
	w.log("outage of %s for %s: %s", what, length, fault)
	w.faults.outage, w.faults.outageFault, w.faults.outageEnd = what, fault, time.Now().Add(length)
}

func (w *world) drawFaults() {
	d := w.dice
	w.faults = faults{
		duplicate: oneOf(d, 0, 0.05, 0.2), late: oneOf(d, 0, 0.05, 0.2), reorder: oneOf(d, 0, 0.5), call: oneOf(d, 0.005, 0.02, 0.06),
		slowestCall: oneOf(d, 20*time.Millisecond, 300*time.Millisecond, 2*time.Second), slowestPoll: oneOf(d, 50*time.Millisecond, 2*time.Second),
		fleetTime: oneOf(d, 0, 2*time.Second, 2*time.Second, 8*time.Second),
	}
	if w.cluster != nil {
		w.faults.call /= 3 // a cycle makes more calls than other invocations do
	}
	for _, fault := range callFaults {
		if d.chance(0.6) {
			w.faults.callFaults = append(w.faults.callFaults, fault)
		}
	}
	ec2 := ec2sim.Settings{
		Throttle: d.chance(0.3), EmptyPages: d.chance(0.1), SpotRoleMissing: d.chance(0.05),
		InstanceDelay: maybe(d, 0.4, d.span(time.Second, 5*time.Minute)), TemplateDelay: maybe(d, 0.2, d.span(100*time.Millisecond, 10*time.Second)),
		TokenLifetime: maybe(d, 0.5, time.Hour), LateReplayFails: d.chance(0.5), RefusalBindsToken: d.chance(0.5),
		CallInProgressFor: maybe(d, 0.5, d.span(100*time.Millisecond, 30*time.Second)),
	}
	w.cloud.EC2.Configure(func(s *ec2sim.Settings) { *s = ec2 })
	w.cloud.IAM.SetProfileDelay(maybe(d, 0.2, d.span(time.Second, 20*time.Second)))

	conflict, lostEvent, refusedEvent := maybe(d, 0.4, 0.02), oneOf(d, 0, 0, 0.2, 1), maybe(d, 0.3, 0.1)
	lag := maybe(d, 0.4, d.span(time.Second, 3*time.Minute))
	w.cloud.DynamoDB.SetFaults(dynamosim.Faults{
		IndexLag: lag, ReadLag: lag, Overlap: maybe(d, 0.3, 10*time.Millisecond), UnprocessedRate: maybe(d, 0.2, 0.2), Seed: d.Uint64(),
		BetweenWrites: maybe(d, 0.4, w.holdTransaction),
		Conflict:      func(dynamosim.Key) bool { return w.strikes(conflict) },
	})
	w.cloud.Events.SetFaults(eventsim.Faults{
		Fail: func(e eventsim.Event) bool { return e.Source == api.EventSource && w.strikes(refusedEvent) },
		Drop: func(e eventsim.Event) bool {
			if e.Bus != eventsim.DefaultBus {
				w.heard = append(w.heard, e)
			} else if w.strikes(lostEvent) {
				w.tally[lostEvents]++
				return true
			}
			return false
		},
	})
	w.tally.countIf(staleIndexes, lag > 0)
	w.tally.countIf(lateVisibility, ec2.InstanceDelay > 0)
	w.log("faults %+v; EC2 %+v; index lag %s, conflicts %v, lost events %v", w.faults, ec2, lag, conflict, lostEvent)
}

// holdTransaction now and then lets everyone else go on while a transaction is half visible.
// The scheduler is serving that call, so it runs within itself.
func (w *world) holdTransaction() {
	if w.strikes(0.03) {
		w.tally[halfVisible]++
		w.log("a transaction is half visible")
		w.run(w.span(w.faults.slowestCall/4, 4*w.faults.slowestCall))
	}
}

// stopFaults leaves the switches about tokens as they are, since those are how EC2 is.
func (w *world) stopFaults() {
	w.log("the faults stop")
	w.calm, w.calmSince, w.faults.slowestCall = true, time.Now(), 20*time.Millisecond
	w.tally[conflicts] += w.cloud.DynamoDB.Usage().Conflicts
	w.cloud.DynamoDB.SetFaults(dynamosim.Faults{})
	w.cloud.IAM.SetProfileDelay(0)
	w.cloud.EC2.Configure(func(s *ec2sim.Settings) { s.InstanceDelay, s.TemplateDelay, s.SpotRoleMissing = 0, 0, false })
	w.cloud.EC2.ClearBootFailures()
	w.endShortages()
}

func (w *world) endShortages() {
	w.cloud.EC2.ClearCapacity()
	w.cloud.EC2.SetQuota(ec2sim.OnDemand, ec2sim.Unlimited)
	w.cloud.EC2.SetQuota(ec2sim.Spot, ec2sim.Unlimited)
	for _, subnet := range w.cloud.Subnets {
		w.cloud.EC2.SetFreeAddresses(subnet, 1000)
	}
}

func (w *world) drawFault(k *worker, c *call) counter {
	rate := w.faults.call
	if c.Action == "CreateFleet" {
		rate = 0.1 + 5*rate // it is where the most is at stake
	} else if c.Service == kubesim.Service && c.writes() {
		rate = 0.05 + 3*rate
	}
	if w.cluster != nil {
		if fault := w.drawClusterFault(k, c); fault != "" {
			return fault
		}
	}
	switch out := w.faults.outage; {
	case w.calm:
	case (out == c.Service || out == c.Action) && time.Now().Before(w.faults.outageEnd) && !c.dryRun():
		return w.faults.outageFault
	case len(w.faults.callFaults) > 0 && w.chance(rate):
		return oneOf(w.dice, w.faults.callFaults...)
	}
	return ""
}

func (c *call) dryRun() bool {
	return c.Service == "ec2" && bytes.Contains(c.Body, []byte("DryRun=true"))
}

// route decides when a parked call arrives and what befalls it. The latencies are what interleave the workers.
func (w *world) route(k *worker, c *call) {
	c.invocation = k.current
	in, fault, latency := k.current, w.drawFault(k, c), w.span(time.Millisecond, w.faults.slowestCall)
	if c.Action == "CreateFleet" {
		latency += w.faults.fleetTime
	}
	if fault == stalls {
		latency = w.span(time.Second, 3*time.Minute)
	}
	in.metFault = in.metFault || fault != ""
	w.after(latency, func() {
		if c.ctx.Err() != nil {
			return // its worker is dead
		}
		if fault != "" {
			w.log("%s %s meets a fault: %s", k.name, c.Action, fault)
			w.tally[fault]++
		}
		if fault == crashesBefore || fault == crashesAfter {
			w.countCrash(k, c)
		}
		switch fault {
		case crashesBefore:
			in.kill(errCrash)
		case crashesAfter:
			w.serve(k, c).Body.Close()
			in.kill(errCrash)
		case lostCalls:
			c.answer <- nil
		case lostReplies:
			w.serve(k, c).Body.Close()
			c.answer <- nil
		case lateEffects:
			c.answer <- nil
			w.after(w.span(10*time.Millisecond, 20*time.Second), func() { w.serve(k, c).Body.Close() })
		case throttles:
			c.answer <- c.refusal(fault)
		case serverErrors:
			if w.chance(0.5) {
				w.serve(k, c).Body.Close()
			}
			c.answer <- c.refusal(fault)
		default:
			c.answer <- w.serve(k, c)
		}
	})
}

// serve lets a call take effect, and holds its deployment to account for whatever changes.
func (w *world) serve(k *worker, c *call) *http.Response {
	response := c.serve()
	w.tally[calls]++
	w.logCall(k.name, c.Call, response.StatusCode)
	switch {
	case c.Service == kubesim.Service:
		w.checkClusterCall(c, response.StatusCode)
	case c.Action == "CreateFleet" && !c.dryRun():
		form := must(url.ParseQuery(string(c.Body)))
		token := form.Get("ClientToken")
		if !w.called[token] {
			w.checkVariety(k.stack, form)
		}
		if response.StatusCode != http.StatusOK || bytes.Contains(peek(response), []byte("<errorCode>")) {
			w.refused = time.Now()
		}
		w.tally.countIf(replays, w.called[token])
		w.replayRefused = w.replayRefused || w.calm && w.called[token] && response.StatusCode == http.StatusBadRequest
		w.called[token] = true
	case c.Action == "DescribeInstanceStatus":
		w.noteStatus(c.invocation, peek(response))
	case c.Action == "DescribeInstances":
		w.tally.countIf(tagSettlements, bytes.Contains(c.Body, []byte("fleetwright%3Alaunch")))
	}
	w.observe(k.stack)
	return response
}

// peek returns a response's body, and leaves it to be read again.
func peek(response *http.Response) []byte {
	body := must(io.ReadAll(response.Body))
	response.Body = io.NopCloser(bytes.NewReader(body))
	return body
}
