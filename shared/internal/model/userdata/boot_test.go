package userdata

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/fleetwright/fleetwright/shared/api"
)

func readYAML(t *testing.T, text string) (value any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

func TestAL2023NodeConfig(t *testing.T) {
	spec := class(api.AL2023, "")
	spec.InstanceStorePolicy, spec.Kubelet = "RAID0", fullKubelet()
	spec.Kubelet.Other = map[string]json.RawMessage{"maxOpenFiles": []byte("1000000"), "nested": []byte(`[{"factor":0.9,"word":"no"}]`)}
	got := lastPart(t, mustRender(t, Input{
		Spec: spec, Labels: map[string]string{"b": "2", "a": ""}, Taints: []api.Taint{{Key: "k", Effect: "NoSchedule"}},
	}))
	want := userConfig + `spec:
  cluster: {name: demo, apiServerEndpoint: "https://demo.example", certificateAuthority: Q0E=, cidr: 10.100.0.0/16}
  instance: {localStorage: {strategy: RAID0}}
  kubelet:
    flags: ['--node-labels="a=,b=2"']
    config:
      clusterDNS: [10.0.0.2]
      maxPods: 40
      kubeReserved: {cpu: "1", memory: 1Gi}
      systemReserved: {pid: "100"}
      evictionHard: {memory.available: 5%}
      evictionSoft: {nodefs.available: 2Gi}
      evictionSoftGracePeriod: {nodefs.available: 1m}
      evictionMaxPodGracePeriod: 60
      imageGCHighThresholdPercent: 80
      imageGCLowThresholdPercent: 0
      cpuCFSQuota: false
      maxOpenFiles: 1000000
      nested: [{factor: 0.9, word: "no"}]
      registerWithTaints: [{key: k, effect: NoSchedule}]
`
	if diff := cmp.Diff(readYAML(t, want), readYAML(t, got.Body)); diff != "" || got.Type != nodeConfigType {
		t.Errorf("%s: %s", got.Type, diff)
	}
}

func awkwardInput(f api.AMIFamily, s string) Input {
	return Input{
		Spec: class(f, ""), Cluster: &Cluster{Name: s},
		Labels: map[string]string{"k": s}, Taints: []api.Taint{{Key: "k", Value: s, Effect: "NoSchedule"}},
	}
}

func awkwardArgs(s string) string {
	return fmt.Sprintf("--node-labels=%q --register-with-taints=%q", "k="+s, "k="+s+":NoSchedule")
}

func TestTextStaysTextInYAML(t *testing.T) {
	type object = map[string]any
	for _, s := range awkward {
		got := readYAML(t, lastPart(t, mustRender(t, awkwardInput(api.AL2023, s))).Body)
		want := object{
			"cluster": object{"name": s, "apiServerEndpoint": "", "certificateAuthority": "", "cidr": ""},
			"kubelet": object{
				"flags":  []any{fmt.Sprintf("--node-labels=%q", "k="+s)},
				"config": object{"registerWithTaints": []any{object{"key": "k", "value": s, "effect": "NoSchedule"}}},
			},
		}
		if diff := cmp.Diff(want, got.(object)["spec"]); diff != "" {
			t.Errorf("%q: %s", s, diff)
		}
	}
}

// nodeadm reads YAML 1.1, in which these are booleans and numbers unless quoted.
func TestYAML11WordsAreQuoted(t *testing.T) {
	for _, s := range []string{"y", "N", "yes", "NO", "on", "Off", "0755", "1_000", "0x1f"} {
		if got := mustRender(t, awkwardInput(api.AL2023, s)); strings.Contains(got, "value: "+s+"\n") {
			t.Errorf("%s is not quoted", s)
		}
	}
}

// bootstrapArgs runs AL2's generated script in bash, and returns the arguments that bootstrap.sh would get.
func bootstrapArgs(t *testing.T, in Input) []string {
	t.Helper()
	generated := lastPart(t, mustRender(t, in)).Body
	cmd := exec.CommandContext(t.Context(), "bash", "-c", strings.Replace(generated, "/etc/eks/bootstrap.sh", `printf '%s\0'`, 1))
	cmd.Dir = t.TempDir()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}

func TestAL2Bootstrap(t *testing.T) {
	spec := class(api.AL2, script)
	spec.InstanceStorePolicy, spec.Kubelet = "RAID0", fullKubelet()
	spec.Kubelet.PodsPerCore = new(int32(4))
	want := []string{
		"demo", "--apiserver-endpoint", demo.Endpoint, "--b64-cluster-ca", demo.CA, "--dns-cluster-ip", "10.0.0.2", "--use-max-pods", "false",
		"--kubelet-extra-args", `--max-pods=40 --pods-per-core=4 --system-reserved="pid=100" --kube-reserved="cpu=1,memory=1Gi" ` +
			`--eviction-hard="memory.available<5%" --eviction-soft="nodefs.available<2Gi" --eviction-soft-grace-period="nodefs.available=1m" ` +
			`--eviction-max-pod-grace-period=60 --image-gc-high-threshold=80 --image-gc-low-threshold=0 --cpu-cfs-quota=false`,
		"--local-disks", "raid0",
	}
	if diff := cmp.Diff(want, bootstrapArgs(t, Input{Spec: spec})); diff != "" {
		t.Error(diff)
	}
	want = []string{"six", "--ip-family", "ipv6", "--service-ipv6-cidr", "fd00:1::/108", "--dns-cluster-ip", "fd00:1::a"}
	six := &Cluster{Name: "six", IPv6: true, ServiceCIDR: "fd00:1::/108"}
	if diff := cmp.Diff(want, bootstrapArgs(t, Input{Spec: class(api.AL2, ""), Cluster: six})); diff != "" {
		t.Error(diff)
	}
}

func TestTextStaysTextInBash(t *testing.T) {
	for _, s := range awkward {
		if diff := cmp.Diff([]string{s, "--kubelet-extra-args", awkwardArgs(s)}, bootstrapArgs(t, awkwardInput(api.AL2, s))); diff != "" {
			t.Errorf("%q: %s", s, diff)
		}
	}
}

const windowsBootstrap = `& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"`

func TestWindowsRunsTheUserScriptFirst(t *testing.T) {
	want := "<powershell>\nWrite-Host hi\n\n" + windowsBootstrap + ` -EKSClusterName 'demo' -APIServerEndpoint 'https://demo.example'` +
		` -Base64ClusterCA 'Q0E=' -KubeletExtraArgs '--node-labels="a=b"' -DNSClusterIP '10.100.0.10' -ServiceCIDR '10.100.0.0/16'` + "\n</powershell>\n"
	for _, user := range []string{"Write-Host hi", "<PowerShell>\r\nWrite-Host hi\r\n</powershell>\r\n"} {
		if diff := cmp.Diff(want, mustRender(t, Input{Spec: class(api.Windows2022, user), Labels: map[string]string{"a": "b"}})); diff != "" {
			t.Errorf("%q: %s", user, diff)
		}
	}
}

func TestPowerShellQuoting(t *testing.T) {
	for s, want := range map[string]string{
		"it's $x": `'it''s $x'`, "a’b": `('a'+[char]8217+'b')`, "</powershell>": `('<'+[char]47+'powershell>')`, "\n": `(''+[char]10+'')`,
	} {
		if got := powershellQuote(s); got != want {
			t.Errorf("%q became %s, want %s", s, got, want)
		}
	}
}

func TestTextStaysTextInPowerShell(t *testing.T) {
	if _, err := exec.LookPath("pwsh"); err != nil {
		t.Skip("pwsh is not installed")
	}
	program := "function Show($EKSClusterName, $KubeletExtraArgs) {\n" +
		"[Convert]::ToHexString([Text.Encoding]::UTF8.GetBytes($EKSClusterName + '|' + $KubeletExtraArgs + $args)) }\n"
	var want []string
	for _, s := range awkward {
		block, _, _ := strings.Cut(strings.TrimPrefix(mustRender(t, awkwardInput(api.Windows2022, s)), "<powershell>"), "</powershell>")
		program += strings.Replace(block, windowsBootstrap, "Show", 1)
		want = append(want, fmt.Sprintf("%X", s+"|"+awkwardArgs(s)))
	}
	file := filepath.Join(t.TempDir(), "boot.ps1")
	if err := os.WriteFile(file, []byte(program), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
	t.Setenv("POWERSHELL_UPDATECHECK", "Off")
	out, err := exec.CommandContext(t.Context(), "pwsh", "-NoProfile", "-NonInteractive", "-File", file).CombinedOutput()
	if diff := cmp.Diff(want, strings.Fields(string(out))); err != nil || diff != "" {
		t.Errorf("%v: %s", err, diff)
	}
}

func TestKubeletGetsOnlyWhatItMaySet(t *testing.T) {
	labels := map[string]bool{
		"team": true, "fleetwright/nodepool": true, "karpenter.sh/capacity-type": true, "node.kubernetes.io/lifecycle": true,
		"x.kubelet.kubernetes.io/y": true, "notk8s.io/z": true,
		"karpenter.sh/nodepool": false, "karpenter.k8s.aws/ec2nodeclass": false, "node-role.kubernetes.io/worker": false,
		"kubernetes.io/arch": false, "topology.k8s.io/rack": false, "node.kubernetes.io/instance-type": false,
		"node-restriction.kubernetes.io/pci": false,
	}
	for _, f := range []api.AMIFamily{api.AL2023, api.AL2, api.Bottlerocket, api.Windows2019} {
		for key, want := range labels {
			got := mustRender(t, Input{Spec: class(f, ""), Labels: map[string]string{key: "v"}, Taints: []api.Taint{{Key: unregistered, Effect: "NoExecute"}}})
			if strings.Contains(got, key) != want || strings.Contains(got, unregistered) || strings.Contains(strings.ToLower(got), "pods") {
				t.Errorf("%s with label %s:\n%s", f, key, got)
			}
		}
	}
}
