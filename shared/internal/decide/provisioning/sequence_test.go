package provisioning_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func TestAPackedRequestFillsItsLimitWhicheverTypeEC2Picks(t *testing.T) {
	for _, limit := range []int{20, 22, 32, 36} {
		t.Run(fmt.Sprint(limit, " CPUs"), func(t *testing.T) {
			w := fixture.New(t)
			w.AddPool("default", fmt.Sprintf("limits: {cpu: %d}", limit), "")
			r := w.AddRequest("job", "workloads: [{name: a, resources: {cpu: 1800m}}, {name: b, resources: {cpu: 15}}, {name: c, resources: {cpu: 1700m}}]")
			var sequence provisioning.LaunchSequence
			for r.Missing() > 0 {
				l, why := sequence.Next(w.Planner, w.Txn, []*state.Request{r}, provisioning.History{})
				if l != nil {
					sequence.Opened(l)
					slices.Reverse(l.Candidates) // EC2 picks the largest
				}
				w.Fill(l, why)
			}
		})
	}
}

func TestWorkloadsAreRefusedWholeIfOneCanNeverFit(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("default", "", "")
	r := w.AddRequest("job", "workloads: [{name: small, resources: {cpu: 1}}, {name: huge, resources: {cpu: 64}}]")
	if got := describe(w.Plan(r)); got != provisioning.NothingFits {
		t.Errorf("got %q", got)
	}
}

func TestRequestsShareACallOnlyIfItWouldBeTheSame(t *testing.T) {
	for spec, shared := range map[string]bool{
		"resources: {cpu: 2000m}, count: 7, lease: 1h": true,
		"resources: {cpu: 2}, tags: {job: other}":      false,
		"resources: {cpu: 2}, allOrNothing: true":      false,
		"resources: {cpu: 4}":                          false,
	} {
		w := fixture.New(t)
		a, b := w.AddRequest("a", "resources: {cpu: 2}"), w.AddRequest("b", spec)
		if got := provisioning.BatchKey(a) == provisioning.BatchKey(b); got != shared {
			t.Errorf("%s: shared is %t", spec, got)
		}
	}
}

func TestAConflictDoesNotPackTheWorkloadsAgain(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("default", "", "")
	r := w.AddRequest("job", "workloads: [{name: a, count: 3, resources: {cpu: 15}}, {name: b, count: 9, resources: {cpu: 1700m}}]")
	var sequence provisioning.LaunchSequence
	for r.Missing() > 0 {
		sequence.Next(w.Planner, w.Txn, []*state.Request{r}, provisioning.History{}) // its commit conflicts
		r.UID += "'"                                                                 // as when that commit would have created the request
		l, why := sequence.Next(w.Planner, w.Txn, []*state.Request{r}, provisioning.History{})
		if l == nil || l.Allocations[0].UID != r.UID {
			t.Fatalf("got %+v, %v, want a launch for the request as it is now", l, why)
		}
		sequence.Opened(l)
		w.Fill(l, why)
	}
	if sequence.Packings != 1 {
		t.Errorf("packed %d times", sequence.Packings)
	}
}
