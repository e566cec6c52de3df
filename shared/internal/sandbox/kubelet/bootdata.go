package kubelet

import (
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// settings is what boot data tells kubelet. It is read with no help from the code that writes boot data.
type settings struct {
	MaxPods        int64             `json:"maxPods"`
	PodsPerCore    int64             `json:"podsPerCore"`
	KubeReserved   map[string]string `json:"kubeReserved"`
	SystemReserved map[string]string `json:"systemReserved"`
	EvictionHard   map[string]string `json:"evictionHard"`
	Taints         []corev1.Taint    `json:"registerWithTaints"`

	// cluster is empty if the machine joins none.
	cluster string
	labels  map[string]string
	raid0   bool
	// reserveByMaxPods sizes the memory reservation by MaxPods. Amazon Linux goes by the type's addresses.
	reserveByMaxPods bool
}

// readBootData understands nodeadm's NodeConfig, Bottlerocket's TOML, and the calls of AL2's and Windows' bootstrap scripts.
func readBootData(text string) settings {
	s := settings{labels: map[string]string{}}
	if s.readTOML(text) {
		return s
	}
	for _, part := range mimeParts(text) {
		if !s.readNodeConfig(part) {
			s.readScript(part)
		}
	}
	return s
}

// mimeParts returns text itself unless it is multipart.
func mimeParts(text string) (parts []string) {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return []string{text}
	}
	_, params, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if params["boundary"] == "" {
		return []string{text}
	}
	for reader := multipart.NewReader(message.Body, params["boundary"]); ; {
		part, err := reader.NextPart()
		if err != nil {
			return parts
		}
		body, _ := io.ReadAll(part) // what a broken part has is still read
		parts = append(parts, string(body))
	}
}

// readNodeConfig merges a NodeConfig over the earlier ones.
func (s *settings) readNodeConfig(text string) bool {
	var config struct {
		Kind string `json:"kind"`
		Spec struct {
			Cluster struct {
				Name *string `json:"name"`
			} `json:"cluster"`
			Instance struct {
				LocalStorage struct {
					Strategy string `json:"strategy"`
				} `json:"localStorage"`
			} `json:"instance"`
			Kubelet struct {
				Config *settings `json:"config"`
				Flags  []string  `json:"flags"`
			} `json:"kubelet"`
		} `json:"spec"`
	}
	config.Spec.Cluster.Name, config.Spec.Kubelet.Config = &s.cluster, s
	if yaml.Unmarshal([]byte(text), &config) != nil || config.Kind != "NodeConfig" {
		return false
	}
	s.raid0 = s.raid0 || config.Spec.Instance.LocalStorage.Strategy == "RAID0"
	s.readFlags(strings.Join(config.Spec.Kubelet.Flags, " "))
	return true
}

var (
	bootstrapCall = regexp.MustCompile(`(/etc/eks/bootstrap\.sh|-EKSClusterName) +['"]?([\w-]+)`)
	kubeletFlag   = regexp.MustCompile(`--([a-z-]+)="?([^"'\s]*)`)
)

func (s *settings) readScript(text string) {
	if call := bootstrapCall.FindStringSubmatch(text); call != nil {
		s.cluster, s.reserveByMaxPods, s.raid0 = call[2], call[1] == "-EKSClusterName", strings.Contains(text, "--local-disks raid0")
		s.readFlags(text)
	}
}

func (s *settings) readFlags(text string) {
	for _, flag := range kubeletFlag.FindAllStringSubmatch(text, -1) {
		switch name, value := flag[1], flag[2]; name {
		case "node-labels":
			maps.Copy(s.labels, pairs(value, "="))
		case "register-with-taints":
			for taint := range strings.SplitSeq(value, ",") {
				s.addTaint(taint)
			}
		case "max-pods":
			s.MaxPods, _ = strconv.ParseInt(value, 10, 32)
		case "pods-per-core":
			s.PodsPerCore, _ = strconv.ParseInt(value, 10, 32)
		case "kube-reserved":
			s.KubeReserved = pairs(value, "=")
		case "system-reserved":
			s.SystemReserved = pairs(value, "=")
		case "eviction-hard":
			s.EvictionHard = pairs(value, "<")
		}
	}
}

// addTaint reads key=value:effect.
func (s *settings) addTaint(text string) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	s.Taints = append(s.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
}

func pairs(list, separator string) map[string]string {
	found := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		if key, value, ok := strings.Cut(pair, separator); ok {
			found[key] = value
		}
	}
	return found
}

func (s *settings) readTOML(text string) bool {
	var root struct {
		Settings struct {
			Kubernetes struct {
				Cluster        string              `toml:"cluster-name"`
				MaxPods        int64               `toml:"max-pods"`
				Labels         map[string]string   `toml:"node-labels"`
				Taints         map[string][]string `toml:"node-taints"`
				KubeReserved   map[string]string   `toml:"kube-reserved"`
				SystemReserved map[string]string   `toml:"system-reserved"`
				EvictionHard   map[string]string   `toml:"eviction-hard"`
			}
		}
	}
	if toml.Unmarshal([]byte(text), &root) != nil {
		return false
	}
	k := root.Settings.Kubernetes
	s.cluster, s.MaxPods, s.KubeReserved, s.SystemReserved, s.EvictionHard = k.Cluster, k.MaxPods, k.KubeReserved, k.SystemReserved, k.EvictionHard
	s.reserveByMaxPods, s.raid0 = true, strings.Contains(text, "ephemeral-storage', 'init'")
	maps.Copy(s.labels, k.Labels)
	for _, key := range slices.Sorted(maps.Keys(k.Taints)) {
		for _, rest := range k.Taints[key] {
			s.addTaint(key + "=" + rest)
		}
	}
	return true
}
