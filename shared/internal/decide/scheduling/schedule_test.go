package scheduling_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

const zone, hostname = podsim.Zone, podsim.Hostname

// describe returns a plan as "m1.small in a, m1.small; 2 LimitReached". It names a zone that is pinned, and a pool other than the default.
func describe(plan scheduling.Plan) string {
	var machines []string
	for i, d := range plan.Demands {
		text := strings.TrimPrefix(d.Pool+"/", "default/") + plan.Offerings[i].Name
		for _, r := range d.Requirements {
			if r.Key == zone {
				text += " in " + r.Values[0]
			}
		}
		machines = append(machines, slices.Repeat([]string{text}, d.Count)...)
	}
	slices.Sort(machines)
	text := strings.Join(machines, ", ")
	if n := len(plan.Unplaced); n > 0 {
		text += fmt.Sprintf("; %d %s", n, plan.Unplaced[0].Reason.Code)
	}
	return text
}

func containers(requests string) []corev1.Container { return podsim.Spec(requests, "").Containers }

func withPort(spec corev1.PodSpec) corev1.PodSpec {
	spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
	return spec
}

// addClaim adds the claim "data", bound to a volume in a zone, or with no zone unbound.
func addClaim(w *podsim.World, inZone string, mode storagev1.VolumeBindingMode) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data"}}
	claim.Spec.StorageClassName = new("ebs")
	w.Cluster.Set(&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "ebs"}, Provisioner: "ebs.csi.aws.com", VolumeBindingMode: &mode,
		AllowedTopologies: []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: []string{"b"}}}}},
	})
	if inZone != "" {
		claim.Spec.VolumeName = "disk"
		w.Cluster.Set(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "disk", Labels: map[string]string{zone: inZone}}})
	}
	w.Cluster.Set(claim)
}

