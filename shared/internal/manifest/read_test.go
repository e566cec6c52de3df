package manifest_test

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

func everyField(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/every-field.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func manifests(docs []manifest.Document) (all []api.Manifest) {
	for _, doc := range docs {
		all = append(all, doc.Manifest)
	}
	return all
}

func TestAccepted(t *testing.T) {
	exported := "kind: CapacityRequest\nstatus: {phase: Ended, new: 1}\nmetadata: {name: r, uid: u, finalizers: [f], annotations: " +
		"{karpenter.sh/nodepool-hash: '1', kubectl.kubernetes.io/last-applied-configuration: '${A}'}}"
	for _, tc := range []struct{ name, text, want string }{
		{"a bare request is for one machine", request(), `{"apiVersion":"fleetwright/v1","kind":"CapacityRequest","metadata":{"name":"r"},"spec":{"count":1}}`},
		{"what a server set is dropped", exported, `"metadata":{"name":"r"},"spec":{"count":1}}`},
		{"a workload is one replica", request("workloads: [{name: a}]"), `"spec":{"workloads":[{"name":"a","count":1}]}`},
		{"unquoted text is kept", request("tags: {a: 007, b: 2.10, c: NO, d: 0x1F, 5: 1_000}"), `{"5":"1_000","a":"007","b":"2.10","c":"NO","d":"0x1F"}`},
		{"quoted and computed numbers count", request("count: '3.0'", "allOrNothing: yes"), `"count":3,"allOrNothing":true`},
		{"a bare disk size is Gi", disk("volumeSize: 100"), `"volumeSize":"100Gi"`},
		{"the class reference is completed", pool(""), `{"group":"karpenter.k8s.aws","kind":"EC2NodeClass","name":"c"}`},
		{"zero is not unset", pool("", "replicas: 0", "disruption: {budgets: [{nodes: 0}]}"), `"replicas":0,"disruption":{"budgets":[{"nodes":"0"}]}`},
		{"own keys beat merged ones, and earlier sources later", request("tags: {<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}"), `{"a":"0","b":"1","c":"2"}`},
		{"aliases are expanded", request("workloads: [&w {name: a, count: 2}, {<<: *w, name: b}]"), `{"name":"b","count":2}`},
		{"other kubelet settings keep their types", class("kubelet: {eventBurst: 5, clusterDomain: '5', failSwapOn: no}"), `{"clusterDomain":"5","eventBurst":5,"failSwapOn":false}`},
		{"surrogate pairs are one character", `{"kind":"CapacityRequest","metadata":{"name":"r"},"spec":{"tags":{"a":"\ud83d\ude80\/"}}}`, `"a":"🚀/"`},
		{"gp3 at its largest", disk("volumeSize: 64Ti, volumeType: gp3, iops: 80000, throughput: 2000"), `"iops":80000`},
		{"gp3's baseline at any size", disk("volumeSize: 1, volumeType: gp3, iops: 3000, throughput: 750"), `"iops":3000`},
		{"io2 at its fastest", disk("volumeSize: 256, volumeType: io2, iops: 256000"), `"iops":256000`},
		{"a role's path is dropped", class("role: /eks/node"), `"role":"node"`},
		{"days are stored as hours", request("deadline: 1d12h30m", "lease: 2w"), `"deadline":"36h30m0s","lease":"336h"`},
		{"so is an image's age", class("amiMinimumAge: 3d"), `"amiMinimumAge":"72h"`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m := read(t, tc.text)[0].Manifest
			if got := asJSON(t, m); !strings.Contains(got, tc.want) {
				t.Errorf("got %s, want %s in it", got, tc.want)
			}
			roundTrip(t, m)
		})
	}
}

