package disruption_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

const anyNumber = "budgets: [{nodes: 100%}], "

// world is on the fixture's catalog: m1.small has 2 CPUs for $0.10, m1.medium 4 for $0.21, and m1.large 16 for $0.90.
type world struct{ *podsim.World }

// newWorld takes machines such as "medium 1 1", which is an m1.medium with two pods of one CPU. Each pod is an app of its own.
func newWorld(t *testing.T, pool, template string, machines ...string) world {
	w := world{podsim.New(t, fixture.Catalog())}
	w.AddPool("default", pool, template)
	for _, text := range machines {
		words := strings.Fields(text)
		m := w.AddNode("default", "m1."+words[0], "a")
		for _, cpu := range words[1:] {
			w.Place(w.Deploy(fmt.Sprint("app-", len(w.Apps)), 0, podsim.Spec("cpu: "+cpu, "")), m, 1)
		}
	}
	w.Advance(time.Minute)
	return w
}

// describe returns a plan as "Underutilized 0 1 for $0.1; 2 SavesTooLittle", in which machines are named by their index.
func (w world) describe(plan disruption.Plan) string {
	index := func(id string) int {
		return slices.IndexFunc(w.Machines, func(m *podsim.Machine) bool { return m.ID == id })
	}
	var parts []string
	for _, move := range plan.Commands {
		text := string(move.Reason)
		for _, id := range move.Claims {
			text += fmt.Sprint(" ", index(id))
		}
		if len(move.Demands) > 0 {
			text += " for $" + api.Price(move.After).String()
		}
		parts = append(parts, text)
	}
	for _, b := range plan.Blocked {
		parts = append(parts, fmt.Sprint(index(b.Claim.ID), " ", b.Reason.Code))
	}
	return strings.Join(parts, "; ")
}

// These change the first machine, or its first pod.

func drift(w world) {
	w.Machines[0].Drift = state.Drift{Reason: "AMIDrift", Message: "a new image", Since: w.Now}
}

func expire(w world) {
	w.Machines[0].Expired, w.Machines[0].Spec.ExpireAfter = true, "1m"
}

func closeBudget(w world) { w.SetBudget(w.Apps[0], 0) }

func annotatePod(key, value string) func(world) {
	return func(w world) {
		p := w.Apps[0].Pods[0].DeepCopy()
		p.Annotations = map[string]string{key: value}
		w.Cluster.Set(p)
	}
}

var protect = annotatePod(scheduling.DoNotDisrupt, "true")

func notReady(machines int, since time.Duration) func(world) {
	return func(w world) {
		for _, m := range w.Machines[:machines] {
			w.EditNode(m, func(n *corev1.Node) {
				n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(w.Now.Add(-since))}}
			})
		}
	}
}

// each applies a change of the first machine to them all.
func each(change func(world)) func(world) {
	return func(w world) {
		for range w.Machines {
			change(w)
			w.Machines = append(w.Machines[1:], w.Machines[0])
		}
	}
}

func advance(d time.Duration) func(world) { return func(w world) { w.Advance(d) } }

func addPool(spec string) func(world) { return func(w world) { w.AddPool("other", spec, "") } }

func deletePool(now bool) func(world) {
	return func(w world) {
		w.DeletePool("default", state.Sent{Time: w.Now})
		w.Pool("default").DrainNow = now
	}
}

// terminate deletes the first pod, whose grace period ends after a while.
func terminate(grace time.Duration) func(world) {
	return func(w world) {
		p := w.Cluster.Pod("default", w.Apps[0].Pods[0].Name).DeepCopy()
		p.DeletionTimestamp = new(metav1.NewTime(w.Now.Add(grace)))
		w.Cluster.Set(p)
	}
}

func all(changes ...func(world)) func(world) {
	return func(w world) {
		for _, change := range changes {
			change(w)
		}
	}
}