func TestTheMachinesForPendingPods(t *testing.T) {
	const (
		tainted = "taints: [{key: team, effect: NoSchedule}]"
		mounts  = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"
		prefers = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: " + zone + ", operator: In, values: [c]}]}}]}}"
	)
	daemon := func(spec corev1.PodSpec) func(*podsim.World) {
		return func(w *podsim.World) { w.AddDaemonSet("agent", spec) }
	}
	onlyA := func(w *podsim.World) { w.Class("default").Status.Subnets = w.Class("default").Status.Subnets[:1] }
	running := func(name, fields string) func(*podsim.World) {
		return func(w *podsim.World) {
			w.Place(w.Deploy(name, 0, podsim.Spec("cpu: 1900m", fields)), w.AddNode("default", "m1.small", "b"), 1)
		}
	}
	for _, row := range []struct {
		name, pool, template string
		replicas             int
		requests, fields     string
		edit                 func(*corev1.PodSpec)
		given                func(*podsim.World)
		want, says           string
	}{
		{name: "the cheapest that holds it", requests: "cpu: 1", want: "m1.small"},
		{name: "several small machines where they cost less than one large", replicas: 4, requests: "cpu: 1900m", want: "m1.small, m1.small, m1.small, m1.small"},
		{name: "one machine where sharing it costs less", replicas: 3, requests: "cpu: 1200m", want: "m1.medium"},
		{name: "a GPU only when asked for", requests: "nvidia.com/gpu: 1", want: "g1.medium"},
		{name: "overhead counts", requests: "cpu: 1", fields: "overhead: {cpu: 1}", want: "m1.medium"},
		{name: "an init container counts alone", requests: "cpu: 1", edit: func(s *corev1.PodSpec) { s.InitContainers = containers("cpu: 1500m") }, want: "m1.small"},
		{
			name: "a sidecar counts beside the containers", requests: "cpu: 1", want: "m1.medium",
			fields: "initContainers: [{name: s, restartPolicy: Always, resources: {requests: {cpu: 1500m}}}]",
		},
		{name: "too large", requests: "cpu: 64", want: "; 1 NoInstanceTypeFits", says: "ask for less"},
		{name: "an unknown device", requests: "example.com/dongle: 1", want: "; 1 NoInstanceTypeFits", says: "example.com/dongle"},
		{name: "resource claims are reported", requests: "cpu: 1", fields: "resourceClaims: [{name: c}]", want: "; 1 Unsupported"},

		{name: "a DaemonSet takes its share", requests: "cpu: 1", given: daemon(podsim.Spec("cpu: 1", "")), want: "m1.medium"},
		{name: "but not where it does not run", requests: "cpu: 1", given: daemon(podsim.Spec("cpu: 1", "nodeSelector: {"+zone+": a}")), want: "m1.small in b"},
		{name: "nor past a taint", template: tainted, requests: "cpu: 1", fields: "tolerations: [{key: team, operator: Exists}]", given: daemon(podsim.Spec("cpu: 1", "")), want: "m1.small"},
		{name: "a DaemonSet holds its port", edit: func(s *corev1.PodSpec) { withPort(*s) }, given: daemon(withPort(podsim.Spec("", ""))), want: "; 1 NoInstanceTypeFits", says: "host ports"},
		{name: "a host port takes a machine each", replicas: 2, edit: func(s *corev1.PodSpec) { withPort(*s) }, want: "m1.small, m1.small"},

		{name: "a selector", fields: "nodeSelector: {node.kubernetes.io/instance-type: m1.large, " + zone + ": c}", want: "m1.large in c"},
		{name: "a selector that no pool meets", fields: "nodeSelector: {team: ml}", want: "; 1 NoInstanceTypeFits", says: "requirement team"},
		{name: "a label that the pool leaves open", template: "requirements: [{key: team, operator: In, values: [ci, ml]}]", fields: "nodeSelector: {team: ml}", want: "m1.small"},
		{name: "a taint", template: tainted, want: "; 1 NoInstanceTypeFits", says: "add a toleration"},
		{name: "a preference is met", fields: prefers, want: "m1.small in c"},
		{name: "and dropped if it cannot be", given: onlyA, fields: prefers, want: "m1.small in a"},

		{name: "a spread takes every zone", replicas: 4, fields: podsim.Spread("web", zone), want: "m1.small in a, m1.small in b, m1.small in c"},
		{name: "but only the class's", given: onlyA, replicas: 3, fields: podsim.Spread("web", zone), want: "m1.small in a"},
		{name: "and counts the pods that run", given: func(w *podsim.World) {
			running("api", podsim.Spread("api", zone))(w)
			w.Apps[1].Replicas = 3
			w.Apps[0].Replicas = 0
		}, want: "m1.small in a, m1.small in c"},
		{name: "anti-affinity by host", replicas: 2, fields: podsim.Affinity("podAntiAffinity", "web", hostname), want: "m1.small, m1.small"},
		{
			name: "anti-affinity runs out of zones", replicas: 4, fields: podsim.Affinity("podAntiAffinity", "web", zone),
			want: "m1.small in a, m1.small in b, m1.small in c; 1 NoInstanceTypeFits", says: "anti-affinity",
		},
		{
			name: "a running pod repels", requests: "cpu: 1", fields: "nodeSelector: {" + zone + ": b}", given: running("db", podsim.Affinity("podAntiAffinity", "web", zone)),
			want: "; 1 NoInstanceTypeFits",
		},
		{name: "affinity follows a running pod", requests: "cpu: 1", fields: podsim.Affinity("podAffinity", "db", zone), given: running("db", ""), want: "m1.small in b"},
		{name: "pods that attract each other share a machine", replicas: 4, requests: "cpu: 1900m", fields: podsim.Affinity("podAffinity", "web", hostname), want: "m1.large"},

		{name: "a bound volume's zone", fields: mounts, given: func(w *podsim.World) { addClaim(w, "c", storagev1.VolumeBindingImmediate) }, want: "m1.small in c"},
		{name: "a storage class's zones", fields: mounts, given: func(w *podsim.World) { addClaim(w, "", storagev1.VolumeBindingWaitForFirstConsumer) }, want: "m1.small in b"},
		{name: "a claim that should have bound", fields: mounts, given: func(w *podsim.World) { addClaim(w, "", storagev1.VolumeBindingImmediate) }, want: "; 1 VolumeNotReady"},
		{name: "a claim that does not exist", fields: mounts, want: "; 1 VolumeNotReady", says: `"data"`},
		{
			name: "the attach limit", replicas: 25, fields: "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: ebs}}}}]",
			given: func(w *podsim.World) { addClaim(w, "", storagev1.VolumeBindingWaitForFirstConsumer) }, want: "m1.small in b, m1.small in b",
		},

		{name: "the heavier pool first", given: func(w *podsim.World) { w.AddPool("heavy", "weight: 10", "") }, want: "heavy/m1.small"},
		{
			name: "and the next once that is full", replicas: 2, requests: "cpu: 1900m", want: "heavy/m1.small, m1.small",
			given: func(w *podsim.World) { w.AddPool("heavy", "weight: 10, limits: {cpu: 2}", "") },
		},
		{name: "a static pool serves no pods", pool: "replicas: 1", want: "; 1 NodePoolNotFound"},
		{name: "a limit", pool: "limits: {cpu: 4}", replicas: 3, requests: "cpu: 1900m", want: "m1.small, m1.small; 1 LimitReached"},
		{name: "a type that EC2 has refused", want: "m1.medium", given: func(w *podsim.World) {
			for _, z := range fixture.Zones {
				w.MarkUnavailable(map[state.UnavailableKey]state.Unavailable{state.OfferingKey(compute.OnDemand, "m1.small", z, ""): {Cause: compute.InsufficientCapacity}})
			}
		}},
		{name: "nothing is bought twice", replicas: 9, requests: "cpu: 1", given: (*podsim.World).LaunchPlanned, want: ""},
		{name: "the spare room of a machine in flight", requests: "cpu: 500m", want: "", given: func(w *podsim.World) {
			w.LaunchPlanned()
			w.Deploy("late", 1, podsim.Spec("cpu: 1", ""))
		}},
		{name: "room for the pods of a machine that is leaving", want: "m1.small", given: func(w *podsim.World) {
			w.Apps[0].Replicas = 0
			running("db", "")(w)
			w.Interrupt(w.Machines[0])
		}},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.AddPool("default", row.pool, row.template)
			spec := podsim.Spec(row.requests, row.fields)
			if row.edit != nil {
				row.edit(&spec)
			}
			w.Deploy("web", max(row.replicas, 1), spec)
			if row.given != nil {
				row.given(w)
			}
			plan := w.Schedule()
			if got := describe(plan); got != row.want {
				t.Fatalf("got %q, want %q", got, row.want)
			}
			if row.says != "" && !strings.Contains(plan.Unplaced[0].Reason.Message, row.says) {
				t.Errorf("the reason is %q, which lacks %q", plan.Unplaced[0].Reason.Message, row.says)
			}
			for i, d := range plan.Demands {
				if machines := w.Launch(d, ""); len(machines) != d.Count || machines[0].Type() != plan.Offerings[i].Name {
					t.Errorf("demand %d launches %d of %s", i, len(machines), machines[0].Type())
				}
			}
		})
	}
}

