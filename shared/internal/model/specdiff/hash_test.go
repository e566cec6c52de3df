package specdiff

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

// goldenClass and goldenPool set every field that replaces machines. They never
// change: pin a new field with a new spec.
const goldenClass = `amiFamily: AL2023, launchTemplate: lt, role: r, instanceProfile: p, userData: "#!/bin/sh\r\n", context: c,
	associatePublicIPAddress: false, detailedMonitoring: true, instanceStorePolicy: RAID0, placementGroupSelector: {name: g, id: pg-1},
	networkInterfaces: [{interfaceType: interface}, {deviceIndex: 1, networkCardIndex: 1, interfaceType: efa-only}],
	cpuOptions: {nestedVirtualization: enabled}, connectionTracking: {tcpEstablishedTimeout: 60, udpStreamTimeout: 61, udpTimeout: 31},
	metadataOptions: {httpEndpoint: disabled, httpProtocolIPv6: enabled, httpPutResponseHopLimit: 2, httpTokens: optional},
	blockDeviceMappings: [{deviceName: a, rootVolume: true, ebs: {deleteOnTermination: false, encrypted: true, kmsKeyID: k, snapshotID: s,
		volumeType: gp3, volumeSize: 1T, volumeInitializationRate: 100, iops: 4000, throughput: 250}},
		{deviceName: b, ebs: {iops: 3000, throughput: 125}}],
	kubelet: {clusterDNS: [b, a], maxPods: 9, podsPerCore: 2, kubeReserved: {cpu: 500m, pid: 1k}, systemReserved: {memory: 1024Mi},
		evictionHard: {memory.available: 5.0%}, evictionSoft: {nodefs.available: 1G}, evictionSoftGracePeriod: {nodefs.available: 60s},
		evictionMaxPodGracePeriod: 1, imageGCHighThresholdPercent: 80, imageGCLowThresholdPercent: 70, cpuCFSQuota: false, featureGates: {A: true}}`

const goldenPool = `template: {metadata: {labels: {a: b, c: ''}, annotations: {d: e}}, spec: {
	nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default},
	taints: [{key: b, effect: NoExecute}, {key: a, value: v, effect: NoSchedule}], startupTaints: [{key: s, effect: NoSchedule}]}}`

func TestGoldenHashes(t *testing.T) {
	const goldenVersion = 2
	h := Current()
	if h.Version != goldenVersion {
		t.Fatalf("the hash version is now %d: set goldenVersion to it, and record its hashes below", h.Version)
	}
	class := func(text string) string { return h.Class(decode[api.NodeClassSpec](t, text)) }
	for _, tt := range []struct{ name, got, want string }{
		{"custom", class(`userData: "a\r\n"`), "14429999167022599049"},
		{"al2023", class("amiFamily: AL2023"), "3043698762311830065"},
		{"windows", class("amiFamily: Windows2022"), "10011572535637309538"},
		{"bottlerocket", class(`amiFamily: Bottlerocket, userData: "settings.a = {b = [1, 2.0], 'c.d' = 'e'}\n[[settings.f]]"`), "9002766768621739009"},
		{"class", class(goldenClass), "3364809794955060629"},
		{"pool", h.Pool(decode[api.NodePoolSpec](t, goldenPool)), "1253752086614234907"},
	} {
		if tt.got != tt.want {
			t.Errorf("%s hashes to %s, not %s, so stored hashes would stop matching. If that is meant, raise version in hash.go "+
				"and goldenVersion here by one, and record the new hashes. Never record them under the old version.", tt.name, tt.got, tt.want)
		}
	}
}
