package faultsim

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

const lotTag = "lot"

// lot is the requests that ask for the same kind of machine, and so may share launches.
// EC2 shows which lot a machine is for: each has its own tag, but for one that has none in a deployment without standbys.
type lot struct {
	tag       string
	ask       api.RequestSpec
	cpu, gpus int
	packed    bool
	requests  []*request
}

type request struct {
	name     string
	manifest *api.CapacityRequest
	sends    copies
	deletes  copies
	// most is how many machines it can take to fill the request, and least how few.
	most, least int
	// heard holds when each of its events first came.
	heard map[api.EventType]time.Time
	// created and reason are as its last event gave them.
	created time.Time
	reason  string
	// limited is when it was first said to wait for a limit.
	limited time.Time
}

// drawLot and drawRequest decide all that requests ask for.
func (w *world) drawLot(s *stack) *lot {
	d := w.dice
	l := &lot{cpu: oneOf(d, 1, 2, 2, 4), gpus: maybe(d, 0.12, 1)}
	l.ask = api.RequestSpec{
		NodePool:     maybe(d, 0.6, oneOf(d, those(s.pools, func(p *pool) bool { return !p.static && p.name != queuePool })...).name),
		Resources:    api.Resources{"cpu": api.Quantity(strconv.Itoa(l.cpu))},
		AllOrNothing: d.chance(0.15), MaxHourlyPrice: maybe(d, 0.1, api.Price(l.cpu*40_000)),
	}
	if l.gpus > 0 {
		l.ask.Resources[gpus.name] = "1"
	}
	if len(s.lots) > 0 || s.keepsStandby() {
		l.tag = strconv.Itoa(len(s.lots))
		l.ask.Tags = map[string]string{lotTag: l.tag}
		if l.packed = d.chance(0.2); l.packed {
			l.cpu, l.gpus, l.ask.Resources, l.ask.AllOrNothing = 1, 0, nil, false
		}
	}
	s.lots = append(s.lots, l)
	return l
}

func (w *world) drawRequest(s *stack, l *lot) *request {
	d, spec := w.dice, l.ask
	spec.Count = oneOf(d, 1, 1, 1, 2, 3)
	spec.Deadline = duration(oneOf(d, 0, 30*time.Second, 5*time.Minute, 5*time.Minute, 15*time.Minute, 15*time.Minute))
	spec.Lease = duration(maybe(d, 0.25, oneOf(d, 2*time.Minute, 12*time.Minute)))
	r := &request{name: fmt.Sprintf("job-%d", len(s.requests)), most: spec.Count, least: spec.Count, heard: map[api.EventType]time.Time{}}
	if l.packed { // no machine holds two large replicas
		spec.Count, spec.Workloads = 0, []api.Workload{
			{Name: "large", Count: spec.Count, Resources: api.Resources{"cpu": "2500m"}},
			{Name: "small", Count: 3, Resources: api.Resources{"cpu": "700m"}},
		}
		r.most += 3
	}
	r.manifest = &api.CapacityRequest{TypeMeta: api.TypeOf(api.KindRequest), Metadata: api.ObjectMeta{Name: r.name}, Spec: spec}
	if d.chance(0.15) {
		r.manifest.Metadata = api.ObjectMeta{GenerateName: "generated-"}
	}
	if d.chance(0.03) {
		r.manifest.Metadata.Annotations = map[string]string{"padding": d.text(15_000)}
		w.tally[largeInputs]++
	}
	s.requests, l.requests = append(s.requests, r), append(l.requests, r)
	return r
}

func (r *request) generated() bool { return r.manifest.Metadata.GenerateName != "" }

// ask sends new requests of one lot, in one message or in several at once.
func (w *world) ask(s *stack) {
	var l *lot
	if len(s.lots) > 0 && w.chance(0.3) {
		l = oneOf(w.dice, s.lots...)
	}
	if l == nil || l.ask.AllOrNothing || l.ask.NodePool == queuePool {
		l = w.drawLot(s)
	}
	batch := []*request{w.drawRequest(s, l)}
	for !l.ask.AllOrNothing && len(batch) < 3 && w.chance(0.3) {
		batch = append(batch, w.drawRequest(s, l))
	}
	if r := batch[0]; !r.generated() && w.chance(0.06) {
		w.deleteRequest(s, r)
		w.after(w.span(time.Millisecond, 20*time.Second), func() { w.submit(s, r) })
		batch = batch[1:]
	}
	if len(batch) > 1 && w.chance(0.5) {
		w.submit(s, batch...)
		return
	}
	for _, r := range batch {
		w.submit(s, r)
	}
}

func (w *world) submit(s *stack, requests ...*request) {
	var manifests []api.Manifest
	for _, r := range requests {
		manifests = append(manifests, r.manifest)
	}
	m := w.send(s, deployment.CapacityQueue, manifests...)
	for i, r := range requests {
		w.tally.countIf(requestsSent, len(r.sends) == 0)
		w.tally.countIf(deletesFirst, len(r.sends) == 0 && r.deletes.acknowledgedBy(m.sent))
		if r.sends = append(r.sends, m); r.generated() {
			r.name = route.GeneratedName(r.manifest.Metadata.GenerateName, m.id, i)
			w.tally[generatedNames]++
		}
	}
}

func (w *world) deleteRequest(s *stack, r *request) {
	r.deletes = append(r.deletes, w.send(s, deployment.CapacityQueue, deletion(api.KindRequest, r.name)))
}

// reuseName asks for something else under a name that is taken.
func (w *world) reuseName(s *stack, r *request) {
	other := *r.manifest
	other.Metadata, other.Spec.Count = api.ObjectMeta{Name: r.name}, other.Spec.Count+1
	w.send(s, deployment.CapacityQueue, &other).invalid = true
}

// replicasOn counts a workload's replicas on machines.
func replicasOn(machines []*machine, workload string) (n int) {
	for _, m := range machines {
		n += m.workloads[workload]
	}
	return n
}

func (r *request) has(t api.EventType) bool { return !r.heard[t].IsZero() }

// mayLaunch reports whether the request was sent, and not after its Delete had been taken.
func (r *request) mayLaunch() bool {
	return len(r.sends) > 0 && !r.deletes.acknowledgedBy(r.sends.sent())
}

// mayStopAt returns the earliest time at which the request could give up machines that were first launched at a time.
func (r *request) mayStopAt(firstLaunch time.Time) time.Time {
	stop, spec := r.deletes.sent(), r.manifest.Spec
	if !r.has(api.RequestFulfilled) {
		deadline := time.Hour
		if spec.Deadline != "" {
			deadline = spec.Deadline.Value()
		}
		stop = earliest(stop, r.sends.sent().Add(deadline))
	}
	if lease := spec.Lease.Value(); lease > 0 {
		end := firstLaunch.Add(lease)
		for _, m := range r.sends {
			// Within a second of the copy before, the bus's coarse time may hide a renewal.
			if renewed := m.sent.Add(lease - 2*time.Second); by(m.acknowledged, end) && renewed.After(end) {
				end = renewed
			}
		}
		stop = earliest(stop, end)
	}
	return stop
}

// earliest returns the first of the times that are set.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
