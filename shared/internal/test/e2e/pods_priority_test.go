package e2e

import (
	"testing"
	"time"
)

func TestAPodWhoseMachineAHigherPriorityTakesIsNotDelayed(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(twoCPUs, "limits: {cpu: 2}"))
		w.kubectl(app("batch", 1, "1500m"))
		w.Advance(5 * time.Second)
		w.kubectl(app("urgent", 1, "1500m", "priority: 1000"))
		for end := time.Now().Add(boot); w.readyPods("urgent") == 0 && time.Now().Before(end); {
			w.Advance(time.Second)
		}
		want(t, "the number of ready pods of the higher priority", w.readyPods("urgent"), 1)
		for _, why := range w.config().Cluster().Backoff {
			want(t, "whether the machine is held against the other pod", why.Code == "NodeUnsuitable", false)
		}
	})
}