func TestTheNextMoves(t *testing.T) {
	const full = "small 1900m"
	failBoots := func(w world) {
		w.UsageOf("default").BootFailures = state.BootFailures{Failed: 3, Config: w.ConfigVersionOf(w.Pool("default")), Resume: w.Now.Add(2 * time.Minute)}
	}
	for _, row := range []struct {
		name, limits, disruption, template, machines string
		given                                        func(world)
		want                                         string
		// next is when to evaluate again, if that is within the hour.
		next time.Duration
	}{
		{name: "a full machine stays", machines: full, want: "0 SavesTooLittle"},
		{name: "an empty one ends", machines: "small", want: "Empty 0"},
		{name: "a DaemonSet does not keep it", machines: "small", given: func(w world) { w.AddDaemonSet("agent", podsim.Spec("cpu: 100m", "")) }, want: "Empty 0"},
		{name: "pods move to spare room", machines: "small 500m, small 500m 500m", want: "Underutilized 0; 1 ExpectsPods", disruption: anyNumber},
		{name: "a cheaper machine", machines: "large 1", want: "Underutilized 0 for $0.1"},
		{name: "one is split into several", machines: "large 1900m 1900m 1900m", want: "Underutilized 0 for $0.31"},
		{name: "several are merged", machines: "small 1200m, small 1200m, small 1200m", disruption: anyNumber, given: advance(time.Hour), want: "Underutilized 0 1 2 for $0.21"},
		{name: "5% is too little", machines: "medium 1900m 1900m", want: "0 SavesTooLittle"},
		{name: "unless the pool says so", machines: "medium 1900m 1900m", disruption: "minimumSavings: 4%", given: advance(time.Hour), want: "Underutilized 0 for $0.2"},
		{name: "a move must save something", machines: full, disruption: "minimumSavings: 0%", want: "0 SavesTooLittle"},
		{name: "limits count both old and new", machines: "large 1", limits: "cpu: 16", want: "0 NoRoom"},
		{name: "spot needs a choice of types", machines: "medium 1", template: "requirements: []", want: "0 TooFewSpotTypes"},
		{name: "a pod that asks to count for nothing", machines: "small 1, medium 2", disruption: "consolidationPolicy: WhenEmpty",
			given: annotatePod(corev1.PodDeletionCost, "-2147483647"), want: "Empty 0; 1 ConsolidationPolicy"},

		{name: "WhenEmpty", machines: "large 1, small", disruption: anyNumber + "consolidationPolicy: WhenEmpty", want: "Empty 1; 0 ConsolidationPolicy"},
		{name: "Never", machines: "small", disruption: "consolidateAfter: Never", want: "0 ConsolidationPolicy"},
		{name: "consolidateAfter", machines: "small", disruption: "consolidateAfter: 5m", want: "0 ConsolidateAfter", next: 4 * time.Minute},
		{name: "which a pod's end restarts", machines: "small 1", disruption: "consolidateAfter: 30s", given: func(w world) { w.DeletePod(w.Apps[0].Pods[0]) },
			want: "0 ConsolidateAfter", next: 30 * time.Second},
		{name: "a machine that is joining", machines: full, given: func(w world) { w.Apps[0].Replicas++; w.LaunchPlanned() }, want: "0 SavesTooLittle; 1 NotOpen"},

		{name: "10% of the pool, the dearest first", machines: "small, large", want: "Empty 1; 0 BudgetClosed"},
		{name: "a budget for another reason", machines: "small", disruption: `budgets: [{nodes: "0", reasons: [Drifted]}]`, want: "Empty 0"},
		{name: "a budget on a schedule", machines: "small", disruption: `budgets: [{nodes: "0", schedule: "0 12 * * *", duration: 30m}]`, want: "0 BudgetClosed", next: 29 * time.Minute},
		{name: "a Node that is not Ready uses the budget", machines: full + ", small", given: notReady(1, 0), want: "0 BudgetClosed; 1 BudgetClosed", next: 30 * time.Minute},
		{name: "so does a move under way", machines: "large, small", given: func(w world) { w.Start(w.Decide().Commands[0]) }, want: "0 Busy; 1 BudgetClosed"},
		{name: "two moves do not count on the same room", machines: "small 1, small 1, small 500m 400m", disruption: anyNumber, given: func(w world) {
			w.EditNode(w.Machines[2], func(n *corev1.Node) { n.Annotations = map[string]string{scheduling.DoNotDisrupt: "true"} })
		}, want: "Underutilized 1; 0 SavesTooLittle; 2 DoNotDisrupt"},

		{name: "a protected pod", machines: "large 1", given: protect, want: "0 DoNotDisrupt"},
		{name: "protected for a time", machines: "large 1", given: annotatePod(scheduling.DoNotDisrupt, "10m"), want: "0 DoNotDisrupt", next: 9 * time.Minute},
		{name: "which is over", machines: "large 1", given: annotatePod(scheduling.DoNotDisrupt, "30s"), want: "Underutilized 0 for $0.1"},
		{name: "a PodDisruptionBudget", machines: "large 1", given: closeBudget, want: "0 PodDisruptionBudget"},
		{name: "a grace period is no licence to consolidate", machines: "large 1", template: "terminationGracePeriod: 1h", given: protect, want: "0 DoNotDisrupt"},

		{name: "drift", machines: full, given: drift, want: "Drifted 0 for $0.1"},
		{name: "drift that is only reported", machines: full, disruption: "onDrift: Report", given: drift, want: "0 SavesTooLittle"},
		{name: "drift that an edit may have undone", machines: full, given: all(drift, func(w world) { w.Pool("default").Checked = state.ConfigVersion{} }), want: "0 SavesTooLittle"},
		{name: "drift waits for a protected pod", machines: full, given: all(drift, protect), want: "0 DoNotDisrupt"},
		{name: "unless there is a grace period", machines: full, template: "terminationGracePeriod: 5m", given: all(drift, protect), want: "Drifted 0 for $0.1"},
		{name: "a long one has no room stand idle", machines: full, template: "terminationGracePeriod: 1h", given: all(drift, protect), want: "Drifted 0"},
		{name: "drift that must wait does not stop savings", machines: "large 1", disruption: `budgets: [{nodes: "0", reasons: [Drifted]}]`, given: drift, want: "Underutilized 0 for $0.1"},
		{name: "drift waits for room", machines: full, limits: "cpu: 2", given: drift, want: "0 NoRoom"},
		{name: "a roll halts when machines do not join", machines: full, given: all(drift, failBoots), want: "0 RollHalted", next: 2 * time.Minute},
		{name: "expiry heeds no budget or annotation", machines: full, disruption: `budgets: [{nodes: "0"}]`, given: all(expire, protect), want: "Expired 0", next: 30 * time.Minute},
		{name: "and at a limit goes one machine at a time", machines: full + ", " + full, limits: "cpu: 4", given: each(expire), want: "Expired 0; 1 NoRoom", next: 30 * time.Minute},
		{name: "and only once the last one's pods have a machine", machines: full, limits: "cpu: 2", want: "0 NoRoom", next: 10 * time.Minute,
			given: all(expire, func(w world) { w.UsageOf("default").Stranded = w.Now })},
		{name: "it waits a while for a pool that cannot launch", machines: full, given: all(expire, failBoots), want: "0 RollHalted", next: 2 * time.Minute},
		{name: "but not for ever", machines: full, given: all(expire, advance(time.Hour), failBoots), want: "Expired 0", next: 2 * time.Minute},
		{name: "after the pause one machine is tried", machines: full + ", " + full, disruption: anyNumber, given: all(each(drift), failBoots, advance(2*time.Minute)),
			want: "Drifted 0 for $0.1; 1 RollHalted"},
		{name: "a roll moves no pod onto a Node that has drifted too", machines: "small 500m, small 500m", given: each(drift), want: "Drifted 0 for $0.1; 1 BudgetClosed"},
		{name: "unless the limits leave no other way", machines: "small 500m, small 500m", limits: "cpu: 4", given: each(drift), want: "Drifted 0; 1 BudgetClosed"},
		{name: "maintenance heeds no budget", machines: full, disruption: `budgets: [{nodes: "0"}]`, want: "ScheduledMaintenance 0 for $0.1", given: func(w world) {
			w.ScheduleMaintenance(w.Machines[0].NodeClaim, state.MaintenanceNotice{Code: "reboot", Start: w.Now.Add(40 * time.Minute)})
		}},

		{name: "a deleted pool retires with room first, within its budget", machines: "small 500m, small 500m", given: all(addPool(""), deletePool(false)), want: "Deleted 0 for $0.1; 1 BudgetClosed"},
		{name: "its protected pods go last", machines: "small 1, small 1", given: all(addPool(""), deletePool(false), protect), want: "Deleted 1 for $0.1; 0 BudgetClosed"},
		{name: "it gives a renamed pool time to arrive", machines: "small 1", given: deletePool(false), want: "0 NoRoom", next: 15 * time.Second},
		{name: "pods that no pool can hold do not keep it", machines: "small 1", given: all(deletePool(false), advance(time.Minute)), want: "Deleted 0"},
		{name: "but a new static pool that is booting does", machines: "small 1", given: all(addPool("replicas: 1"), deletePool(false), advance(time.Minute)), want: "0 NoRoom"},
		{name: "so does a Node that has pods before it is initialized", machines: "small 1", want: "Deleted 0 for $0.1", given: all(addPool(""), deletePool(false), func(w world) {
			for _, m := range w.Machines {
				m.Ready, m.Node.Opened = time.Time{}, time.Time{}
			}
		})},
		{name: "with now, all go at once", machines: "small 1, small 1", given: all(addPool(""), deletePool(true)), want: "Deleted 0 1"},

		{name: "empty Nodes that are not Ready go first", machines: "small, small, small, small", given: notReady(2, time.Hour), want: "Empty 0; 1 TooManyUnhealthy; 2 BudgetClosed; 3 BudgetClosed"},
		{name: "but not while their pods may be running", machines: "small 1", given: all(terminate(-time.Minute), notReady(1, 0)), want: "0 BudgetClosed", next: 30 * time.Minute},
		{name: "a protected pod that is terminating", machines: "small 1", given: all(protect, terminate(6*time.Hour)), want: "0 DoNotDisrupt"},
		{name: "a pod whose grace period would be cut short", machines: "small 1", template: "terminationGracePeriod: 1m", given: terminate(10 * time.Minute), want: "0 Busy", next: 9 * time.Minute},
		{name: "one that has the time it needs", machines: "small 1", template: "terminationGracePeriod: 1m", given: terminate(30 * time.Second), want: "Empty 0"},

		{name: "a DaemonSet that holds headroom gives way", machines: full, want: "0 SavesTooLittle", given: func(w world) {
			w.AddDaemonSet("spare", podsim.Spec("cpu: 1", "priority: -5"))
			w.Advance(time.Minute)
		}},
		{name: "so does one that has been preempted", machines: "small 900m", want: "0 SavesTooLittle", given: func(w world) {
			w.Place(w.Deploy("urgent", 0, podsim.Spec("cpu: 1", "priority: 1000")), w.Machines[0], 1)
			w.AddDaemonSet("agent", podsim.Spec("cpu: 1", ""))
			w.Advance(time.Minute)
		}},
		{name: "a new DaemonSet gets a minute", machines: full, given: func(w world) { w.AddDaemonSet("agent", podsim.Spec("cpu: 1", "")) }, want: "0 SavesTooLittle", next: time.Minute},
		{name: "and then a larger machine", machines: full, want: "DaemonSetDoesNotFit 0 for $0.21", given: func(w world) {
			w.AddDaemonSet("agent", podsim.Spec("cpu: 1", ""))
			w.Advance(time.Minute)
		}},

		{name: "a Node that stays NotReady", machines: full, given: all(notReady(1, 30*time.Minute), protect), want: "Unhealthy 0 for $0.1"},
		{name: "even at the pool's limits", machines: full, limits: "cpu: 2", given: notReady(1, time.Hour), want: "Unhealthy 0"},
		{name: "failed status checks", machines: full, given: func(w world) { w.Machines[0].Impaired = w.Now.Add(-10 * time.Minute) }, want: "Unhealthy 0 for $0.1"},
		{name: "not when much of the pool is unhealthy", machines: full + ", " + full, given: notReady(2, time.Hour), want: "0 TooManyUnhealthy; 1 TooManyUnhealthy"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := newWorld(t, fmt.Sprintf("limits: {%s}, disruption: {%s}", row.limits, row.disruption), row.template, strings.Split(row.machines, ",")...)
			if row.given != nil {
				row.given(w)
			}
			plan := w.Decide()
			if got := w.describe(plan); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
			if got := plan.RequeueAt.Sub(w.Now); got != row.next && (row.next != 0 || got != time.Hour) {
				t.Errorf("the next evaluation is in %s, want %s", got, row.next)
			}
		})
	}
}

