package scheduling_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// mount adds a claim, which is bound to a volume of a driver in a zone or else unbound, and returns a pod's entry for it.
func mount(w *podsim.World, name, mode, driver, inZone string) string {
	w.Cluster.Set(parse[storagev1.StorageClass]("metadata: {name: " + driver + "}, provisioner: " + driver + ", volumeBindingMode: WaitForFirstConsumer"))
	claim := parse[corev1.PersistentVolumeClaim]("metadata: {namespace: default, name: " + name + "}, spec: {accessModes: [" + mode + "], storageClassName: " + driver + "}")
	if inZone != "" {
		claim.Spec.VolumeName = name
		w.Cluster.Set(parse[corev1.PersistentVolume]("metadata: {name: " + name + ", labels: {" + zone + ": " + inZone + "}}, spec: {csi: {driver: " + driver + ", volumeHandle: h}}"))
	}
	w.Cluster.Set(claim)
	return "{name: " + name + ", persistentVolumeClaim: {claimName: " + name + "}}"
}

const ebs = "ebs.csi.aws.com"

// disks returns the field of a pod spec that mounts ReadWriteOnce EBS volumes, each given as a name or as "name@zone".
func disks(w *podsim.World, volumes ...string) string {
	for i, v := range volumes {
		name, inZone, _ := strings.Cut(v, "@")
		volumes[i] = mount(w, name, "ReadWriteOnce", ebs, inZone)
	}
	return "volumes: [" + strings.Join(volumes, ", ") + "], "
}

