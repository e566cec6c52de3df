package launchtemplate

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

var (
	groups  = []string{"sg-1", "sg-2"}
	efaOnly = []api.NetworkInterface{{DeviceIndex: 1, InterfaceType: "efa-only"}, {InterfaceType: "interface"}}
)

type edit func(*Input, *Variant)

func fixture(edits ...edit) (Input, Variant) {
	in := Input{
		Deployment: deployment.Deployment{Name: "prod", Cluster: "eks"}, ClassName: "default", PoolName: "ci",
		Spec:    &api.NodeClassSpec{AMIFamily: api.AL2023, Tags: map[string]string{"team": "a"}},
		Status:  &api.NodeClassStatus{InstanceProfile: "node", SecurityGroups: []api.SecurityGroup{{ID: "sg-2"}, {ID: "sg-1"}}},
		Cluster: &userdata.Cluster{Name: "eks"},
		Pool: &api.ClaimTemplate{
			Metadata: api.TemplateMeta{Labels: map[string]string{"tier": "web", "karpenter.sh/nodepool": "ci"}},
			Spec: api.ClaimTemplateSpec{
				Taints:        []api.Taint{{Key: "first", Effect: "NoSchedule"}, {Key: "second", Effect: "NoSchedule"}},
				StartupTaints: []api.Taint{{Key: "starting", Effect: "NoExecute"}},
			},
		},
		Labels: map[string]string{"chosen": "1"},
	}
	v := Variant{Image: "ami-1", CapacityType: compute.Spot, Market: compute.MarketSpot}
	for _, e := range edits {
		e(&in, &v)
	}
	return in, v
}

