package drain_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestWhenADrainCountsAsStuck(t *testing.T) {
	passing, lasting := drain.Refusal{Message: "in use"}, drain.Refusal{Message: "never", Lasting: true}
	for name, row := range map[string]struct {
		refusal        drain.Refusal
		blocked        time.Duration
		removed, stuck bool
	}{
		"pods that take long to end":             {blocked: time.Hour},
		"a budget that is in use":                {refusal: passing, blocked: 9 * time.Minute},
		"and stays so":                           {refusal: passing, blocked: 10 * time.Minute, stuck: true},
		"a budget that never opens, at first":    {refusal: lasting, blocked: 59 * time.Second},
		"and a minute later":                     {refusal: lasting, blocked: time.Minute, stuck: true},
		"an eviction starts the count once more": {refusal: lasting, blocked: time.Hour, removed: true},
	} {
		status := drain.Step{Refusal: row.refusal}.Status(state.NodeStatus{Blocked: now.Add(-row.blocked), Stuck: true}, row.removed, now)
		if status.Stuck != row.stuck || status.Blocked.IsZero() != (row.removed || row.refusal.Message == "") {
			t.Errorf("%s: the status is %+v", name, status)
		}
	}
}

func TestHowLongADrainCountsAsDeclined(t *testing.T) {
	ago := func(d time.Duration) time.Time { return now.Add(-d) }
	for name, row := range map[string]struct {
		declined, removed bool
		was, want         time.Time
		waiting           string
	}{
		"the first refusal":                   {declined: true, want: now, waiting: "now"},
		"a further one":                       {declined: true, was: ago(time.Minute), want: ago(time.Minute), waiting: "now"},
		"a passing one is forgotten":          {was: ago(5 * time.Second), waiting: "now"},
		"without room, the cause still shows": {was: ago(30 * time.Minute), want: ago(30 * time.Minute), waiting: "before"},
		"after an hour it gets room again":    {was: ago(time.Hour), waiting: "now"},
		"an eviction ends it":                 {declined: true, removed: true, was: ago(30 * time.Minute), waiting: "now"},
	} {
		was := state.NodeStatus{Waiting: "before", Blocked: ago(2 * time.Hour), Stuck: true, Declined: row.was}
		status := drain.Step{Refusal: drain.Refusal{Message: "now"}, Declined: row.declined}.Status(was, row.removed, now)
		if !status.Declined.Equal(row.want) || status.Waiting != row.waiting {
			t.Errorf("%s: the status is %+v", name, status)
		}
	}
}

func TestABudgetWithAnOldStatusHoldsAPodForNow(t *testing.T) {
	for name, status := range map[string]policyv1.PodDisruptionBudgetStatus{
		"a new budget":  {},
		"an edited one": {ObservedGeneration: 1, DisruptionsAllowed: 1, ExpectedPods: 2, DesiredHealthy: 1},
	} {
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: status}
		if got := drain.RefusalOf(&scheduling.Pod{Pod: &corev1.Pod{}}, []*policyv1.PodDisruptionBudget{budget}); got.Message == "" || got.Lasting {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