func TestTiedPodsArePlannedTogether(t *testing.T) {
	near := func(app, key string) string { return podsim.Affinity("podAffinity", app, key) }
	deploy := func(w *podsim.World, name string, replicas int, cpu, fields string) {
		w.Deploy(name, replicas, podsim.Spec("cpu: "+cpu, fields))
	}
	for name, row := range map[string]struct {
		given      func(*podsim.World)
		want, says string
	}{
		"a shared claim": {want: "m1.medium", given: func(w *podsim.World) {
			deploy(w, "writer", 1, "1500m", disks(w, "shared"))
			deploy(w, "shipper", 1, "600m", disks(w, "shared"))
		}},
		"shared by one Deployment's replicas": {want: "m1.medium in b", given: func(w *podsim.World) { deploy(w, "web", 2, "1500m", disks(w, "shared@b")) }},
		"with the zone of one pod's other volume": {want: "m1.medium in c", given: func(w *podsim.World) {
			deploy(w, "writer", 1, "1500m", disks(w, "shared"))
			deploy(w, "shipper", 1, "600m", disks(w, "shared", "own@c"))
		}},
		"a chain of shared claims": {want: "m1.large in b", given: func(w *podsim.World) {
			deploy(w, "first", 1, "1500m", disks(w, "x"))
			deploy(w, "second", 1, "1500m", disks(w, "x", "z"))
			deploy(w, "third", 1, "1500m", disks(w, "z", "own@b"))
		}},
		"a claim for many Nodes ties nothing": {want: "m1.small, m1.small", given: func(w *podsim.World) {
			deploy(w, "web", 2, "1500m", "volumes: ["+mount(w, "shared", "ReadWriteMany", ebs, "")+"]")
		}},
		"nor does a file system": {want: "m1.small, m1.small", given: func(w *podsim.World) {
			deploy(w, "web", 2, "1500m", "volumes: ["+mount(w, "shared", "ReadWriteOnce", "efs.csi.aws.com", "")+"]")
		}},
		"a claim that is in use on a full Node": {want: "; 1 NoInstanceTypeFits", says: "ReadWriteOnce", given: func(w *podsim.World) {
			w.Place(w.Deploy("web", 1, podsim.Spec("cpu: 1500m", disks(w, "shared@a"))), w.AddNode("default", "m1.small", "a"), 1)
		}},
		"by a pod that is ending": {want: "m1.small in a", given: func(w *podsim.World) {
			web := w.Deploy("web", 1, podsim.Spec("cpu: 1500m", disks(w, "shared@a")))
			w.Place(web, w.AddNode("default", "m1.small", "a"), 1)
			ending := web.Pods[0].DeepCopy()
			ending.DeletionTimestamp = new(metav1.NewTime(w.Now))
			w.Cluster.Set(ending)
		}},
		"a machine in flight with room for only one of them": {want: "m1.small", given: func(w *podsim.World) {
			deploy(w, "early", 1, "1", "")
			w.LaunchPlanned()
			deploy(w, "web", 2, "800m", disks(w, "shared"))
		}},
		"a follower's zone": {want: "m1.small in c, m1.small in c", given: func(w *podsim.World) {
			deploy(w, "api", 1, "1500m", "")
			deploy(w, "db", 1, "1500m", near("api", zone)+disks(w, "data@c"))
		}},
		"a follower's follower's zone": {want: "m1.small in c", given: func(w *podsim.World) {
			deploy(w, "api", 1, "500m", "")
			deploy(w, "cache", 1, "500m", near("api", hostname))
			deploy(w, "db", 1, "500m", near("cache", zone)+disks(w, "data@c"))
		}},
		"two followers in two zones": {want: "m1.small in b, m1.small in c", given: func(w *podsim.World) {
			deploy(w, "api", 2, "500m", "")
			deploy(w, "db-0", 1, "1", near("api", zone)+disks(w, "data-0@b"))
			deploy(w, "db-1", 1, "1", near("api", zone)+disks(w, "data-1@c"))
		}},
		"a follower's pool": {want: "other/m1.small", given: func(w *podsim.World) {
			w.AddPool("other", "", "")
			w.AddPool("heavy", "weight: 9", "")
			deploy(w, "api", 1, "500m", "")
			deploy(w, "cache", 1, "500m", near("api", hostname)+"nodeSelector: {karpenter.sh/nodepool: other}")
		}},
		"a leader whose preference cannot be met": {want: "m1.small", given: func(w *podsim.World) {
			deploy(w, "api", 1, "500m", "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: ["+
				strings.Repeat("{weight: 1, preference: {matchExpressions: [{key: absent, operator: Exists}]}}, ", 3)+"]}}")
			deploy(w, "cache", 1, "500m", near("api", hostname))
		}},
		"a leader does not wait for a follower that can never run": {want: "m1.small; 1 NoInstanceTypeFits", given: func(w *podsim.World) {
			deploy(w, "api", 1, "500m", "")
			deploy(w, "whale", 1, "99", near("api", hostname))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			row.given(w)
			plan := w.Schedule()
			wantPlan(t, plan, row.want)
			if row.says != "" {
				wantReason(t, plan, row.says)
			}
			w.LaunchPlanned()
			if again := w.Schedule(); len(again.Demands) > 0 || len(again.Unplaced) != len(plan.Unplaced) {
				t.Errorf("with its machines in flight, the plan is %q", describe(again))
			}
		})
	}
}

func wantReason(t *testing.T, plan scheduling.Plan, says string) {
	t.Helper()
	if got := plan.Unplaced[0].Reason.Message; !strings.Contains(got, says) {
		t.Errorf("the reason is %q, which lacks %q", got, says)
	}
}

func TestPodsThatShareAClaimAreNotLeftForTheSchedulerToPart(t *testing.T) {
	w := newWorld(t)
	leaving := w.AddNode("default", "m1.medium", "a")
	w.Place(w.Deploy("web", 0, podsim.Spec("cpu: 500m", disks(w, "shared@a"))), leaving, 2)
	move := func() scheduling.Plan {
		return scheduling.NewScheduler(w.Planner, w.Txn, w.SchedulingInput()).Without([]*scheduling.Node{w.Cluster.NodeOf(leaving.ID)}, scheduling.Options{Scatter: true})
	}
	wantPlan(t, move(), "m1.small in a")
	w.AddNode("default", "m1.small", "a")
	w.AddNode("default", "m1.small", "a")
	wantPlan(t, move(), "; 2 DoesNotFit")
	wantReason(t, move(), "pod affinity")
}