func TestWarnings(t *testing.T) {
	const replace = "disruption: {onDrift: Replace}"
	static := func(key, operator, values string) string {
		return pool("requirements: [{key: "+instanceLabel+key+", operator: "+operator+", values: ["+values+"]}]", "replicas: 1")
	}
	for _, tc := range []struct{ name, text, want string }{
		{"none for a sound class and static pool", class() + "---\n" + pool(rolling, "replicas: 2", replace), ""},
		{"an empty price cap", "kind: CapacityRequest\nmetadata: {name: a}\nspec: {maxHourlyPrice: }", "no such limit"},
		{"no limits", pool("", "limits:"), "spec.limits: the pool has no limits"},
		{"consolidation", pool("", "disruption: {consolidateAfter: 1m}"), "consolidateAfter: has no effect"},
		{"budgets that pace nothing", pool("", "disruption: {budgets: [{nodes: 1}]}"), "budgets: has no effect"},
		{"a static pool of any size", pool("", "replicas: 1"), "sets no size"},
		{"all sizes but metal", static("size", "NotIn", "metal"), "sets no size"},
		{"a ceiling", static("cpu", "Lt", "64"), "sets no size"},
		{"any memory", static("memory", "Exists", ""), "sets no size"},
		{"a floor that the smallest type meets", static("cpu", "Gte", "2"), "sets no size"},
		{"none for a floor", static("memory", "Gte", "4096"), ""},
		{"none for listed sizes", static("size", "In", "large"), ""},
		{"none without the small sizes", static("size", "NotIn", "nano, micro"), ""},
		{"none for a chart's empty fields", class(`userData: ""`, "tags:", "blockDeviceMappings: null", "kubelet: {}", `instanceProfile: ""`), ""},
		{"no room to roll", pool(rolling, "replicas: 10", replace), "no room to roll"},
		{"a limit below replicas", pool(rolling, "replicas: 11"), "below its 11"},
		{"a label that kubelet may not set", labelled("node-role.kubernetes.io/worker: ''"), "kubelet may not"},
		{"labels with a Custom class", labelled("a: b") + "---\n" + class("amiFamily: Custom"), "does not reach kubelet"},
		{"images of any owner", class("amiFamily: AL2023", "amiSelectorTerms: [{tags: {a: b}}]"), "any owner"},
		{"every group", class("securityGroupSelectorTerms: [{name: '*'}]"), "every security group"},
		{"a mixed term beside a sound one", class("subnetSelectorTerms: [{id: subnet-1, tags: {a: b}}, {id: subnet-2}]"), "not narrowed"},
		{"a size that rounds", disk("volumeSize: 50G"), "47 GiB"},
		{"a limit on a resource that is not counted", pool("", "limits: {cpu: 4, aws.amazon.com/neurondevice: 32}"), "does not count"},
		{"only a window for a budget", pool(rolling, "replicas: 2", "disruption: {onDrift: Replace, budgets: [{nodes: 1, schedule: '@daily', duration: 1h}]}"), "outside those hours"},
		{"AL2's join script on AL2023", class("userData: |\n  #!/bin/bash\n  /etc/eks/bootstrap.sh demo"), "nodeadm"},
		{"an unknown kubelet setting", class("kubelet: {somethingNew: 1}"), "unchecked"},
		{"folded user data", class("amiFamily: Custom", "userData: >\n  a\n  b"), "joins the lines"},
		{"Karpenter's annotation", "kind: CapacityRequest\nmetadata: {name: r, annotations: {karpenter.sh/do-not-disrupt: true}}", "no effect"},
		{"a custom label named like a known one", requiring("eks.amazonaws.com/instance-family", "In", "m5"), "does not narrow"},
		{"requirements that exclude each other", request("requirements: [{key: a, operator: In, values: [b]}, {key: a, operator: In, values: [c]}]"), "no machine"},
		{"one name twice", request("count: 1") + "---\n" + request("count: 2"), "also on line 1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var got manifest.Problems
			for _, doc := range read(t, tc.text) {
				got = append(got, doc.Warnings...)
			}
			if len(got) != min(len(tc.want), 1) || !strings.Contains(got.Error(), tc.want) {
				t.Errorf("want only %q, got:\n%v", tc.want, got)
			}
		})
	}
}

func TestJoinedFilesMayEachHaveAByteOrderMark(t *testing.T) {
	const mark, userData = "\ufeff", "\ufeffa\n---\n\ufeffb\n"
	first, second := request("count: 2"), class("amiFamily: Custom", `userData: "`+strings.ReplaceAll(userData, "\n", `\n`)+`"`)
	want := manifests(read(t, first+"---\n"+second))
	if got := want[1].(*api.EC2NodeClass).Spec.UserData; got != userData {
		t.Errorf("the user data became %q", got)
	}
	for name, text := range map[string]string{
		"after the marker":    mark + first + "---\r\n" + mark + second,
		"before the marker":   mark + first + mark + "---\n" + second,
		"before a comment":    first + "---\n" + mark + "# a class\n" + second,
		"between JSON values": mark + asJSON(t, want[0]) + "\r\n" + mark + asJSON(t, want[1]),
	} {
		if diff := cmp.Diff(want, manifests(read(t, text))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestDocumentsKnowTheirLines(t *testing.T) {
	var got []int
	for _, doc := range read(t, "# first\n"+request("count: 1")+"---\nitems:\n- kind: Delete\n  target: {kind: NodePool, name: p}") {
		got = append(got, doc.Line)
	}
	if diff := cmp.Diff([]int{2, 8}, got); diff != "" {
		t.Error(diff)
	}
}

// A field added to the API fails here until the sample sets it, and so until the other tests cover it.
func TestSampleSetsEveryField(t *testing.T) {
	set := map[string]bool{}
	var walk func(v reflect.Value)
	walk = func(v reflect.Value) {
		switch v = reflect.Indirect(v); v.Kind() {
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case reflect.Struct:
			for field, value := range v.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !manifest.Rules.Of(v.Type(), name).Ignored {
					key := v.Type().Name() + "." + field.Name
					set[key] = set[key] || !value.IsZero()
					walk(value)
				}
			}
		}
	}
	for _, m := range manifests(read(t, everyField(t))) {
		walk(reflect.ValueOf(m))
		roundTrip(t, m)
	}
	for field, isSet := range set {
		if !isSet {
			t.Errorf("%s was never read", field)
		}
	}
}

func BenchmarkReadRequest(b *testing.B) {
	text := request("count: 3", "resources: {cpu: 4, memory: 16Gi}", "tags: {job: 42}", "lease: 8h")
	b.ReportAllocs()
	for b.Loop() {
		read(b, text)
	}
}