func build(t *testing.T, edits ...edit) Template {
	t.Helper()
	template, err := Build(fixture(edits...))
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func TestDefaults(t *testing.T) {
	got := build(t)
	in, _ := fixture()
	want := Template{
		Name: got.Name, UserData: got.UserData, Image: "ami-1", InstanceProfile: "node",
		Tags:       tags.For(in.Deployment, "default", "ci", tags.Set{"team": "a"}),
		Metadata:   api.MetadataOptions{HTTPEndpoint: "enabled", HTTPProtocolIPv6: "disabled", HTTPPutResponseHopLimit: new(int32(1)), HTTPTokens: "required"},
		Disks:      []Disk{{Device: "/dev/xvda", SizeGiB: 20, EBS: api.EBS{Encrypted: new(true), VolumeType: "gp3"}}},
		Interfaces: []Interface{{SecurityGroups: groups}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for _, text := range []string{
		`"chosen=1,fleetwright/nodepool=ci,karpenter.k8s.aws/instance-ami-id=ami-1,karpenter.sh/capacity-type=spot,tier=web"`, "key: second", "key: starting",
	} {
		if !strings.Contains(got.UserData, text) {
			t.Errorf("no %s in:\n%s", text, got.UserData)
		}
	}
}

func TestPlacementReservationAndDisks(t *testing.T) {
	got := build(t, func(in *Input, v *Variant) {
		in.Status.PlacementGroup = &api.PlacementGroup{ID: "pg-1"}
		in.Spec.BlockDeviceMappings = []api.BlockDeviceMapping{{DeviceName: "/dev/sdf", EBS: &api.EBS{VolumeSize: "100G"}}}
		v.Dedicated, v.Partition, v.Reservation, v.Market = true, 2, "cr-1", compute.MarketCapacityBlock
	})
	if got.Placement != (Placement{true, "pg-1", 2}) || got.Reservation != "cr-1" || got.Market != compute.MarketCapacityBlock ||
		!cmp.Equal(got.Disks, []Disk{{Device: "/dev/sdf", SizeGiB: 94, EBS: api.EBS{Encrypted: new(true)}}}) {
		t.Errorf("got %+v", got)
	}
}

func TestInterfaces(t *testing.T) {
	public, prefixes, tracking := new(false), new(int32(2)), &api.ConnectionTracking{UDPTimeout: new(int32(30))}
	for name, tt := range map[string]struct {
		edit edit
		want []Interface
	}{
		"IPv6": {
			func(in *Input, _ *Variant) { in.Cluster.IPv6 = true },
			[]Interface{{SecurityGroups: groups, PublicIP: public, IPv6Prefixes: prefixes, PrimaryIPv6: true, ConnectionTracking: tracking}},
		},
		"one EFA a card": {
			func(_ *Input, v *Variant) { v.EFA = 2 },
			[]Interface{
				{Type: "efa", SecurityGroups: groups, PublicIP: public, IPv4Prefixes: prefixes, ConnectionTracking: tracking},
				{Type: "efa", Card: 1, Device: 1, SecurityGroups: groups, IPv4Prefixes: prefixes, ConnectionTracking: tracking},
			},
		},
		"the class's layout wins": {
			func(in *Input, v *Variant) { in.Spec.NetworkInterfaces, v.EFA = efaOnly, 4 },
			[]Interface{
				{SecurityGroups: groups, PublicIP: public, IPv4Prefixes: prefixes, ConnectionTracking: tracking},
				{Type: "efa-only", Device: 1, SecurityGroups: groups},
			},
		},
	} {
		got := build(t, tt.edit, func(in *Input, _ *Variant) {
			in.Spec.AssociatePublicIPAddress, in.Spec.IPPrefixCount, in.Spec.ConnectionTracking = public, prefixes, tracking
		})
		if diff := cmp.Diff(tt.want, got.Interfaces); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	valid := regexp.MustCompile(`^fleetwright/[a-z]+/[a-z._]+/[0-9a-f]{20}$`)
	seen := map[string]string{}
	for name, e := range map[string]edit{
		"base":          func(*Input, *Variant) {},
		"deployment":    func(in *Input, _ *Variant) { in.Deployment.Name = "test" },
		"long class":    func(in *Input, _ *Variant) { in.ClassName = strings.Repeat("c", 252) + "a" },
		"longer twin":   func(in *Input, _ *Variant) { in.ClassName = strings.Repeat("c", 252) + "b" },
		"odd class":     func(in *Input, _ *Variant) { in.ClassName = "a.b é" },
		"no pool":       func(in *Input, _ *Variant) { in.Pool = nil },
		"tags":          func(in *Input, _ *Variant) { in.Spec.Tags = nil },
		"profile":       func(in *Input, _ *Variant) { in.Status.InstanceProfile = "other" },
		"monitoring":    func(in *Input, _ *Variant) { in.Spec.DetailedMonitoring = true },
		"nested":        func(in *Input, _ *Variant) { in.Spec.CPUOptions.NestedVirtualization = "enabled" },
		"hop limit":     func(in *Input, _ *Variant) { in.Spec.MetadataOptions.HTTPPutResponseHopLimit = new(int32(2)) },
		"image":         func(_ *Input, v *Variant) { v.Image = "ami-2" },
		"capacity type": func(_ *Input, v *Variant) { v.CapacityType = compute.OnDemand },
		"max pods":      func(_ *Input, v *Variant) { v.MaxPods = 9 },
	} {
		got := build(t, e).Name
		if !valid.MatchString(got) || len(got) > 128 || seen[got] != "" {
			t.Errorf("%s: %q is invalid, or is also the name for %q", name, got, seen[got])
		}
		seen[got] = name
	}
}

func TestNameIgnoresOrderAndSpelling(t *testing.T) {
	lists := func(in *Input, _ *Variant) {
		in.Spec.NetworkInterfaces = slices.Clone(efaOnly)
		in.Spec.BlockDeviceMappings = []api.BlockDeviceMapping{{DeviceName: "a", EBS: &api.EBS{VolumeSize: "1Ti"}}, {DeviceName: "b"}}
	}
	respelt := func(in *Input, _ *Variant) {
		in.Spec.BlockDeviceMappings[0].EBS.VolumeSize, in.Spec.MetadataOptions.HTTPTokens = "1024Gi", "required"
		slices.Reverse(in.Spec.BlockDeviceMappings)
		slices.Reverse(in.Spec.NetworkInterfaces)
		slices.Reverse(in.Status.SecurityGroups)
		slices.Reverse(in.Pool.Spec.Taints)
	}
	if diff := cmp.Diff(build(t, lists), build(t, lists, respelt)); diff != "" {
		t.Error(diff)
	}
}

func TestCustomIgnoresWhatItsUserDataCannotShow(t *testing.T) {
	custom := func(in *Input, _ *Variant) { in.Spec.AMIFamily, in.Spec.UserData = api.Custom, "x" }
	other := func(in *Input, v *Variant) {
		in.Pool, in.Labels, in.Cluster = nil, nil, nil
		v.CapacityType, v.Market, v.MaxPods = compute.OnDemand, compute.MarketOnDemand, 9
	}
	if diff := cmp.Diff(build(t, custom), build(t, custom, other)); diff != "" {
		t.Error(diff)
	}
}

func TestBuildRefuses(t *testing.T) {
	_, err := Build(fixture(func(in *Input, _ *Variant) { in.Cluster.CA = strings.Repeat("A", userdata.MaxBytes) }))
	if !errors.Is(err, userdata.ErrTooLarge) {
		t.Errorf("too much boot data: %v", err)
	}
	if _, err := Build(fixture(func(in *Input, _ *Variant) { in.Spec.LaunchTemplate = "theirs" })); err == nil {
		t.Error("built a template for a class that names one")
	}
}

func TestVariantOf(t *testing.T) {
	c := &instancetype.Catalog{Types: []instancetype.Info{{VCPUs: 2, CardInterfaces: []int{4, 4}, IPv4PerInterface: 11, EFAInterfaces: 2}}}
	ten := api.Kubelet{MaxPods: new(int32(10))}
	for name, tt := range map[string]struct {
		spec    api.NodeClassSpec
		wantEFA bool
		want    Variant
	}{
		"max pods is left to the image":   {api.NodeClassSpec{AMIFamily: api.AL2023, Kubelet: api.Kubelet{PodsPerCore: new(int32(2))}}, false, Variant{}},
		"the class sets max pods":         {api.NodeClassSpec{AMIFamily: api.AL2, Kubelet: ten}, false, Variant{MaxPods: 10}},
		"Custom cannot show max pods":     {api.NodeClassSpec{Kubelet: ten}, false, Variant{}},
		"the CNI's settings set max pods": {api.NodeClassSpec{AMIFamily: api.AL2023, PodNetworking: api.PodNetworking{ReservedENIs: 1}}, false, Variant{MaxPods: 32}},
		"EFA on request":                  {api.NodeClassSpec{AMIFamily: api.Bottlerocket}, true, Variant{EFA: 2}},
		"efa-only displaces pods":         {api.NodeClassSpec{AMIFamily: api.AL2023, NetworkInterfaces: efaOnly}, false, Variant{MaxPods: 32, EFA: 1}},
	} {
		types := instancetype.ForClass(c, &tt.spec, &api.NodeClassStatus{AMIs: []api.AMI{{ID: "ami-1"}}})
		tt.want.Image = "ami-1"
		if got := VariantOf(&tt.spec, &types[0], tt.wantEFA); got != tt.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tt.want)
		}
	}
}
