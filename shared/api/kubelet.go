package api

import (
	"encoding/json"
	"fmt"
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

// UnmarshalJSON keeps what is not a named field in Other. Names match exactly, as they do in kubelet.
func (k *Kubelet) UnmarshalJSON(data []byte) error {
	var other map[string]json.RawMessage
	if err := json.Unmarshal(data, &other); err != nil {
		return err
	}
	for field, value := range reflect.ValueOf(k).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if raw, ok := other[name]; ok && name != "-" {
			if err := json.Unmarshal(raw, value.Addr().Interface()); err != nil {
				return fmt.Errorf("kubelet.%s: %w", name, err)
			}
			delete(other, name)
		}
	}
	if len(other) > 0 {
		k.Other = other
	}
	return nil
}
