package userdata

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

const configHead = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"

func TestCheckAcceptsInSilence(t *testing.T) {
	for name, user := range map[string]string{
		"an empty cloud-config":         "#cloud-config\n# nothing yet\n",
		"markers around one document":   "---\n" + configHead + "---\n",
		"one key in two maps":           configHead + "spec: {a: {x: x}, b: {x: [x, x, x]}}\n",
		"a taint that is commented out": script + "  # karpenter.sh/unregistered\n",
	} {
		if warnings, err := Check(class(api.AL2023, user)); err != nil || len(warnings) > 0 {
			t.Errorf("%s: got %q, %v", name, warnings, err)
		}
	}
}

func TestCheckRefusesWithTheLineAndWithoutTheText(t *testing.T) {
	for name, tt := range map[string]struct {
		family api.AMIFamily
		user   string
		line   int
		says   string
	}{
		"a script on Bottlerocket":    {api.Bottlerocket, "\n#!/bin/bash\nSECRET=1\n", 2, "script"},
		"broken TOML":                 {api.Bottlerocket, "[settings]\na = 1\nSECRET SECRET\n", 3, "TOML"},
		"a repeated TOML key":         {api.Bottlerocket, "[settings]\nSECRET = 1\nSECRET = 2\n", 3, "repeats"},
		"a value for a table":         {api.Bottlerocket, "settings.kubernetes = 'SECRET'", 0, "[settings.kubernetes]"},
		"endless nesting":             {api.Bottlerocket, "[" + strings.Repeat("a.", 8000) + "a]", 0, "levels"},
		"TOML on AL2023":              {api.AL2023, "[settings.kubernetes]\nSECRET = 1", 1, "TOML"},
		"PowerShell on AL2":           {api.AL2, "<powershell>SECRET</powershell>", 1, "Windows"},
		"a NodeConfig on AL2":         {api.AL2, userConfig, 1, "AL2023"},
		"cloud-config with no marker": {api.AL2023, "packages:\n- SECRET\n", 1, "#cloud-config"},
		"broken cloud-config":         {api.AL2023, "\n#cloud-config\na: 1\nb: SECRET: c\n", 4, "YAML"},
		"a broken NodeConfig part":    {api.AL2023, mixed + "--B\nContent-Type: application/node.eks.aws\n\na: 1\nb: *SECRET\n--B--", 8, "YAML"},
		"a repeated NodeConfig key":   {api.AL2023, configHead + "spec:\n  SECRET: 1\n  SECRET: 2\n", 5, "repeats"},
		"a broken second document":    {api.AL2023, configHead + "---\nb: SECRET: c\n", 4, "not valid YAML"},
		"a second NodeConfig":         {api.AL2023, configHead + "---\n" + configHead, 4, "second YAML document"},
		"a second cloud-config":       {api.AL2, "#cloud-config\na: 1\n---\nSECRET: 1\n", 4, "second YAML document"},
		"a list for a cloud-config":   {api.AL2023, "#cloud-config\n- SECRET\n", 2, "must be a map"},
		"a script for a cloud-config": {api.AL2, "#cloud-config\necho SECRET\n", 2, "must be a map"},
		"no empty line after headers": {api.AL2023, mixed + "--B\nContent-Type: text/x-shellscript\n#!/SECRET\n--B--", 6, "empty line"},
		"no boundary parameter":       {api.AL2, "Content-Type: multipart/mixed\n\nSECRET", 1, "boundary"},
		"an unquoted boundary":        {api.AL2, "Content-Type: multipart/mixed; boundary=//SECRET\n\n", 1, "quotes"},
		"another boundary":            {api.AL2, mixed + "--SECRET\n\nx\n", 1, "boundary"},
		"no Content-Type":             {api.AL2, "MIME-Version: 1.0\n\nSECRET", 1, "Content-Type"},
		"false base64":                {api.AL2, mixed + "--B\nContent-Transfer-Encoding: base64\n\n#!SECRET\n--B--", 5, "base64"},
		"a stray tag on Windows":      {api.Windows2022, "SECRET\n</powershell>\n", 2, "PowerShell"},
		"bash on Windows":             {api.Windows2022, "#!/bin/bash\nSECRET", 1, "PowerShell"},
		"too much, Custom":            {api.Custom, strings.Repeat("SECRET", 2731), 0, "16 KB"},
		"too much once merged":        {api.AL2023, script + strings.Repeat("SECRET", 2700), 0, "16 KB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Check(class(tt.family, tt.user))
			e, ok := errors.AsType[*Error](err)
			if !ok || e.Line != tt.line || !strings.Contains(e.Message, tt.says) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("got %v, want %q at line %d", err, tt.says, tt.line)
			}
			if errors.Is(err, ErrTooLarge) != (tt.says == "16 KB") {
				t.Errorf("errors.Is(%v, ErrTooLarge) is wrong", err)
			}
		})
	}
}

