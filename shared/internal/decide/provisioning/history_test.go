package provisioning_test

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestWhatADemandLearnsFromItsCalls(t *testing.T) {
	const filled compute.Cause = ""
	short := compute.InsufficientCapacity
	for _, test := range []struct {
		name                      string
		calls                     []compute.Cause
		stops, spotLast, routeOut bool
	}{
		{name: "filled calls go on", calls: []compute.Cause{filled, filled}},
		{name: "a throttled first call stops", calls: []compute.Cause{compute.Throttled}, stops: true},
		{name: "a throttle after a launch goes on", calls: []compute.Cause{filled, compute.Throttled}},
		{name: "a spot shortage puts on-demand first", calls: []compute.Cause{short}, spotLast: true},
		{name: "six empty calls stop", calls: []compute.Cause{short, short, short, short, short, short}, spotLast: true, stops: true},
		{name: "a refusal rules its route out", calls: []compute.Cause{compute.Other}, routeOut: true},
		{name: "a missing template is made again once", calls: []compute.Cause{compute.TemplateMissing}},
		{name: "but not twice", calls: []compute.Cause{compute.TemplateMissing, compute.TemplateMissing}, stops: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			var history provisioning.History
			var stop state.Reason
			for _, cause := range test.calls {
				result := &compute.Result{Failures: []compute.Failure{{Cause: cause}}}
				if cause == filled {
					result = &compute.Result{Instances: make([]compute.LaunchedInstance, 1)}
				}
				template := state.ClaimTemplate{Pool: "default", Labels: requirement.Labels{requirement.CapacityType: "spot"}}
				stop = history.Record(&state.Launch{Call: compute.Call{Count: 1}, ClaimTemplate: template, Result: result})
			}
			if stop.Code != "" != test.stops || history.SpotLast != test.spotLast || len(history.Failed) > 0 != test.routeOut {
				t.Errorf("stop is %+v, and the history %+v", stop, history)
			}
		})
	}
}
