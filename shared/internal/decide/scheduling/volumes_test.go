package scheduling_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func TestEachTypeHasItsOwnAttachLimit(t *testing.T) {
	for pods, want := range map[int]string{3: "m1.small", 4: "m1.small, m1.small", 30: "m1.medium"} {
		catalog := fixture.Catalog()
		for i := range catalog.Types {
			info := &catalog.Types[i]
			info.EBSAttachments = 32
			if info.Name == "m1.small" { // the root volume and two interfaces leave three
				info.EBSAttachments, info.SharedAttachments = 6, true
			}
		}
		w := podsim.New(t, catalog)
		w.AddPool("default", "", "")
		for i := range pods {
			w.Deploy(fmt.Sprint("db-", i), 1, podsim.Spec("cpu: 10m", disks(w, fmt.Sprint("data-", i))))
		}
		plan := w.Schedule()
		wantPlan(t, plan, want)
		if got := w.Launch(plan.Demands[0], "")[0].Type(); got != plan.Offerings[0].Name {
			t.Errorf("%d pods are planned on %s, and get %s", pods, want, got)
		}
	}
}

func TestPodsWithVolumesAreBoundOnlyWithinTheLimitThatTheDriverReports(t *testing.T) {
	w := newWorld(t)
	for i := range 3 {
		w.Deploy(fmt.Sprint("db-", i), 1, podsim.Spec("cpu: 10m", disks(w, fmt.Sprintf("data-%d@a", i))))
	}
	w.LaunchPlanned()
	w.JoinAll()
	m := w.Machines[0]
	for _, row := range []struct {
		drivers string
		want    int
	}{{"", 0}, {"{name: other, nodeID: x}", 0}, {"{name: " + ebs + ", nodeID: x, allocatable: {count: 2}}", 2}, {"{name: " + ebs + ", nodeID: x}", 3}} {
		w.Cluster.Set(parse[storagev1.CSINode]("metadata: {name: " + m.ID + "}, spec: {drivers: [" + row.drivers + "]}"))
		if got := scheduling.Bindable(w.Cluster, w.Cluster.NodeOf(m.ID), m.Workloads, nil); len(got) != row.want {
			t.Errorf("with the drivers [%s], %d pods are bound, want %d", row.drivers, len(got), row.want)
		}
	}
}

func TestALocalVolumeIsRoomForOneClaim(t *testing.T) {
	const local = "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}, "
	for name, row := range map[string]struct {
		// volumes are the specs of those on the one Node that there is.
		volumes    []string
		want       string
		withRoomOn int
	}{
		"no volume is known yet":  {nil, "m1.small", 0},
		"one is free":             {[]string{"capacity: {storage: 5Gi}"}, "m1.small, m1.small", 1},
		"it has been taken":       {[]string{"capacity: {storage: 5Gi}, claimRef: {name: other}"}, "m1.small, m1.small, m1.small", 0},
		"one of two is too small": {[]string{"capacity: {storage: 5Gi}", "capacity: {storage: 1Mi}"}, "m1.small", 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			node := w.AddNode("default", "m1.small", "a").ID
			w.Cluster.Set(parse[storagev1.StorageClass]("metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer"))
			for i, spec := range row.volumes {
				w.Cluster.Set(parse[corev1.PersistentVolume](fmt.Sprintf("metadata: {name: v%d}, spec: {storageClassName: local, "+local+"%s}", i, hostname, node, spec)))
			}
			w.Deploy("db", 3, podsim.Spec("cpu: 200m", "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: local, resources: {requests: {storage: 1Gi}}}}}}]"))
			plan, withRoom := w.Schedule(), 0
			wantPlan(t, plan, row.want)
			for _, where := range plan.Placed {
				if where.Node == node {
					withRoom++
				}
			}
			if withRoom != row.withRoomOn {
				t.Errorf("%d pods are said to have room on the Node, want %d", withRoom, row.withRoomOn)
			}
		})
	}
}