func TestCheckWarns(t *testing.T) {
	for says, spec := range map[string]*api.NodeClassSpec{
		"settings.kubernetes.cluster-name": class(api.Bottlerocket, "settings.kubernetes.cluster-name = 'x'"),
		"node-labels.fleetwright/nodepool": class(api.Bottlerocket, "settings.kubernetes.node-labels.'fleetwright/nodepool' = 'x'"),
		"settings.kubernetes.max-pods":     {AMIFamily: api.Bottlerocket, UserData: "settings.kubernetes.max-pods = 9", Kubelet: fullKubelet()},
		"karpenter.sh/unregistered":        class(api.Bottlerocket, "[settings.kubernetes.node-taints]\n'karpenter.sh/unregistered' = [':NoExecute']"),
		"only Karpenter removes":           class(api.Custom, script+"kubelet --register-with-taints=karpenter.sh/unregistered:NoExecute"),
		"outside [settings]":               class(api.Bottlerocket, "[kubernetes]\nmax-pods = 9"),
		"#!":                               class(api.AL2, "echo hi"),
		"outside any MIME part":            class(api.AL2, mixed+scriptPart+"--B--\necho late\n"),
		"certificate":                      class(api.AL2023, script+strings.Repeat("x", 15000)),
		"instanceStorePolicy":              {AMIFamily: api.Windows2025, InstanceStorePolicy: "RAID0"},
	} {
		if warnings, err := Check(spec); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], says) {
			t.Errorf("got %q, %v; want a warning with %q", warnings, err, says)
		}
	}
}

func TestCheckRefusesKubeletSettingsThatAFamilyCannotTake(t *testing.T) {
	for setting, tt := range map[string]struct {
		kubelet api.Kubelet
		takenBy string
	}{
		"registryPullQPS":    {api.Kubelet{Other: map[string]json.RawMessage{"registryPullQPS": []byte("9")}}, "AL2023"},
		"registerWithTaints": {api.Kubelet{Other: map[string]json.RawMessage{"registerWithTaints": []byte("[]")}}, ""},
		"clusterDNS":         {api.Kubelet{ClusterDNS: []string{"10.0.0.2", "10.0.0.3"}}, "AL2023 Custom"},
		"podsPerCore":        {api.Kubelet{PodsPerCore: new(int32(2))}, "AL2023 AL2 Windows2022 Custom"},
	} {
		for _, f := range []api.AMIFamily{api.AL2023, api.AL2, api.Bottlerocket, api.Windows2022, api.Custom} {
			_, err := Check(&api.NodeClassSpec{AMIFamily: f, Kubelet: tt.kubelet})
			e, refused := errors.AsType[*Error](err)
			if refused == strings.Contains(tt.takenBy+" ", string(f)+" ") || refused && e.Field != "spec.kubelet."+setting {
				t.Errorf("%s on %s: %v", setting, f, err)
			}
		}
	}
}

func TestRenderNeedsACluster(t *testing.T) {
	if _, err := Render(Input{Spec: class(api.AL2023, "")}); err == nil || !strings.Contains(err.Error(), "FLEETWRIGHT_CLUSTER") {
		t.Errorf("got %v", err)
	}
}
