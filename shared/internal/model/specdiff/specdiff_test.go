package specdiff

import (
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

// edit holds two specs in YAML's flow style, and the changes between them.
type edit struct{ before, after, want string }

func checkEdits[S api.NodeClassSpec | api.NodePoolSpec](t *testing.T, edits map[string]edit, compare func(a, b *S) []Change, hash func(*S) string) {
	t.Helper()
	for name, e := range edits {
		t.Run(name, func(t *testing.T) {
			before, after := decode[S](t, e.before), decode[S](t, e.after)
			changes := compare(before, after)
			var got []string
			for _, c := range changes {
				got = append(got, c.String())
			}
			if text := strings.Join(got, "; "); text != e.want {
				t.Errorf("got  %s\nwant %s", text, e.want)
			}
			if undone := compare(after, before); len(undone) != len(changes) {
				t.Errorf("undoing gives %v", undone)
			}
			replaces := slices.ContainsFunc(changes, func(c Change) bool { return c.Effect == Replaces })
			if moved := hash(before) != hash(after); moved != replaces {
				t.Errorf("the hash moved: %t; machines are replaced: %t", moved, replaces)
			}
			if asJSON(before) != asJSON(decode[S](t, e.before)) {
				t.Error("comparing changed the spec")
			}
		})
	}
}

func TestClass(t *testing.T) {
	const ebs = "spec.blockDeviceMappings[/dev/xvda].ebs."
	disk := func(fields string) string {
		return "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {" + fields + "}}]"
	}
	checkEdits(t, map[string]edit{
		"a larger disk":                            {disk("volumeSize: 50Gi"), disk("volumeSize: 100Gi"), ebs + "volumeSize: 50Gi -> 100Gi"},
		"another unit":                             {disk("volumeSize: 1Ti"), disk("volumeSize: 1024Gi"), ""},
		"a size as EC2 gets":                       {disk("volumeSize: 100G"), disk("volumeSize: '94'"), ""},
		"gp3's baseline":                           {disk("volumeType: gp3"), disk("volumeType: gp3, iops: 3000, throughput: 125"), ""},
		"above the baseline":                       {disk("iops: 3000"), disk("iops: 4000"), ebs + "iops: 3000 -> 4000"},
		"a disk that is kept":                      {disk(""), disk("deleteOnTermination: false"), ebs + "deleteOnTermination: (unset) -> false"},
		"the default disk":                         {"amiFamily: AL2", "amiFamily: AL2, " + disk("volumeSize: 20Gi, volumeType: gp3, encrypted: true"), ""},
		"a mapping keeps the default's encryption": {"amiFamily: AL2", "amiFamily: AL2, " + disk("volumeSize: 20Gi, volumeType: gp3"), ""},
		"encryption is turned back on":             {disk("encrypted: false"), disk(""), ebs + "encrypted: false -> (unset)"},
		"reordered lists": {
			"blockDeviceMappings: [{deviceName: a}, {deviceName: b}], subnetSelectorTerms: [{id: a}, {id: b}], networkInterfaces: [{deviceIndex: 1}, {}]",
			"blockDeviceMappings: [{deviceName: b}, {deviceName: a}], subnetSelectorTerms: [{id: b}, {id: a}], networkInterfaces: [{}, {deviceIndex: 1}]", "",
		},
		"explicit defaults": {
			"", "metadataOptions: {httpTokens: required, httpPutResponseHopLimit: 1}, detailedMonitoring: false, tags: {}, networkInterfaces: []," +
				"cpuOptions: {nestedVirtualization: disabled}, kubelet: {podsPerCore: 0}, amiMinimumAge: 0h", "",
		},
		"a disk's defaults": {disk(""), disk("deleteOnTermination: true, encrypted: true"), ""},
		"kubelet's defaults": {
			"", "kubelet: {cpuCFSQuota: true, imageGCHighThresholdPercent: 85, imageGCLowThresholdPercent: 80, evictionMaxPodGracePeriod: 0}", "",
		},
		"no CFS quota":       {"kubelet: {cpuCFSQuota: true}", "kubelet: {cpuCFSQuota: false}", "spec.kubelet.cpuCFSQuota: true -> false"},
		"UDP's defaults":     {"", "connectionTracking: {udpStreamTimeout: 180, udpTimeout: 30}", ""},
		"a default replaced": {"", "metadataOptions: {httpPutResponseHopLimit: 2}", "spec.metadataOptions.httpPutResponseHopLimit: 1 -> 2"},
		"no public address":  {"", "associatePublicIPAddress: false", "spec.associatePublicIPAddress: (unset) -> false"},
		"the alias's family": {"amiSelectorTerms: [{alias: al2@latest}]", "amiFamily: AL2, amiSelectorTerms: [{alias: al2@latest}]", ""},
		"another family by alias": {
			"amiSelectorTerms: [{alias: al2@latest}]", "amiSelectorTerms: [{alias: al2023@latest}]",
			`spec.amiFamily: AL2 -> AL2023; spec.amiSelectorTerms: [{"alias":"al2@latest"}] -> [{"alias":"al2023@latest"}]`,
		},
		"tags": {"tags: {a: x, b: x}", "tags: {b: z, c: ''}", `spec.tags.a: x -> (unset); spec.tags.b: x -> z; spec.tags.c: (unset) -> ""`},
		"values that look absent or empty": {
			"tags: {b: ''}", `tags: {a: (unset), b: '""'}`, `spec.tags.a: (unset) -> "(unset)"; spec.tags.b: "" -> """"`,
		},
		"user data is never shown": {"userData: a", "userData: b", "spec.userData changed"},
		"line endings":             {`amiFamily: AL2, userData: "a\n"`, `amiFamily: AL2, userData: "a\r\n"`, ""},
		"line endings, Custom":     {`userData: "a\n"`, `userData: "a\r\n"`, "spec.userData changed"},
		"TOML's layout":            {`amiFamily: Bottlerocket, userData: "s.a=1\ns.b=2"`, `amiFamily: Bottlerocket, userData: "# x\n[s]\nb = 2\na = 1"`, ""},
		"a TOML value's type":      {`amiFamily: Bottlerocket, userData: "a=1"`, `amiFamily: Bottlerocket, userData: "a='1'"`, "spec.userData changed"},
		"the order of clusterDNS":  {"kubelet: {clusterDNS: [a, b]}", "kubelet: {clusterDNS: [b, a]}", "spec.kubelet.clusterDNS: [a b] -> [b a]"},
		"a reservation of zero":    {"", "kubelet: {kubeReserved: {cpu: '0'}}", "spec.kubelet.kubeReserved.cpu: (unset) -> 0"},
		"a setting passed through": {"kubelet: {registryBurst: 5}", "kubelet: {registryBurst: 6}", "spec.kubelet.registryBurst: 5 -> 6"},
		"kubelet's spellings": {
			"kubelet: {kubeReserved: {cpu: 1000m, memory: 1024Mi, pid: 1k}, evictionHard: {a: 5.0%, b: 0.5Gi}, evictionSoftGracePeriod: {a: 60m}}",
			"kubelet: {kubeReserved: {cpu: '1', memory: 1Gi, pid: '1000'}, evictionHard: {a: 5%, b: 512Mi}, evictionSoftGracePeriod: {a: 1h}}", "",
		},
	}, Class, Current().Class)
}

func TestPool(t *testing.T) {
	spec := func(fields string) string { return "template: {spec: {" + fields + "}}" }
	checkEdits(t, map[string]edit{
		"an empty label": {"", "template: {metadata: {labels: {a: ''}}}", `spec.template.metadata.labels.a: (unset) -> ""`},
		"reordered taints": {
			spec("taints: [{key: a, effect: NoSchedule}, {key: b, effect: NoExecute}]"),
			spec("taints: [{key: b, effect: NoExecute}, {key: a, effect: NoSchedule}]"), "",
		},
		"a taint becomes a startup taint": {
			spec("taints: [{key: a, value: b, effect: NoSchedule}]"), spec("startupTaints: [{key: a, value: b, effect: NoSchedule}]"),
			"spec.template.spec.startupTaints: (unset) -> [a=b:NoSchedule]; spec.template.spec.taints: [a=b:NoSchedule] -> (unset)",
		},
		"respelt requirements": {
			spec("requirements: [{key: beta.kubernetes.io/arch, operator: In, values: [a, b]}]"),
			spec("requirements: [{key: kubernetes.io/arch, operator: In, values: [b, a, b]}]"), "",
		},
		"explicit defaults": {
			"", spec("expireAfter: Never, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass}") + ", disruption: {onDrift: Report, budgets: [{nodes: 10%}]}", "",
		},
		"durations":      {spec("expireAfter: 720h0m0s"), spec("expireAfter: 90m"), "spec.template.spec.expireAfter: 720h -> 1h30m"},
		"respelt limits": {"limits: {cpu: 1k, hourlyPrice: '1.50'}", "limits: {cpu: '1000', hourlyPrice: '1.5'}", ""},
		"zero replicas":  {"replicas: 2", "replicas: 0", "spec.replicas: 2 -> 0"},
	}, Pool, Current().Pool)
}