func TestTheOldestPodsGetWhatTheLimitsLeave(t *testing.T) {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "limits: {cpu: 6}", "")
	w.Deploy("old", 2, podsim.Spec("cpu: 3", ""))
	w.Schedule()
	w.Advance(time.Minute)
	w.Deploy("young", 1, podsim.Spec("cpu: 1500m", ""))
	if got := describe(w.Schedule()); got != "m1.medium; 2 LimitReached" {
		t.Errorf("got %q: the young pod must not take the room that an old one waits for", got)
	}
}

// kube-scheduler may give the roomy Node to the small pod, and then neither Node has room for the large one.
func TestEvictedPodsAreNotCountedOnToFitTightly(t *testing.T) {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	leaving := w.AddNode("default", "m1.medium", "a")
	w.Place(w.Deploy("large", 0, podsim.Spec("cpu: 1500m", "")), leaving, 1)
	w.Place(w.Deploy("small", 0, podsim.Spec("cpu: 500m", "")), leaving, 1)
	w.Place(w.Deploy("light", 0, podsim.Spec("cpu: 300m", "")), w.AddNode("default", "m1.small", "a"), 1)
	w.Place(w.Deploy("heavy", 0, podsim.Spec("cpu: 1300m", "")), w.AddNode("default", "m1.small", "a"), 1)
	s, nodes := scheduling.NewScheduler(w.Planner, w.Txn, w.SchedulingInput()), []*scheduling.Node{w.Cluster.NodeOf(leaving.ID)}
	if got := describe(s.Without(nodes, scheduling.Options{})); got != "" {
		t.Errorf("got %q, though a tight fit needs no machine", got)
	}
	if got := describe(s.Without(nodes, scheduling.Options{Scatter: true})); got != "m1.small" {
		t.Errorf("got %q, want a machine for the large pod", got)
	}
}

