package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
)

func TestASignalThatMeetsAHalfVisibleLaunchIsNotLost(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		var signalled string
		w.Cloud.DynamoDB.SetFaults(dynamosim.Faults{Seed: 1, BetweenWrites: func() {
			for _, i := range w.live() {
				if m := must(w.store.LookUpClaims(t.Context(), i.ID))[i.ID]; signalled == "" && m.Index.Pool != "" && m.Claim == nil {
					signalled = i.ID
					w.send(signal(i.ID, api.SignalDone))
					w.Deliver(deployment.InstanceQueue)
				}
			}
		}})
		requests := 0
		for ; signalled == "" && requests < 20; requests++ { // until the index entry turns visible before its claim
			w.apply(request(fmt.Sprint("job-", requests)))
		}
		w.Advance(30 * time.Minute)
		want(t, "whether a signal met half of a transaction", signalled != "", true)
		w.wantMachines(requests-1, requests)
	})
}

func TestAnEditThatMeetsAHalfVisibleLaunchDriftsItsMachine(t *testing.T) {
	for name, listed := range map[string]bool{"its claim is not listed yet": false, "it is listed, but not found by its id": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool())
				var unseen string
				w.Cloud.DynamoDB.SetFaults(dynamosim.Faults{Seed: 1, BetweenWrites: func() {
					usage := w.config().UsageOf("default")
					for _, i := range w.live() {
						found := must(w.store.LookUpClaims(t.Context(), i.ID))[i.ID]
						if unseen == "" && len(usage.InFlight) == 0 && (len(w.claims()) == usage.Machines) == listed && found.Claim == nil && (!listed || !found.IsPartial()) {
							unseen = i.ID
							w.send(class(disk("100Gi")))
							for delivered := 1; delivered > 0; {
								delivered = w.Deliver(deployment.NodeClassQueue)
							}
						}
					}
				}})
				for requests := 0; unseen == "" && requests < 40; requests++ { // until the items turn visible in that order
					w.apply(request(fmt.Sprint("job-", requests)))
				}
				w.Advance(2 * time.Minute)
				want(t, "whether an edit met half of a transaction", unseen != "", true)
				wantCondition(t, w.claim(unseen).Status.Conditions, api.Drifted, api.True, "NodeClassDrift")
			})
		})
	}
}
