package userdata

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
)

// amazonLinux puts the generated part last: the user's scripts run before
// kubelet starts, and of two NodeConfigs the later one wins.
func (n *node) amazonLinux(f api.AMIFamily, user string) (string, []string, error) {
	parts, warnings, err := userParts(f, user)
	if err != nil {
		return "", nil, err
	}
	if f == api.AL2 {
		return joinParts(append(parts, newPart(shellType, n.bootstrapScript()))), warnings, nil
	}
	config, err := n.nodeConfig()
	if err != nil {
		return "", nil, &Error{Field: "spec.kubelet", Message: fmt.Sprintf("the settings cannot be written as a NodeConfig: %v", err)}
	}
	return joinParts(append(parts, newPart(nodeConfigType, config))), warnings, nil
}

func (n *node) bootstrapScript() string {
	lines := []string{"/etc/eks/bootstrap.sh " + shellQuote(n.cluster.Name)}
	option := func(name, value string) {
		if value != "" {
			lines = append(lines, name+" "+shellQuote(value))
		}
	}
	option("--apiserver-endpoint", n.cluster.Endpoint)
	option("--b64-cluster-ca", n.cluster.CA)
	if n.cluster.IPv6 {
		lines = append(lines, "--ip-family ipv6")
		option("--service-ipv6-cidr", n.cluster.ServiceCIDR)
	}
	option("--dns-cluster-ip", n.dnsIP())
	if n.kubelet.MaxPods != nil {
		lines = append(lines, "--use-max-pods false")
	}
	option("--kubelet-extra-args", n.extraArgs())
	if n.raid0 {
		lines = append(lines, "--local-disks raid0")
	}
	return "#!/bin/bash\nset -e\n" + strings.Join(lines, " \\\n  ") + "\n"
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// nodeConfig is the input of nodeadm, which starts kubelet on AL2023.
type nodeConfig struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Spec       struct {
		Cluster struct {
			Name     string `yaml:"name"`
			Endpoint string `yaml:"apiServerEndpoint"`
			CA       string `yaml:"certificateAuthority"`
			CIDR     string `yaml:"cidr"`
		} `yaml:"cluster"`
		Instance struct {
			LocalStorage struct {
				Strategy string `yaml:"strategy"`
			} `yaml:"localStorage"`
		} `yaml:"instance,omitempty"`
		Kubelet struct {
			Config map[string]any `yaml:"config,omitempty"`
			Flags  []string       `yaml:"flags,omitempty"`
		} `yaml:"kubelet,omitempty"`
	} `yaml:"spec"`
}

func (n *node) nodeConfig() (string, error) {
	settings, err := kubeletConfig(n.kubelet, n.taints)
	if err != nil {
		return "", err
	}
	c := nodeConfig{APIVersion: "node.eks.aws/v1alpha1", Kind: "NodeConfig"}
	cluster := &c.Spec.Cluster
	cluster.Name, cluster.Endpoint, cluster.CA, cluster.CIDR = n.cluster.Name, n.cluster.Endpoint, n.cluster.CA, n.cluster.ServiceCIDR
	c.Spec.Kubelet.Config, c.Spec.Kubelet.Flags = settings, n.labelsFlag()
	if n.raid0 {
		c.Spec.Instance.LocalStorage.Strategy = amifamily.RAID0
	}
	text, err := yaml.Dump(c, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	return string(text), err
}

// kubeletConfig goes through JSON, in which the API's types have kubelet's own field names.
func kubeletConfig(k api.Kubelet, taints []api.Taint) (map[string]any, error) {
	extra := struct {
		Taints []api.Taint `json:"registerWithTaints,omitempty"`
	}{taints}
	config := map[string]any{}
	for _, source := range []any{k, extra} {
		data, err := json.Marshal(source)
		if err != nil {
			return nil, err
		}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&config); err != nil {
			return nil, err
		}
	}
	keepNumbers(config)
	return config, nil
}

// keepNumbers makes numbers keep their digits. As floats, a million would be written 1e+06.
func keepNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: v.String()}
	case []any:
		for i := range v {
			v[i] = keepNumbers(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = keepNumbers(v[key])
		}
	}
	return value
}
