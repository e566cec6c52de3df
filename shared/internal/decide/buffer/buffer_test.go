package buffer

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var o T
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = json.Unmarshal(encoded, &o)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &o
}

// cluster has buffers of some specs, and a PodTemplate and a Deployment of ten, both named web. Their pods have 100m and 1Gi.
func cluster(t *testing.T, specs ...string) karpenter.Buffers {
	const pod = "{spec: {nodeName: a, volumes: [{name: v, persistentVolumeClaim: {claimName: v}}], " +
		"containers: [{env: [{name: TOKEN, value: secret}], resources: {requests: {cpu: 100m}, limits: {memory: 1Gi}}}]}}"
	all := karpenter.Buffers{CRD: "crd", Sources: map[karpenter.Source]*karpenter.SourceObject{
		{Resource: karpenter.PodTemplates, Namespace: "ns", Name: "web"}:     parse[karpenter.SourceObject](t, "{metadata: {generation: 7}, template: "+pod+"}"),
		{Resource: karpenter.BufferSources[1], Namespace: "ns", Name: "web"}: parse[karpenter.SourceObject](t, "spec: {replicas: 10, template: "+pod+"}"),
	}}
	for i, spec := range specs {
		all.Objects = append(all.Objects, parse[karpenter.CapacityBuffer](t, "{metadata: {namespace: ns, name: "+string(rune('a'+i))+"}, spec: {"+spec+"}}"))
	}
	return all
}

const template, deployment = "podTemplateRef: {name: web}, ", "scalableRef: {kind: Deployment, name: web}, "

func TestResolve(t *testing.T) {
	for _, c := range []struct {
		name, spec string
		replicas   int
		refusal    string
	}{
		{"a count", template + "replicas: 3", 3, ""},
		{"a percentage rounds up", deployment + "percentage: 21", 3, ""},
		{"the greater of the two counts", deployment + "percentage: 20, replicas: 5", 5, ""},
		{"a template has no percentage", template + "percentage: 50, replicas: 1", 1, ""},
		{"limits alone decide", template + "limits: {cpu: 300m}", 3, ""},
		{"the tightest limit counts, and a container's limit is its request", template + "limits: {cpu: 5, memory: 4294967296}", 4, ""},
		{"limits bound a count", template + "replicas: 9, limits: {cpu: 250m}", 2, ""},
		{"a limit on something else bounds nothing", template + "replicas: 9, limits: {nvidia.com/gpu: 1}", 9, ""},
		{"nor does it ask for anything", template + "limits: {nvidia.com/gpu: 1}", 0, ""},
		{"a missing template", "podTemplateRef: {name: db}, replicas: 1", 0, PodTemplateNotFound},
		{"a missing workload", "scalableRef: {kind: StatefulSet, name: web}, replicas: 1", 0, ScalableRefNotFound},
		{"another group", "scalableRef: {apiGroup: argoproj.io, kind: Deployment, name: web}, replicas: 1", 0, ResolutionFailed},
		{"a name that is a path", "podTemplateRef: {name: ../secrets/a}, replicas: 1", 0, ResolutionFailed},
		{"no reference", "replicas: 1", 0, ResolutionFailed},
		{"both references", template + deployment + "replicas: 1", 0, ResolutionFailed},
		{"another strategy", template + "replicas: 1, provisioningStrategy: standby", 0, ResolutionFailed},
		{"a negative count", template + "replicas: -1", 0, ResolutionFailed},
		{"a malformed limit", template + `limits: {cpu: "1e-999999999"}`, 0, ResolutionFailed},
		{"too many", deployment + "percentage: 9223372036854775807", 0, ResolutionFailed},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := Resolve(cluster(t, c.spec))[0]
			if r.Refusal.Code != c.refusal || c.refusal == "" && r.Replicas != c.replicas {
				t.Errorf("got %d replicas and the refusal %+v", r.Replicas, r.Refusal)
			}
		})
	}
}

func TestOnlyWhatSchedulingReadsIsStored(t *testing.T) {
	stored := string(Resolve(cluster(t, template+"replicas: 1"))[0].Template)
	for word, kept := range map[string]bool{"100m": true, "secret": false, "claimName": false, "nodeName": false} {
		if strings.Contains(stored, word) != kept {
			t.Errorf("whether %q is in %s is not %t", word, stored, kept)
		}
	}
}

func TestTheLaterBufferIsRefusedAtTheBound(t *testing.T) {
	all := Resolve(cluster(t, template+"replicas: 6000", template+"replicas: 6000", template+"replicas: 4000"))
	if all[0].Refusal.Code != "" || all[1].Refusal.Code == "" || all[2].Refusal.Code != "" {
		t.Errorf("got %+v", all)
	}
}

func TestRecord(t *testing.T) {
	stored := state.Buffers{CRD: "crd", Items: []state.Buffer{{Name: "old"}}}
	for _, c := range []struct {
		name, crd string
		specs     []string
		want      string
	}{
		{"a buffer was deleted", "crd", nil, ""},
		{"the CRD was deleted", "", nil, "old"},
		{"the CRD is back, and no buffer yet", "new", nil, "old"},
		{"the buffers are back", "new", []string{template + "replicas: 1", template + "replicas: 0", "replicas: 1"}, "a"},
	} {
		all, got := cluster(t, c.specs...), ""
		all.CRD = c.crd
		for _, b := range Record(stored, all, Resolve(all)).Items {
			got += b.Name
		}
		if got != c.want {
			t.Errorf("%s: got %q", c.name, got)
		}
	}
}

func TestStatus(t *testing.T) {
	for _, c := range []struct {
		spec string
		room *state.BufferRoom
		want string
	}{
		{template + "replicas: 2", nil, "Resolved"},
		{template + "replicas: 2", &state.BufferRoom{Fit: 1}, "Resolved RequiresNewCapacity"},
		{template + "replicas: 2", &state.BufferRoom{Fit: 2}, "Resolved FitsExistingCapacity"},
		{template + "replicas: 0", nil, "Resolved BufferEmpty"},
		{"replicas: 2", nil, "ResolutionFailed NotReadyForProvisioning"},
	} {
		var reasons []string
		for _, condition := range Resolve(cluster(t, c.spec))[0].Status(c.room, time.Now()).Conditions {
			reasons = append(reasons, condition.Reason)
		}
		if got := strings.Join(reasons, " "); got != c.want {
			t.Errorf("%s with %+v: got %s", c.spec, c.room, got)
		}
	}
}