func TestTheCheckBeforeTheFirstEviction(t *testing.T) {
	arrive := func(machine int, cpu string) func(world) {
		return func(w world) { w.Place(w.Deploy("late", 0, podsim.Spec("cpu: "+cpu, "")), w.Machines[machine], 1) }
	}
	for _, row := range []struct {
		name, machines    string
		before, meanwhile func(world)
		notJoined         bool
		setback           string
		want              string
	}{
		{name: "nothing has changed", machines: "large 1"},
		{name: "the replacement has not joined", machines: "large 1", notJoined: true, want: "would have no place"},
		{name: "the replacement is ending", machines: "large 1", meanwhile: func(w world) { w.Interrupt(w.Machines[1]) }, want: "would have no place"},
		{name: "a pod has come that does not fit", machines: "large 1", meanwhile: arrive(0, "2"), want: "would have no place"},
		{name: "a pod has come that does", machines: "large 1", meanwhile: arrive(0, "500m")},
		{name: "the spare room has been taken", machines: "small 500m, small 500m 500m", meanwhile: arrive(1, "900m"), want: "would have no place"},
		{name: "a pod has been protected", machines: "large 1", meanwhile: protect, want: "do-not-disrupt"},
		{name: "a PodDisruptionBudget has closed", machines: "large 1", want: "allows no eviction", meanwhile: closeBudget},
		{name: "one that is only in use is waited for", machines: "large 1", want: "Launching", meanwhile: func(w world) {
			b := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "in-use"}}
			b.Spec.Selector, b.Status.ExpectedPods, b.Status.DesiredHealthy = &metav1.LabelSelector{}, 2, 1
			w.Cluster.Set(b)
		}},
		{name: "an expired machine waits for another try", machines: "small 1", before: expire, setback: "no capacity", want: "Undone no capacity"},
		{name: "until it is overdue", machines: "small 1", before: expire, meanwhile: advance(time.Hour), setback: "no capacity"},
		{name: "the pool's budget has closed", machines: "large 1", meanwhile: func(w world) { w.AddPool("default", `disruption: {budgets: [{nodes: "0"}]}`, "") }, want: "budgets"},
		{name: "the policy has changed", machines: "large 1", meanwhile: func(w world) { w.AddPool("default", "disruption: {consolidateAfter: Never}", "") }, want: "Never"},
		{name: "an empty machine has a pod", machines: "small", meanwhile: arrive(0, "1"), want: "no longer Empty"},
		{name: "so has a drifted one that had none", machines: "small, small 500m", want: "a pod has come", meanwhile: arrive(0, "1"), before: func(w world) {
			w.AddPool("default", "disruption: {consolidateAfter: Never, budgets: [{nodes: 1}]}", "")
			each(drift)(w)
		}},
		{name: "the drift has cleared", machines: "small 1", before: drift, meanwhile: func(w world) { w.Machines[0].Drift = state.Drift{} }, want: "no longer Drifted"},
		{name: "the replacement has drifted too", machines: "small 1", before: drift, meanwhile: each(drift), want: "moved twice"},
		{name: "a repair does not wait for room", machines: "small 1", before: notReady(1, time.Hour), notJoined: true},
		{name: "the machine has recovered", machines: "small 1", before: notReady(1, time.Hour), want: "no longer Unhealthy", meanwhile: func(w world) {
			w.EditNode(w.Machines[0], func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionTrue })
		}},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := newWorld(t, "disruption: {budgets: [{nodes: 2}]}", "", strings.Split(row.machines, ",")...)
			if row.before != nil {
				row.before(w)
			}
			move := w.Decide().Commands[0]
			w.Start(move)
			if !row.notJoined {
				w.JoinAll()
			}
			if row.meanwhile != nil {
				row.meanwhile(w)
			}
			c := disruption.Recheck(w.Txn, w.DisruptionInput(), move.Move, disruption.Replacements{Setback: row.setback})
			got := strings.TrimSpace(string(c.Next) + " " + c.Cause)
			if !strings.Contains(got, row.want) || row.want == "" && c.Next != state.Draining {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}

