package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestARollThatCannotLaunchDoesNotKeepAMachineThatMustGo(t *testing.T) {
	for name, c := range map[string]struct {
		pool    []string
		befalls func(w world, id string)
	}{
		"it expires":              {[]string{".expireAfter: 20m"}, func(world, string) {}},
		"it fails a status check": {nil, func(w world, id string) { w.Cloud.EC2.SetImpaired(id, ec2sim.SystemCheck, true) }},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), rolling("1", "[{nodes: 1}]", c.pool...))
				w.cooperate()
				id := w.live()[0].ID
				w.Cloud.EC2.SetCapacity(ec2sim.Pool{}, 0)
				w.apply(class("userData: echo edited"))
				want(t, "the number of moves", len(w.Events(api.MoveStarted)), 1)
				c.befalls(w, id)
				w.Advance(time.Hour)
				want(t, "whether it is live", w.instance(id).Live(), false)
			})
		})
	}
}

func TestAPodThatIsAlreadyEndingKeepsItsTimeUntilItsMachinesDeadline(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved, ".terminationGracePeriod: 5m"))
		w.kubectl(`{apiVersion: v1, kind: Pod, metadata: {name: job, labels: {app: job}}, spec: {terminationGracePeriodSeconds: 3600,
			containers: [{name: job, lifecycle: {preStop: {sleep: {seconds: 3000}}}}]}}`)
		w.Advance(boot)
		w.Cluster.Delete(w.podsOf("job")[0])
		w.Advance(10 * time.Minute)
		w.apply(deletion(api.KindNodeClaim, w.live()[0].ID))
		deadline := w.claims()[0].Metadata.DeletionTimestamp.Add(5 * time.Minute)
		w.Advance(4 * time.Minute)
		pods := w.podsOf("job")
		if len(pods) != 1 || pods[0].Status.Phase != corev1.PodRunning || deadline.Sub(pods[0].DeletionTimestamp.Time).Abs() > 2*time.Second {
			t.Errorf("the pod should run until %s, and is %+v", deadline, pods)
		}
	})
}
