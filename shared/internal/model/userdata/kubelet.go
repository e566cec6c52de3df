package userdata

import (
	"cmp"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
)

// EffectiveKubelet returns the settings that decide how much a machine holds, as kubelet ends up
// with them: spec.kubelet's, merged with those that can be read from the class's user data.
func EffectiveKubelet(spec *api.NodeClassSpec) api.Kubelet {
	own := readOwn(spec)
	if amifamily.Of(spec) == api.Custom { // spec.kubelet never reaches the machine
		return overlay(spec.Kubelet, own.config, own.flags)
	}
	return overlay(own.config, spec.Kubelet, own.flags)
}

// overlay merges the settings that affect capacity. Later layers win, key by key.
func overlay(layers ...api.Kubelet) api.Kubelet {
	k := api.Kubelet{KubeReserved: api.Resources{}, SystemReserved: api.Resources{}, EvictionHard: map[string]string{}}
	for _, l := range layers {
		k.MaxPods, k.PodsPerCore = cmp.Or(l.MaxPods, k.MaxPods), cmp.Or(l.PodsPerCore, k.PodsPerCore)
		maps.Copy(k.KubeReserved, l.KubeReserved)
		maps.Copy(k.SystemReserved, l.SystemReserved)
		maps.Copy(k.EvictionHard, l.EvictionHard)
	}
	return k
}

// ownSettings is what user data says about how much a machine holds.
type ownSettings struct {
	// config gives way to the generated settings. flags are a NodeConfig's, and win over them.
	config, flags api.Kubelet
	hugePages     pageCounts
	// computedPods and computedPages are set if the machine works out a pod limit, or a number of huge pages, at boot.
	computedPods, computedPages bool
}

// capacitySettings has the names of both kubelet's configuration and Bottlerocket's.
type capacitySettings struct {
	MaxPods        *int32            `toml:"max-pods"        yaml:"maxPods"`
	PodsPerCore    *int32            `toml:"-"               yaml:"podsPerCore"`
	KubeReserved   api.Resources     `toml:"kube-reserved"   yaml:"kubeReserved"`
	SystemReserved api.Resources     `toml:"system-reserved" yaml:"systemReserved"`
	EvictionHard   map[string]string `toml:"eviction-hard"   yaml:"evictionHard"`
}

func (s capacitySettings) kubelet() api.Kubelet {
	k := api.Kubelet{PodsPerCore: s.PodsPerCore, KubeReserved: s.KubeReserved, SystemReserved: s.SystemReserved, EvictionHard: s.EvictionHard}
	if s.MaxPods != nil && *s.MaxPods > 0 { // kubelet takes zero as unset
		k.MaxPods = s.MaxPods
	}
	return k
}

// readOwn goes by the user data's form, since a Custom class may have any family's. It skips what it cannot read.
func readOwn(spec *api.NodeClassSpec) (own ownSettings) {
	own.hugePages = pageCounts{}
	text := clean(api.AL2023, spec.UserData)
	if len(text) > MaxBytes {
		return own
	}
	if amifamily.Of(spec) == api.Bottlerocket || tomlStart.MatchString(text) {
		var document struct {
			Settings struct{ Kubernetes capacitySettings }
		}
		_ = toml.Unmarshal([]byte(text), &document)
		own.config = document.Settings.Kubernetes.kubelet()
		own.hugePages.addTOML(text)
		return own
	}
	parts, _, err := userParts(api.AL2023, text)
	if err != nil {
		parts = []part{{body: text}}
	}
	for _, p := range parts {
		e, _ := readEntity(p.header+"\n"+p.body, 0) // its headers have been read once, or are ours
		if e.mediaType == nodeConfigType {
			own.addNodeConfig(e.content())
		} else {
			own.addScript(e.content())
		}
	}
	return own
}

func (own *ownSettings) addNodeConfig(text string) {
	var document struct {
		Spec struct {
			Kubelet struct {
				Config     capacitySettings `yaml:"config"`
				Flags      []string         `yaml:"flags"`
				Expression string           `yaml:"maxPodsExpression"`
			} `yaml:"kubelet"`
		} `yaml:"spec"`
	}
	_ = yaml.Unmarshal([]byte(text), &document)
	k := document.Spec.Kubelet
	own.config = overlay(own.config, k.Config.kubelet())
	own.flags = overlay(own.flags, scan(strings.Join(k.Flags, "\n")))
	own.computedPods = own.computedPods || k.Expression != ""
}

func (own *ownSettings) addScript(text string) {
	text = comment.ReplaceAllString(text, "")
	found := scan(text)
	own.config = overlay(own.config, found)
	own.computedPods = own.computedPods || found.MaxPods == nil && computedPods.MatchString(text)
	own.hugePages.addScript(text)
	own.computedPages = own.computedPages || computedPages.MatchString(text)
}

var (
	comment = regexp.MustCompile(`(?m)(^|[ \t])#.*$`)
	// These match a flag, a key of a file that the script writes, and a variable.
	maxPods      = regexp.MustCompile(`(?i)\bmax[-_]?pods\\?["']?[ \t]*[=: ][ \t]*\\?["']?([1-9]\d{0,8})\b`)
	podsPerCore  = regexp.MustCompile(`(?i)\bpods[-_]?per[-_]?core\\?["']?[ \t]*[=: ][ \t]*\\?["']?([1-9]\d{0,8})\b`)
	computedPods = regexp.MustCompile(`(?i)\bmax[-_]?pods\\?["']?[ \t]*[=: ][ \t]*\\?["']?\$`)
	listFlags    = regexp.MustCompile(`--(kube-reserved|system-reserved|eviction-hard)[= ]\\?["']?([\w.,=<%-]+)`)
)

// scan finds the settings that a script or a list of flags spells out. The last of each wins.
func scan(text string) api.Kubelet {
	k := overlay()
	k.MaxPods, k.PodsPerCore = lastNumber(maxPods, text), lastNumber(podsPerCore, text)
	for _, m := range listFlags.FindAllStringSubmatch(text, -1) {
		for item := range strings.SplitSeq(m[2], ",") {
			key, value, _ := strings.Cut(strings.Replace(item, "<", "=", 1), "=")
			switch {
			case value == "": // a variable
			case m[1] == "kube-reserved":
				k.KubeReserved[key] = api.Quantity(value)
			case m[1] == "system-reserved":
				k.SystemReserved[key] = api.Quantity(value)
			default:
				k.EvictionHard[key] = value
			}
		}
	}
	return k
}

func lastNumber(pattern *regexp.Regexp, text string) *int32 {
	all := pattern.FindAllStringSubmatch(text, -1)
	if len(all) == 0 {
		return nil
	}
	n, _ := strconv.ParseInt(all[len(all)-1][1], 10, 32) // nine digits always fit
	return new(int32(n))
}