func TestNoMoveCountsOnRoomThatTheLargestPodWouldTake(t *testing.T) {
	w := newWorld(t, "disruption: {"+anyNumber+"minimumSavings: 0%}", "", "small 1")
	w.Place(w.Deploy("zonal", 0, podsim.Spec("cpu: 500m", "nodeSelector: {topology.kubernetes.io/zone: a}")), w.Machines[0], 1)
	for _, zone := range []string{"a", "b"} {
		resident := w.Deploy("resident-"+zone, 0, podsim.Spec("cpu: 800m", ""))
		resident.Template.Annotations = map[string]string{scheduling.DoNotDisrupt: "true"}
		w.Place(resident, w.AddNode("default", "m1.small", zone), 1)
	}
	w.Advance(time.Minute)
	if got, want := w.describe(w.Decide()), "0 SavesTooLittle; 1 DoNotDisrupt; 2 DoNotDisrupt"; got != want {
		t.Errorf("the plan is %q, want %q", got, want)
	}
}

func TestNoMoveCountsOnAPlaceThatAPendingReplicaWouldTake(t *testing.T) {
	for name, row := range map[string]struct {
		pending int
		given   func(world)
		want    string
	}{
		"drift with no pending replica": {0, drift, "Drifted 0; 1 DoNotDisrupt"},
		"drift":                         {1, drift, "0 NoRoom; 1 DoNotDisrupt"},
		"consolidation":                 {1, advance(time.Hour), "0 NoRoom; 1 DoNotDisrupt"},
		"expiry cannot wait":            {1, expire, "Expired 0; 1 DoNotDisrupt"},
	} {
		w := newWorld(t, "disruption: {"+anyNumber+"}", "", "large", "medium 1")
		w.EditNode(w.Machines[1], func(n *corev1.Node) { n.Annotations = map[string]string{scheduling.DoNotDisrupt: "true"} })
		web := w.Deploy("web-5d9c7", row.pending, podsim.Spec("cpu: 1", podsim.Affinity("podAntiAffinity", "web-5d9c7", podsim.Zone)+"nodeSelector: {topology.kubernetes.io/zone: a}"))
		web.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "5d9c7"
		w.Cluster.Set(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}})
		w.Place(web, w.Machines[0], 1)
		w.Schedule()
		w.Advance(time.Minute)
		row.given(w)
		if got := w.describe(w.Decide()); got != row.want {
			t.Errorf("%s: the plan is %q, want %q", name, got, row.want)
		}
	}
}

