package userdata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
)

// table is a TOML table. Bottlerocket's settings are open-ended, and all of the user's must survive.
type table = map[string]any

// maxDepth is far past any real setting. Each level repeats its parents' names when written.
const maxDepth = 16

func (n *node) bottlerocket(user string) (string, []string, error) {
	root, err := parseTOML(user)
	if err != nil {
		return "", nil, err
	}
	var warnings []string
	if _, ok := root["settings"]; len(root) > 1 || len(root) == 1 && !ok {
		warnings = append(warnings, "user data has keys outside [settings], which Bottlerocket does not read: move them under it")
	}
	overridden, err := merge(root, table{"settings": n.settings()}, "")
	if err != nil {
		return "", nil, err
	}
	for _, key := range overridden {
		warnings = append(warnings, "user data sets "+key+", which is overridden by the value from the cluster, class or pool: remove it")
	}
	// The cluster's DNS address is only a default, so the user's stands.
	kubernetes := root["settings"].(table)["kubernetes"].(table)
	if _, ok := kubernetes["cluster-dns-ip"]; !ok && n.dnsIP() != "" {
		kubernetes["cluster-dns-ip"] = n.dnsIP()
	}
	text, err := formatTOML(root)
	return text, warnings, err
}

func parseTOML(text string) (table, error) {
	const fix = "Bottlerocket takes only TOML settings, such as [settings.kubernetes], and runs scripts only in bootstrap containers"
	if trimmed := strings.TrimSpace(text); strings.HasPrefix(trimmed, "#!") {
		return nil, faultAt(lineAt(text, strings.Index(text, trimmed)), "this is a script: "+fix)
	}
	root := table{}
	if err := toml.Unmarshal([]byte(text), &root); err != nil {
		// The parser's own message can quote the text.
		line := 0
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = located.Position()
		}
		return nil, faultAt(line, "this is not valid TOML, or repeats a key or table: "+fix)
	}
	if depth(root) > maxDepth {
		return nil, faultAt(0, fmt.Sprintf("the TOML nests more than %d levels deep, which no Bottlerocket setting does: flatten it", maxDepth))
	}
	return root, nil
}

func formatTOML(root table) (string, error) {
	text, err := toml.Marshal(root)
	if err != nil {
		return "", faultAt(0, "the settings cannot be written back as TOML: use only strings, numbers, booleans, lists and tables")
	}
	return string(text), nil
}

func depth(value any) int {
	var children []any
	switch v := value.(type) {
	case table:
		children = slices.Collect(maps.Values(v))
	case []any:
		children = v
	}
	deepest := 0
	for _, child := range children {
		deepest = max(deepest, 1+depth(child))
	}
	return deepest
}

// merge writes ours into the user's, key by key, and returns the keys that the user had set too.
func merge(user, ours table, prefix string) (overridden []string, err error) {
	for _, key := range slices.Sorted(maps.Keys(ours)) {
		existing, exists := user[key]
		ourTable, isTable := ours[key].(table)
		if !exists || !isTable {
			if exists {
				overridden = append(overridden, prefix+key)
			}
			user[key] = ours[key]
			continue
		}
		userTable, isTable := existing.(table)
		if !isTable {
			return nil, faultAt(0, fmt.Sprintf("%s%s must be a table: write it as [%[1]s%[2]s]", prefix, key))
		}
		below, err := merge(userTable, ourTable, prefix+key+".")
		if err != nil {
			return nil, err
		}
		overridden = append(overridden, below...)
	}
	return overridden, nil
}

func (n *node) settings() table {
	k := &n.kubelet
	t := table{"cluster-name": n.cluster.Name, "api-server": n.cluster.Endpoint, "cluster-certificate": n.cluster.CA}
	if len(k.ClusterDNS) > 0 {
		t["cluster-dns-ip"] = k.ClusterDNS[0]
	}
	setValue(t, "max-pods", k.MaxPods)
	setValue(t, "eviction-max-pod-grace-period", k.EvictionMaxPodGracePeriod)
	setValue(t, "cpu-cfs-quota-enforced", k.CPUCFSQuota)
	setPercent(t, "image-gc-high-threshold-percent", k.ImageGCHighThresholdPercent)
	setPercent(t, "image-gc-low-threshold-percent", k.ImageGCLowThresholdPercent)
	setTable(t, "kube-reserved", k.KubeReserved)
	setTable(t, "system-reserved", k.SystemReserved)
	setTable(t, "eviction-hard", k.EvictionHard)
	setTable(t, "eviction-soft", k.EvictionSoft)
	setTable(t, "eviction-soft-grace-period", k.EvictionSoftGracePeriod)
	setTable(t, "node-labels", n.labels)
	taints := map[string][]string{}
	for _, taint := range n.taints {
		taints[taint.Key] = append(taints[taint.Key], taint.Value+":"+taint.Effect)
	}
	setTable(t, "node-taints", taints)

	settings := table{"kubernetes": t}
	if n.raid0 {
		settings["bootstrap-commands"] = table{"000-mount-instance-storage": table{
			"mode": "always", "essential": true,
			"commands": [][]string{{"apiclient", "ephemeral-storage", "init"}, bindCommand(n.spec)},
		}}
	}
	return settings
}

// bindCommand names the directories unless the image is known to be 1.46 or later, which picks them itself.
func bindCommand(spec *api.NodeClassSpec) []string {
	bind := []string{"apiclient", "ephemeral-storage", "bind"}
	_, version := amifamily.Alias(spec)
	var major, minor int
	_, _ = fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &major, &minor) // unknown counts as old
	if version == "latest" || major > 1 || major == 1 && minor >= 46 {
		return bind
	}
	return append(bind, "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")
}

func setValue[T int32 | bool](t table, key string, value *T) {
	if value != nil {
		t[key] = *value
	}
}

// setPercent writes a string, the only form that older images take.
func setPercent(t table, key string, percent *int32) {
	if percent != nil {
		t[key] = strconv.Itoa(int(*percent))
	}
}

func setTable[V any](t table, key string, values map[string]V) {
	if len(values) == 0 {
		return
	}
	inner := table{}
	for k, v := range values {
		inner[k] = v
	}
	t[key] = inner
}
