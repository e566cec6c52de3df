package api

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// Kubelet holds the settings that every family but Custom understands.
type Kubelet struct {
	ClusterDNS                  []string            `json:"clusterDNS,omitempty"`
	MaxPods                     *int32              `json:"maxPods,omitempty"`
	PodsPerCore                 *int32              `json:"podsPerCore,omitempty"`
	KubeReserved                Resources           `json:"kubeReserved,omitempty"`
	SystemReserved              Resources           `json:"systemReserved,omitempty"`
	EvictionHard                map[string]string   `json:"evictionHard,omitempty"`
	EvictionSoft                map[string]string   `json:"evictionSoft,omitempty"`
	EvictionSoftGracePeriod     map[string]Duration `json:"evictionSoftGracePeriod,omitempty"`
	EvictionMaxPodGracePeriod   *int32              `json:"evictionMaxPodGracePeriod,omitempty"`
	ImageGCHighThresholdPercent *int32              `json:"imageGCHighThresholdPercent,omitempty"`
	ImageGCLowThresholdPercent  *int32              `json:"imageGCLowThresholdPercent,omitempty"`
	CPUCFSQuota                 *bool               `json:"cpuCFSQuota,omitempty"`

	// Other holds any further kubelet settings, which only AL2023 passes through.
	// In JSON they stand beside the fields above.
	Other map[string]json.RawMessage `json:"-"`
}

type kubeletFields Kubelet

// MarshalJSON writes the named fields and Other as one object.
func (k Kubelet) MarshalJSON() ([]byte, error) {
	named, err := json.Marshal(kubeletFields(k))
	if err != nil || len(k.Other) == 0 {
		return named, err
	}
	all := maps.Clone(k.Other)
	if err := json.Unmarshal(named, &all); err != nil {
		return nil, err
	}
	return json.Marshal(all)
}

// UnmarshalJSON keeps what is not a named field in Other.
func (k *Kubelet) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*kubeletFields)(k)); err != nil {
		return err
	}
	if err := json.Unmarshal(data, &k.Other); err != nil {
		return err
	}
	for field := range reflect.TypeFor[Kubelet]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(k.Other, name)
	}
	if len(k.Other) == 0 {
		k.Other = nil
	}
	return nil
}