// The large pod could go to either Node, and the pinned one only to that in zone b. Nothing tells kube-scheduler to leave it that room.
func TestAnEvictedPodIsNotCountedOnToLeaveAnotherItsOnlyRoom(t *testing.T) {
	for name, row := range map[string]struct {
		nodesInB int
		want     string
	}{
		"one Node suits it": {1, "m1.small in b"},
		"so does another":   {2, ""},
	} {
		w := podsim.New(t, fixture.Catalog())
		w.AddPool("default", "", "")
		leaving := w.AddNode("default", "m1.medium", "b")
		w.Place(w.Deploy("large", 0, podsim.Spec("cpu: 1500m", "")), leaving, 1)
		w.Place(w.Deploy("pinned", 0, podsim.Spec("cpu: 500m", "nodeSelector: {topology.kubernetes.io/zone: b}")), leaving, 1)
		w.AddNode("default", "m1.small", "a")
		for range row.nodesInB {
			w.AddNode("default", "m1.small", "b")
		}
		s := scheduling.NewScheduler(w.Planner, w.Txn, w.SchedulingInput())
		if got := describe(s.Without([]*scheduling.Node{w.Cluster.NodeOf(leaving.ID)}, scheduling.Options{Scatter: true})); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

// Were the middle pod taken to contest the pinned one's Node, it would seem to leave the empty Node to the large pod.
func TestAPinnedPodDoesNotMakeATightFitSeemSafe(t *testing.T) {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	leaving := w.AddNode("default", "m1.medium", "b")
	w.Place(w.Deploy("large", 0, podsim.Spec("cpu: 1500m", "")), leaving, 1)
	w.Place(w.Deploy("middle", 0, podsim.Spec("cpu: 600m", "")), leaving, 1)
	w.Place(w.Deploy("pinned", 0, podsim.Spec("cpu: 100m", "nodeSelector: {topology.kubernetes.io/zone: b}")), leaving, 1)
	w.AddNode("default", "m1.small", "a")
	w.Place(w.Deploy("resident", 0, podsim.Spec("cpu: 800m", "")), w.AddNode("default", "m1.small", "b"), 1)
	s := scheduling.NewScheduler(w.Planner, w.Txn, w.SchedulingInput())
	if plan := s.Without([]*scheduling.Node{w.Cluster.NodeOf(leaving.ID)}, scheduling.Options{Scatter: true}); plan.Machines() != 1 {
		t.Errorf("got %q, want a machine for the large pod", describe(plan))
	}
}

func TestAPodLeftFromANodeOfTheSameNameBuysNoSecondMachine(t *testing.T) {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	web := w.Deploy("web", 1, podsim.Spec("cpu: 1", ""))
	w.LaunchPlanned()
	w.JoinAll()
	left := web.Pods[0].DeepCopy()
	left.Name, left.Spec.NodeName, left.DeletionTimestamp = "left", w.Machines[0].ID, new(metav1.NewTime(w.Now))
	w.Cluster.Set(left)
	if got := describe(w.Schedule()); got != "" {
		t.Errorf("got %q", got)
	}
	if lacks := w.Cluster.NodeOf(w.Machines[0].ID).Lacks(w.Machines[0].Workloads); len(lacks) != 1 {
		t.Errorf("the Node lacks %v", lacks)
	}
}
