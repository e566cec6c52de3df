package e2e

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/cost"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// wantCost holds a report to EC2's own record of the time from since on. Each machine may be counted two seconds
// too long: EC2 stops billing when it shuts down, and its claim goes when it is terminated.
func (w world) wantCost(by state.Dimension, since time.Time, nameOf func(ec2sim.Instance) string) {
	w.T.Helper()
	billed, slack := map[string]state.Cost{}, map[string]state.Cost{}
	for _, i := range w.launched() {
		start, end := i.Launched, i.Ended
		if start.Before(since) {
			start = since
		}
		if i.Live() {
			end = time.Now()
		}
		if rate, name := (state.Rate{Machines: 1, Price: i.HourlyPrice}), nameOf(i); end.After(start) {
			billed[name], slack[name] = billed[name].Plus(rate.Over(end.Sub(start)), 1), slack[name].Plus(rate.Over(2*time.Second), 1)
		}
	}
	report := must(w.store.Cost(w.T.Context(), by, since))
	want(w.T, "the number of items by "+string(by), len(report.Items), len(billed))
	for _, item := range report.Items {
		off := item.Plus(billed[item.Name], -1)
		if math.Abs(off.Dollars) > slack[item.Name].Dollars || math.Abs(off.Hours) > slack[item.Name].Hours {
			w.T.Errorf("%s %s cost %+v, and EC2 ran %+v", by, item.Name, item.Cost, billed[item.Name])
		}
	}
}

func byTag(key string) func(ec2sim.Instance) string {
	return func(i ec2sim.Instance) string {
		if value, ok := i.Tags[key]; ok {
			return value
		}
		return cost.Unattributed
	}
}

func TestCostIsEC2sRecordOfRunningTime(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		first := time.Now().Truncate(state.Day)
		check := func() {
			t.Helper()
			for _, since := range []time.Time{first, time.Now().Truncate(state.Day)} {
				w.wantCost(state.ByPool, since, byTag(tags.NodePool))
				w.wantCost(state.ByRequest, since, byTag("job"))
				w.wantCost(state.ByTag("team"), since, byTag("team"))
				w.wantCost(state.ByInstanceType, since, func(i ec2sim.Instance) string { return i.Type })
			}
		}
		job := func(name string, spec ...string) string {
			return request(name, append(spec, fmt.Sprintf("tags: {job: %s, team: %c}", name, name[0]))...)
		}
		w.apply(class(), pool(fewTypes), namedPool("spot", "."+spotOnly), namedPool("static", fewTypes, "replicas: 2"))
		time.Sleep(11 * time.Hour)
		w.crashAfter("CreateFleet")
		w.apply(job("a1", "count: 40", "nodePool: default", "lease: 30m"), job("b1", "count: 3", "nodePool: spot", "resources: {cpu: 8}"))
		w.Advance(5 * time.Minute)
		check()

		for i := range 60 { // more names than one transaction can total
			w.send(job(fmt.Sprint("c", i), "nodePool: default", fmt.Sprintf("lease: %dm", 20+i)))
		}
		w.Advance(3 * time.Minute)
		check()
		w.Advance(90 * time.Minute) // past midnight, and the last lease
		check()

		time.Sleep(2 * state.Day) // machines that only run are written nowhere
		w.Advance(30 * time.Minute)
		check()
		w.apply(deletion(api.KindRequest, "b1"))
		w.Advance(11 * time.Minute)
		want(t, "the ledger's length", len(must(store.Collect(w.store.Ledger(t.Context())))), 0)
		want(t, "the number of live machines", len(w.live()), 2)
		check()
	})
}

func TestACrashWhileTotallingCountsNothingTwice(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		var many []string
		for i := range tags.MaxUser - 1 {
			many = append(many, fmt.Sprintf("key%d: value", i))
		}
		w.apply(class("tags: {"+strings.Join(many, ", ")+"}"), pool(fewTypes))
		for i := range 4 {
			w.apply(request(fmt.Sprint("job", i), fmt.Sprintf("tags: {job: job%d}", i)))
		}
		for range 3 {
			time.Sleep(10 * time.Minute)
			before := len(must(store.Collect(w.store.Ledger(t.Context()))))
			w.crashAfter("TransactWriteItems")
			_ = w.Invoke("sweep")
			want(t, "whether the sweep folded anything", before == 0 || len(must(store.Collect(w.store.Ledger(t.Context())))) < before, true)
			w.wantCost(state.ByRequest, time.Now().Truncate(state.Day), byTag("job"))
			w.wantCost(state.ByTag("key7"), time.Now().Truncate(state.Day), byTag("key7"))
		}
	})
}

func TestAnEndedRequestShowsWhatItCost(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(fewTypes), request("job", "count: 3", "lease: 2h"))
		running := w.request("job")
		want(t, "the cost of a request that runs", running.Cost, 0)
		time.Sleep(118 * time.Minute)
		w.Advance(5 * time.Minute)
		got := w.wantRequest("job", api.Ended, "LeaseExpired").Cost
		if off := got - 2*running.HourlyPrice; off < 0 || off > running.HourlyPrice/1000 {
			t.Errorf("two hours at $%s cost $%s", running.HourlyPrice, got)
		}
	})
}