func TestAReplacementCannotBeLaunchedAtAPriceThatSavesTooLittle(t *testing.T) {
	w := newWorld(t, "", "", "medium 1")
	launch, _ := w.Planner.Next(w.Txn, w.Decide().Commands[0].Demands[0])
	if len(launch.Candidates) != 1 || launch.Candidates[0].Name != "m1.small" {
		t.Errorf("EC2 may choose from %+v", launch.Candidates)
	}
}

func TestSpotIsReplacedByCheaperSpotWhereThereIsAChoice(t *testing.T) {
	w := world{podsim.New(t, podsim.Catalog(3))}
	w.AddPool("default", "", "requirements: []")
	w.Place(w.Deploy("web", 0, podsim.Spec("cpu: 1", "")), w.AddNode("default", "c3.x16", "a"), 1)
	w.Advance(time.Minute)
	if got := w.describe(w.Decide()); got != "Underutilized 0 for $0.0304" {
		t.Errorf("got %q", got)
	}
}

func TestAMoveLaunchesNoMoreThanOneTransactionCanCheck(t *testing.T) {
	w := newWorld(t, "", "", slices.Repeat([]string{"large" + strings.Repeat(" 1900m", 8)}, 12)...)
	each(expire)(w)
	ending := 0
	for _, c := range w.Decide().Commands {
		if ending += len(c.Claims); c.Replacements > disruption.MaxReplacements {
			t.Errorf("a move has %d replacements", c.Replacements)
		}
	}
	if ending != 12 {
		t.Errorf("%d machines end", ending)
	}
}

