package api

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestKubeletKeepsOtherSettingsBesideItsOwn(t *testing.T) {
	for text, want := range map[string]Kubelet{
		`{}`:                                    {},
		`{"maxPods":0,"cpuCFSQuota":false}`:     {MaxPods: new(int32(0)), CPUCFSQuota: new(false)},
		`{"featureGates":{"A":1},"maxPods":10}`: {MaxPods: new(int32(10)), Other: map[string]json.RawMessage{"featureGates": []byte(`{"A":1}`)}},
		`{"-":1,"maxpods":"x"}`:                 {Other: map[string]json.RawMessage{"-": []byte("1"), "maxpods": []byte(`"x"`)}},
	} {
		var got Kubelet
		err := json.Unmarshal([]byte(text), &got)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("reading %s: %v\n%s", text, err, diff)
		}
		if written, err := json.Marshal(want); string(written) != text || err != nil {
			t.Errorf("wrote %s, %v; want %s", written, err, text)
		}
	}
}

func TestPriceIsDollarsInJSON(t *testing.T) {
	for text, want := range map[string]Price{"0": 0, "0.000001": 1, "0.0416": 41600, "1.005": 1005000, "999999999.999999": 1e15 - 1} {
		var got Price
		if err := json.Unmarshal([]byte(text), &got); got != want || err != nil {
			t.Errorf("%s is %d, %v", text, got, err)
		}
		if written, err := json.Marshal(want); string(written) != text || err != nil {
			t.Errorf("wrote %s, %v; want %s", written, err, text)
		}
	}
	for _, text := range []string{"", "-1", "NaN", "Inf", "1e10", "$1"} {
		if got, err := ParsePrice(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func TestDurationValue(t *testing.T) {
	for d, want := range map[Duration]time.Duration{"1h30m": 90 * time.Minute, "": 0, Never: 0, "3d": 0} {
		if got := d.Value(); got != want {
			t.Errorf("%q is %s, want %s", d, got, want)
		}
	}
}

func TestAnAbsentConditionIsUnknown(t *testing.T) {
	cs := Conditions{{Type: Launched, Status: True}}
	if got := cs.Get(Ready); got.Type != Ready || got.Status != Unknown || cs.IsTrue(Ready) || !cs.IsTrue(Launched) {
		t.Errorf("got %+v", got)
	}
}

func TestUnsetFieldsAreLeftOut(t *testing.T) {
	named := ObjectMeta{Name: "a"}
	for want, m := range map[string]Manifest{
		`{"apiVersion":"karpenter.k8s.aws/v1","kind":"EC2NodeClass","metadata":{"name":"a"},"spec":{}}`: &EC2NodeClass{TypeMeta: TypeOf(KindNodeClass), Metadata: named},
		`{"apiVersion":"fleetwright/v1","kind":"CapacityRequest","metadata":{"name":"a"},"spec":{}}`:    &CapacityRequest{TypeMeta: TypeOf(KindRequest), Metadata: named},
		`{"apiVersion":"karpenter.sh/v1","kind":"NodePool","metadata":{"name":"a"},"spec":{"template":{"spec":{"nodeClassRef":{"name":""}}},"replicas":0}}`: &NodePool{
			TypeMeta: TypeOf(KindNodePool), Metadata: named, Spec: NodePoolSpec{Replicas: new(0)},
		},
	} {
		if got, err := json.Marshal(m); string(got) != want || err != nil {
			t.Errorf("%s: got %s, %v", m.Ref(), got, err)
		}
	}
}
