package manifest_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

const (
	instanceLabel = "karpenter.k8s.aws/instance-"
	rolling       = "readyTimeout: 5m, terminationGracePeriod: 1h, requirements: [{key: " + instanceLabel + "cpu, operator: Gt, values: [3]}]"
)

func disk(ebs string) string {
	return class("blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {" + ebs + "}}]")
}

func aliasBomb() string {
	text := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for c := 'b'; c <= 'z'; c++ {
		text += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+", ", 9) + "]\n"
	}
	return text
}

// Each input has one fault, and must give one problem whose text holds want.
var refusals = []struct{ name, text, want string }{
	{"an empty input", "# nothing\n---\n", "no manifest"},
	{"an empty List", "kind: List\nitems: []", "no manifest"},
	{"a misspelt key in a List", "kind: List\nitem: [{}]", "did you mean items?"},
	{"plain text", "hello", "not a manifest"},
	{"bytes that are not UTF-8", "kind: x\n# caf\xe9\nb: c", "f.yaml:2: this is not text"},
	{"a no-break space", "apiVersion:\u00a0fleetwright/v1\nkind: Delete", "no-break space"},
	{"tabs", "spec:\n\tcount: 1", "spaces, not tabs"},
	{"an unrendered template", request("count: {{ .Values.count }}"), "render the template"},
	{"a CloudFormation tag", request("nodePool: !Ref Pool"), "YAML tag"},
	{"an unquoted wildcard", class("subnetSelectorTerms:\n- tags:\n    Name: *private"), "quote the value"},
	{"half a surrogate pair", `{"kind": "\ud83d"}`, "surrogate"},
	{"a stray bracket after JSON", `{"kind": "Signal"}]`, "not valid YAML or JSON"},
	{"too many bytes", strings.Repeat("#", manifest.MaxBytes+1), "256 KiB"},
	{"too many manifests", strings.Repeat(request()+"---\n", 101), "limit of 100"},
	{"an alias bomb", aliasBomb(), "aliases"},
	{"a long text aliased often", "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 100) + "]", "aliases"},
	{"an alias inside its anchor", "a: &a [*a]", "nested"},
	{"deep JSON", strings.Repeat("[", 100_000), "nested"},
	{"large annotations", "kind: CapacityRequest\nmetadata: {name: r, annotations: {a: " + strings.Repeat("x", 17000) + "}}", "16 KiB"},
	{"a large manifest", class("context: " + strings.Repeat("x", 140_000)), "128 KiB"},

	{"a misspelt kind", "kind: Nodepool", "did you mean NodePool?"},
	{"a NodeClaim", "kind: NodeClaim", "CapacityRequest"},
	{"another kind's version", "apiVersion: karpenter.sh/v1\n" + class(), "write karpenter.k8s.aws/v1"},
	{"a misspelt required key", "kind: Delete\ntraget: {kind: NodePool, name: p}", "did you mean target?"},
	{"a misplaced key", pool("", "expireAfter: 1h"), "move it to spec.template.spec.expireAfter"},
	{"a key that moved in v1", pool("kubelet: {maxPods: 1}"), "EC2NodeClass"},
	{"a repeated key", request("count: 1", "count: 2"), "f.yaml:5: spec.count: is repeated: it is also on line 4"},
	{"a repeated JSON key", "{\"kind\": \"CapacityRequest\", \"metadata\": {\"name\": \"a\",\n\"name\": \"b\"}}", "f.yaml:2: metadata.name: is repeated"},
	{"a value for a list", pool("taints: gpu"), "must be a list"},
	{"a tag with no value", request("tags: {team: }"), "has no value"},
	{"a placeholder", class("role: Node-${CLUSTER}"), "${CLUSTER}"},
	{"a placeholder in a key", request(`tags: {"${KEY}": a}`), "${KEY}"},
	{"a number that may be octal", request("count: 010"), "octal"},
	{"an absurd count", request("count: 1e999"), "out of range"},
	{"a fractional count", request("count: 1.5"), "whole number"},
	{"an absurd quantity", request("resources: {cpu: 1e-999999999}"), "not a quantity"},
	{"a word for a boolean", request("allOrNothing: maybe"), "true or false"},

	{"no name", "kind: CapacityRequest\nmetadata: {}", "generateName"},
	{"a prefix with no room", "kind: CapacityRequest\nmetadata: {generateName: " + strings.Repeat("a", 54) + "}", "up to 53"},
	{"capitals in a pool's name", strings.Replace(pool(""), "name: p", "name: Web", 1), "lowercase"},
	{"a long name", strings.Replace(class(), "name: c", "name: "+strings.Repeat("c", 64), 1), "64 characters"},
	{"a count of zero", request("count: 0"), "from 1 to 5000"},
	{"count beside workloads", request("count: 1", "workloads: [{name: a}]"), "beside workloads"},
	{"an empty list of work", request("workloads: []"), "is empty"},
	{"allOrNothing beside workloads", request("allOrNothing: true", "workloads: [{name: a}]"), "beside workloads"},
	{"allOrNothing past one call", request("allOrNothing: true", "count: 501"), "limit of 500"},
	{"a repeated workload", request("workloads: [{name: a}, {name: a}]"), "earlier workload"},
	{"too many workloads", request("workloads: [" + numbered(501, "{name: w%d},") + "]"), "keep it to 500"},
	{"too many replicas", request("workloads: [{name: a, count: 100000}, {name: b}]"), "100001 replicas"},
	{"a total that would overflow", request("workloads: [{name: a, count: 100000, resources: {memory: 1Pi}}]"), "too large"},
	{"a misspelt resource", request("resources: {cpus: 1}"), "did you mean cpu?"},
	{"a limit as a resource", request("resources: {nodes: 1}"), "not a resource"},
	{"a fraction of an extended resource", request("resources: {example.com/widget: 500m}"), "fraction"},
	{"huge pages without a unit", request("workloads: [{name: db, resources: {hugepages-2Mi: 512}}]"), "mebibyte"},
	{"a negative number of interfaces", class("podNetworking: {reservedENIs: -1}"), "reservedENIs"},
	{"memory with no unit", request("resources: {memory: 16}"), "Mi or Gi"},
	{"memory in GB", request("resources: {memory: 16GB}"), "did you mean 16Gi?"},
	{"half a GPU", request("resources: {nvidia.com/gpu: 0.5}"), "fraction"},
	{"a price of zero", request("maxHourlyPrice: 0"), "more than zero"},
	{"a price with a sign", request("maxHourlyPrice: $1"), "no currency sign"},
	{"days", pool("expireAfter: 7d"), "write 168h"},
	{"days and hours", pool("terminationGracePeriod: 1d12h"), "write 36h"},
	{"days and a number with no unit", request("lease: 1d12"), "not a duration"},
	{"no days", request("deadline: 0d"), "more than zero"},
	{"a misspelt loss policy", request("onLoss: end"), "did you mean End?"},
	{"a toleration as a taint", pool("taints: [{key: a, operator: Exists, effect: NoSchedule}]"), "belongs to a pod's toleration"},
	{"a formula for maxPods", class("kubelet: {maxPods: 'vcpus * 8'}"), "no expressions; podsPerCore"},
	{"a formula for a reservation", class("kubelet: {kubeReserved: {cpu: 'max(60, vcpus * 30)'}}"), "no expressions"},
	{"a limit that is nearly ours", pool("", "limits: {nvidia.com/gpus: 1}"), "did you mean nvidia.com/gpu?"},
	{"an uncounted limit that is no amount", pool("", "limits: {example.com/fpga: lots}"), "not a quantity"},
	{"taints too large for a claim", pool("taints: [" + numbered(400, "{key: k%d"+strings.Repeat("x", 55)+", effect: NoSchedule},") + "]"), "16 KiB"},
	{"labels from requirements too large for a claim", pool("requirements: [" + numbered(100, "{key: "+strings.Repeat("x.", 90)+"io/k%d, operator: Exists},") + "]"), "16 KiB"},
	{"an annotation that grows as JSON", pool("", "template: {metadata: {annotations: {a: '"+strings.Repeat("<", 4000)+"'}}, spec: {nodeClassRef: {name: c}}}"), "16 KiB"},
	{"a span with no unit", request("deadline: 30"), "such as 90s"},
	{"a deadline of Never", request("deadline: Never"), "not a duration"},
	{"a reserved tag", request("tags: {'fleetwright:launch': x}"), "cannot be set"},
	{"a long tag", request("tags: {a: " + strings.Repeat("é", 257) + "}"), "257 characters"},
	{"too many tags", request("tags: {" + numbered(43, "k%d: v,") + "}"), "43 tags"},
	{"a claim by another name", "kind: Delete\ntarget: {kind: NodeClaim, name: web-1}", "instance id"},
	{"an unknown signal", "kind: Signal\nspec: {instanceID: i-0123456789abcdef0, state: Ready}", "did you mean ready?"},

	{"a lowercase operator", requiring("a", "in", "b"), "did you mean In?"},
	{"In with no values", requiring("a", "In", ""), "required with In"},
	{"Exists with values", requiring("a", "Exists", "b"), "cannot be set"},
	{"two bounds in one", requiring(instanceLabel+"cpu", "Gt", "1, 2"), "one number"},
	{"a bound on a word", requiring(instanceLabel+"size", "Gt", "2"), "compares numbers"},
	{"a unit on a number", requiring(instanceLabel+"memory", "Gt", "8Gi"), "no unit"},
	{"minValues past the values", request("requirements: [{key: a, operator: In, values: [b, b], minValues: 2}]"), "1 different"},
	{"a misspelt key", requiring("kubernetes.io/arc", "In", "amd64"), "did you mean kubernetes.io/arch?"},
	{"a key in the wrong domain", requiring(instanceLabel+"type", "In", "m5.large"), "did you mean node.kubernetes.io/instance-type?"},
	{"a reserved domain", requiring("karpenter.sh/team", "Exists", ""), "reserved"},
	{"a misspelt capacity type", requiring("karpenter.sh/capacity-type", "NotIn", "On_Demand"), "did you mean on-demand?"},
	{"EC2's name for an arch, under an alias", requiring("beta.kubernetes.io/arch", "In", "x86_64"), "write amd64"},
	{"a misspelt maker", requiring(instanceLabel+"gpu-manufacturer", "In", "nvida"), "did you mean nvidia?"},
	{"a capital in a GPU's name", requiring(instanceLabel+"gpu-name", "In", "T4"), "lowercase"},
	{"a region for a zone", requiring("topology.kubernetes.io/zone", "In", "us-east-1"), "us-east-1a"},
	{"our own label", labelled("fleetwright/nodepool: a"), "reserved"},
	{"a bad label value", labelled("team: a b"), "not a valid label value"},
	{"a repeated taint", pool("taints: [{key: a, effect: NoSchedule}], startupTaints: [{key: a, value: b, effect: NoSchedule}]"), "repeats"},
	{"an expiry of zero", pool("expireAfter: 0s"), "more than zero"},
	{"a price limit with a unit", pool("", "limits: {hourlyPrice: 5m}"), "not a price"},
	{"a weighted static pool", pool("", "replicas: 1", "weight: 1"), "beside replicas"},
	{"a cpu limit on a static pool", pool("", "replicas: 1", "limits: {cpu: 4}"), "beside replicas"},
	{"Replace with no readyTimeout", pool("terminationGracePeriod: 1m", "replicas: 1", "disruption: {onDrift: Replace}"), "needs readyTimeout"},
	{"Replace with no replicas", pool(rolling, "disruption: {onDrift: Replace}"), "static pools"},
	{"a bad budget", pool("", "disruption: {budgets: [{schedule: '@daily'}]}"), "together"},

	{"no identity", class("role:"), "role or instanceProfile"},
	{"two identities", class("instanceProfile: p"), "beside role"},
	{"an ARN for a role", class("role: arn:aws:iam::111122223333:role/node"), "not its ARN"},
	{"a field that a template replaces", class("launchTemplate: mine", "amiSelectorTerms:", "securityGroupSelectorTerms: []"), "spec.role: cannot be set beside launchTemplate"},
	{"a term that selects all", class("subnetSelectorTerms: [{tags: {}}]"), "every subnet"},
	{"an id beside tags", class("subnetSelectorTerms: [{id: subnet-1, tags: {a: b}}]"), "cannot share"},
	{"an alias among terms", class("amiSelectorTerms: [{alias: al2@latest}, {id: ami-1}]"), "only term"},
	{"an alias with no version", class("amiSelectorTerms: [{alias: al2023}]"), "al2023@latest"},
	{"a pinned Windows image", class("amiSelectorTerms: [{alias: windows2022@v1}]"), "cannot be pinned"},
	{"no family", class("amiSelectorTerms: [{id: ami-1}]"), "amiFamily: is required"},
	{"a family against the alias", class("amiFamily: AL2"), "alias is for AL2023"},
	{"a disk with no size", disk("volumeType: gp3"), "volumeSize or snapshotID"},
	{"a disk past EBS", disk("volumeSize: 65Ti"), "out of range"},
	{"too many IOPS for gp3", disk("volumeSize: 500, volumeType: gp3, iops: 80001"), "from 3000 to 80000"},
	{"too many IOPS for any type", disk("volumeSize: 500, iops: 999999"), "from 100 to 256000"},
	{"too few IOPS", disk("volumeSize: 500, volumeType: io2, iops: 99"), "from 100 to 256000"},
	{"too many IOPS for the size", disk("volumeSize: 20, volumeType: io1, iops: 1001"), "volumeSize to 21Gi"},
	{"too little throughput", disk("volumeSize: 20, volumeType: gp3, throughput: 9"), "125"},
	{"too much throughput", disk("volumeSize: 500, volumeType: gp3, iops: 80000, throughput: 2001"), "2000"},
	{"too much throughput for the IOPS", disk("volumeSize: 20, volumeType: gp3, throughput: 751"), "iops to 3004"},
	{"IOPS on st1", disk("volumeSize: 500, volumeType: st1, iops: 500"), "cannot be set for st1"},
	{"io1 without IOPS", disk("volumeSize: 20, volumeType: io1"), "is required for io1"},
	{"a size that the type lacks", disk("volumeSize: 100, volumeType: sc1"), "from 125Gi"},
	{"a limit on gpu", pool("", "limits: {gpu: 1}"), "did you mean nvidia.com/gpu or amd.com/gpu?"},
	{"a request for GPUs", request("resources: {GPUs: 1}"), "did you mean nvidia.com/gpu"},
	{"a request for efa", request("resources: {efa: 1}"), "did you mean vpc.amazonaws.com/efa?"},
	{"a request for cpus", request("resources: {cpus: 1}"), "did you mean cpu?"},
	{"throughput on gp2", disk("volumeSize: 1, volumeType: gp2, throughput: 200"), "use gp3"},
	{"no primary interface", class("networkInterfaces: [{interfaceType: efa-only}]"), "primary"},
	{"a misspelt kubelet setting", class("amiSelectorTerms: [{alias: al2@latest}]", "kubelet: {maxpods: 1}"), "did you mean maxPods?"},
	{"a class's field under kubelet", class("kubelet: {tags: {a: b}}"), "spec.tags"},
	{"a setting that the family lacks", class("amiSelectorTerms: [{alias: al2@latest}]", "kubelet: {registryPullQPS: 1}"), "spec.kubelet.registryPullQPS"},
	{"a soft threshold with no grace", class("kubelet: {evictionSoft: {memory.available: 5%}}"), "no grace period"},
	{"bad user data, at the file's line", class("userData: |\n  [settings]\n  a = = 1", "amiSelectorTerms: [{alias: bottlerocket@latest}]"), "f.yaml:6: spec.userData"},
	{"large user data", class("amiFamily: Custom", "userData: "+strings.Repeat("x", 17000)), "16 KB"},
}