func TestADeletedPoolsMachineWithNoNodeEndsWhateverElseAilsIt(t *testing.T) {
	w := newWorld(t, "", "", "small 1900m")
	w.Apps[0].Replicas++
	w.LaunchPlanned()
	w.Machines[1].Expired = true
	deletePool(false)(w)
	if got := w.describe(w.Decide()); !strings.HasPrefix(got, "Deleted 1;") {
		t.Errorf("got %q", got)
	}
}

func TestAnEmptyMachineGoesInSpiteOfTheBudgetOnlyIfItWasForTheStuckDrain(t *testing.T) {
	for name, row := range map[string]struct {
		prepare func(w world, empty *state.NodeClaim)
		want    string
	}{
		"one for other pods": {func(world, *state.NodeClaim) {}, "1 BudgetClosed"},
		"one for a pod that is held": {func(w world, empty *state.NodeClaim) {
			empty.Workloads = map[string]int{w.Cluster.Pod("default", w.Apps[0].Pods[0].Name).Shape: 1}
		}, "Unwanted 1"},
		"one from when the drain was evicting":   {func(w world, empty *state.NodeClaim) { empty.Launched = w.Now.Add(time.Second) }, "Unwanted 1"},
		"but not one from much later":            {func(w world, empty *state.NodeClaim) { empty.Launched = w.Now.Add(time.Hour) }, "1 BudgetClosed"},
		"a replacement whose own pods have gone": {func(_ world, empty *state.NodeClaim) { empty.Move = "m" }, "Unwanted 1"},
		"even in a pool that has been deleted": {func(w world, empty *state.NodeClaim) {
			empty.Move = "m"
			deletePool(false)(w)
		}, "Unwanted 1"},
	} {
		w := newWorld(t, "disruption: {budgets: [{nodes: '1'}]}", "", "small 1", "small")
		protect(w)
		stuck, empty := w.Machines[0].NodeClaim, w.Machines[1].NodeClaim
		stuck.Phase, stuck.Termination = api.ClaimDraining, &state.Termination{Reason: state.Underutilized, At: w.Now}
		stuck.Node.Stuck, empty.Launched = true, stuck.Launched.Add(time.Second)
		w.Moves = append(w.Moves, &state.Move{ID: "m", Pool: "default", Stage: state.Draining, Room: state.RoomForPods, Claims: []string{stuck.ID}})
		row.prepare(w, empty)
		if got := w.describe(w.Decide()); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}
