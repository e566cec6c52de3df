package kubelet

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

func TestEveryFamilysBootDataIsUnderstood(t *testing.T) {
	for _, family := range []api.AMIFamily{api.AL2023, api.AL2, api.Bottlerocket, api.Windows2022} {
		spec := &api.NodeClassSpec{AMIFamily: family, InstanceStorePolicy: amifamily.RAID0, Kubelet: api.Kubelet{
			KubeReserved: map[string]api.Quantity{"cpu": "200m"}, EvictionHard: map[string]string{"memory.available": "5%"},
		}}
		text, err := userdata.Render(userdata.Input{
			Spec: spec, Cluster: &userdata.Cluster{Name: "demo-1"}, MaxPods: 17, Labels: map[string]string{"team": "web"},
			Taints: []api.Taint{{Key: "example.com/a", Effect: "NoSchedule"}, {Key: "example.com/b", Value: "c", Effect: "NoExecute"}},
		})
		if err != nil {
			t.Fatal(err)
		}
		want := settings{
			MaxPods: 17, KubeReserved: map[string]string{"cpu": "200m"}, EvictionHard: map[string]string{"memory.available": "5%"},
			Taints:  []corev1.Taint{{Key: "example.com/a", Effect: "NoSchedule"}, {Key: "example.com/b", Value: "c", Effect: "NoExecute"}},
			cluster: "demo-1", labels: map[string]string{"team": "web"},
			raid0: family != api.Windows2022, reserveByMaxPods: family == api.Bottlerocket || family == api.Windows2022,
		}
		if diff := cmp.Diff(want, readBootData(text), cmp.AllowUnexported(settings{})); diff != "" {
			t.Errorf("%s:\n%s", family, diff)
		}
	}
}

func TestOtherBootDataJoinsNothing(t *testing.T) {
	for _, text := range []string{"", "#!/bin/sh\necho --max-pods=3\n", "#cloud-config\npackages: [git]\n", "[settings.host-containers.admin]\nenabled = true\n"} {
		if s := readBootData(text); s.cluster != "" {
			t.Errorf("%q joins %s", text, s.cluster)
		}
	}
}