func TestRefusals(t *testing.T) {
	for _, tc := range refusals {
		t.Run(tc.name, func(t *testing.T) {
			if got := refused(t, tc.text); len(got) != 1 || !strings.Contains(got.Error(), tc.want) {
				t.Errorf("want one problem with %q, got:\n%v", tc.want, got)
			}
		})
	}
}

func TestAllProblemsComeAtOnceInLineOrder(t *testing.T) {
	var got []string
	for _, p := range refused(t, request("lease: 1y", "cuont: 0")+"---\n"+class("tags: {'aws:a': b}")) {
		place, _, _ := strings.Cut(p.String(), ": ")
		got = append(got, place+" "+p.Field)
	}
	want := "f.yaml:4 spec.lease, f.yaml:5 spec.cuont, f.yaml:5 spec.cuont, f.yaml:10 spec.tags.aws:a"
	if strings.Join(got, ", ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestProblemsAreCapped(t *testing.T) {
	got := refused(t, request(numbered(200, "k%d"+strings.Repeat("x", 900)+": 1\n")))
	if len(got) != 51 || len(got.Error()) > 20_000 || !strings.Contains(got[50].Message, "more") {
		t.Errorf("got %d problems in %d bytes", len(got), len(got.Error()))
	}
}

func TestProblemsNeverQuoteUserData(t *testing.T) {
	for _, userData := range []string{
		"userData:\n  hunter2: x\n  hunter2: y",
		"userData: [hunter2]",
		"userData: *hunter2",
		"userData: !hunter2 x",
		"userData: |\n  a\nexport KEY=hunter2: x",
		"userData: |\n  a\nhunter2",
		"userdata: ${hunter2}",
		"kubelet:\n  userData: echo ${hunter2}",
		"userData: hunter2 = =\namiSelectorTerms: [{alias: bottlerocket@latest}]",
	} {
		if got := refused(t, class(userData)).Error(); strings.Contains(got, "hunter2") {
			t.Errorf("%q gave %s", userData, got)
		}
	}
}

func TestOlderAPIsGetTheirOwnEdits(t *testing.T) {
	for _, tc := range []struct {
		name, text string
		want       []string
		unwanted   string
	}{
		{"a v1beta1 class", "apiVersion: karpenter.k8s.aws/v1beta1\nkind: EC2NodeClass\nspec: {amiFamily: Bottlerocket, metadataOptions: {httpPutResponseHopLimit: 1}}",
			[]string{"v1beta1", "bottlerocket@latest"}, "HopLimit"},
		{"a v1beta1 pool", "apiVersion: karpenter.sh/v1beta1\nkind: NodePool\nspec: {disruption: {expireAfter: 1h, consolidationPolicy: WhenUnderutilized}}",
			[]string{"spec.template.spec.expireAfter", "WhenEmptyOrUnderutilized"}, "kubelet"},
		{"a Provisioner", "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\nspec: {ttlSecondsUntilExpired: 60, requirements: [{key: kubernetes.io/arch}]}",
			[]string{"kind: NodePool", `"60s"`, "capacity-type In [on-demand]"}, "amd64"},
		{"a node template", "apiVersion: karpenter.k8s.aws/v1alpha1\nkind: AWSNodeTemplate\nspec: {instanceProfile: p, subnetSelector: {aws-ids: 'subnet-1, subnet-2'}}",
			[]string{`[{id: "subnet-1"}, {id: "subnet-2"}]`, "al2@latest"}, "role"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := refused(t, tc.text).Error()
			for _, want := range tc.want {
				if !strings.Contains(got, want) || strings.Contains(got, tc.unwanted) {
					t.Errorf("want %q and not %q in:\n%s", want, tc.unwanted, got)
				}
			}
		})
	}
}

func BenchmarkRefuseAliasBomb(b *testing.B) {
	data := []byte(aliasBomb())
	b.ReportAllocs()
	for b.Loop() {
		if _, err := manifest.Read("", data); err == nil {
			b.Fatal("accepted")
		}
	}
}
