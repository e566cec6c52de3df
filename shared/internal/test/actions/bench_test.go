//go:build unix

package actions

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
)

// callTime is what each call to AWS or GitHub takes. Queues and the bus deliver at once.
const callTime = 5 * time.Millisecond

// slow makes every call take callTime, and tells see of each call to AWS once it has taken effect.
func (w *world) slow(see func(awssim.Call)) {
	w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		time.Sleep(callTime)
		defer see(call)
		return serve(), nil
	}
	w.GitHub.Intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		time.Sleep(callTime)
		return next.RoundTrip(r)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for this process
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// TestAWarmStartMakesFewCalls counts the calls, one after another, from a job's webhook to its machine or its secret. It runs on the
// fake clock, so it is exact. With -v it also reports this process's CPU time over the same span, the simulators' included.
func TestAWarmStartMakesFewCalls(t *testing.T) {
	for _, test := range []struct {
		name    string
		edits   []string
		arrived func(awssim.Call) bool
	}{
		{"CreateFleet", nil, func(c awssim.Call) bool { return c.Action == "CreateFleet" }},
		{"a standby's secret", standby, func(c awssim.Call) bool { return strings.Contains(string(c.Body), "runner-secrets") }},
	} {
		seeded(t, 1, func(w *world) {
			w.apply(test.edits...)
			var waits, computes []time.Duration
			var once *sync.Once
			var began time.Time
			var used time.Duration
			w.slow(func(call awssim.Call) {
				if once != nil && test.arrived(call) {
					once.Do(func() { waits, computes = append(waits, time.Since(began)), append(computes, cpuTime()-used) })
				}
			})
			for range 11 {
				once = nil
				w.Advance(2*time.Minute + 7*time.Second)
				once, began, used = &sync.Once{}, time.Now(), cpuTime()
				w.start(1)
				w.Settle()
			}
			waits, computes = waits[1:], computes[1:] // the first is cold
			t.Logf("webhook to %s: calls take %s (at most %s), and computing %s", test.name, median(waits), slices.Max(waits), median(computes))
			if median(waits) > 40*callTime {
				t.Errorf("webhook to %s takes %d calls", test.name, median(waits)/callTime)
			}
		})
	}
}

// TestABurstStaysWithinGitHubsLimits has more jobs than GitHub registers in a minute. `make bench-github` gives it 1,000.
func TestABurstStaysWithinGitHubsLimits(t *testing.T) {
	t.Parallel()
	jobs := int(setting("FLEETWRIGHT_JOBS", 220))
	seeded(t, 1, func(w *world) {
		w.apply(append(inProfile("maxRunners: 2000"), "nodes: 100", "nodes: 1000", "hourlyPrice: 50", "hourlyPrice: 500")...)
		w.slow(func(awssim.Call) {})
		w.GitHub.Machines.Boot = 30 * time.Second
		w.GitHub.SetFaults(githubsim.Faults{Drop: 0.05, Delay: 5 * time.Second})
		run := workflow(jobs / 4)
		run.Duration = 10 * time.Minute
		for range 4 {
			w.GitHub.Start(run)
		}
		w.Advance(20 * time.Minute)
		var waits []time.Duration
		for _, j := range w.GitHub.Jobs() {
			if waits = append(waits, j.Started.Sub(j.Created)); j.Conclusion != "success" {
				t.Fatalf("job %d is %s", j.ID, j.Status)
			}
		}
		stats := w.GitHub.Stats()
		t.Logf("%d machines in %d fleets; waits of %s at the median and %s at most; %d calls to GitHub",
			len(w.Cloud.EC2.Instances()), w.fleets(), median(waits).Round(time.Second), slices.Max(waits).Round(time.Second), stats.Calls)
		if stats.RateLimited > 0 {
			t.Errorf("GitHub refused %d calls for their rate", stats.RateLimited)
		}
		w.expectMachines(jobs, jobs+jobs/50)
		w.expectNothingLeft()
	})
}
