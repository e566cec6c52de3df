package actions

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
)

func (w *world) startIn(repository string, count int, d time.Duration) []int64 {
	return w.GitHub.Start(githubsim.Workflow{Repository: repository, Labels: []string{linux}, Count: count, Duration: d})
}

func TestOneRepositorysMatrixDoesNotHoldUpAnothersJob(t *testing.T) {
	for name, test := range map[string]struct {
		edits  []string
		within time.Duration
	}{
		"a tenth of the runners is kept for it":    {nil, 10 * time.Second},
		"with too few for that, it gets the next":  {inProfile("maxRunners: 5"), 3 * time.Minute},
		"as it does when the pool is what is full": {[]string{"nodes: 100", "nodes: 5"}, 3 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.apply(test.edits...)
				w.startIn("demo/matrix", 130, 3*time.Minute)
				w.Advance(30 * time.Second)
				id := w.startIn("demo/small", 1, time.Minute)[0]
				w.Advance(test.within)
				if s := w.job(id); s.Phase == api.JobQueued {
					w.T.Errorf("after %s, the job is %+v", test.within, s)
				}
			})
		})
	}
}

func TestWithoutTheRightToPinRunnersAllJobsStillRun(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.Grant("administration", "")
		w.apply(inProfile("maxRunners: 3")...)
		ids := append(w.startIn("demo/a", 6, time.Minute), w.startIn("demo/b", 6, time.Minute)...)
		w.Advance(6 * time.Minute)
		w.expectConclusion("success", ids...)
		w.expectMachines(12, 12)
		w.expectNothingLeft()
	})
}

func TestJobsThatWaitForAScarceTypeDoNotUseUpMaxRunners(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(append(inProfile("maxRunners: 2"),
			"karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]", "node.kubernetes.io/instance-type, operator: In, values: [m5.large, m5.2xlarge]")...)
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{Type: "m5.2xlarge"}, 0)
		run := workflow(5)
		run.Labels = []string{linux + "/cpu=8"}
		scarce := w.GitHub.Start(run)
		for range 3 {
			w.Advance(2 * time.Minute)
			plain := w.start(1)[0]
			w.Advance(30 * time.Second)
			if s := w.job(plain); s.Phase != api.JobRunning {
				w.T.Fatalf("the plain job is %+v", s)
			}
			w.expectReason(scarce[4], "InsufficientCapacity", "")
		}
		w.Cloud.EC2.ClearCapacity()
		for range 60 {
			if w.Advance(10 * time.Second); len(w.live()) > 2 {
				w.T.Fatalf("there are %d machines", len(w.live()))
			}
		}
		w.expectConclusion("success", scarce...)
		w.expectNothingLeft()
	})
}
