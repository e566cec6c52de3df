// Package resources does arithmetic on what machines have and pools may use.
package resources

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
)

// Name is one resource.
type Name int

// The resources. CPU is in millicores, Memory and Storage in bytes, HourlyPrice
// in microdollars, and the rest are counts. Only limits name the last two.
const (
	CPU Name = iota
	Memory
	Pods
	Storage
	NvidiaGPU
	AMDGPU
	Gaudi
	Neuron
	NeuronCore
	EFA
	PodENI
	PrivateIPv4
	Nodes
	HourlyPrice
	Count
)

var names = [Count]string{
	"cpu", "memory", "pods", "ephemeral-storage", "nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi",
	"aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "vpc.amazonaws.com/efa",
	"vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address", "nodes", "hourlyPrice",
}

func (n Name) String() string { return names[n] }

// Named returns the resource that manifests call name.
func Named(name string) (Name, bool) {
	i := slices.Index(names[:], name)
	return Name(i), i >= 0
}

// Unlimited is the limit of a resource that has none.
const Unlimited = math.MaxInt64

// Vector holds an amount of each resource.
type Vector [Count]int64

// Plus returns v + o.
func (v Vector) Plus(o Vector) Vector {
	for n := range v {
		v[n] += o[n]
	}
	return v
}

// Minus returns v - o.
func (v Vector) Minus(o Vector) Vector { return v.Plus(o.Times(-1)) }

// Times returns v scaled by k.
func (v Vector) Times(k int) Vector {
	for n := range v {
		v[n] *= int64(k)
	}
	return v
}

// Max returns the larger amount of each resource.
func (v Vector) Max(o Vector) Vector {
	for n := range v {
		v[n] = max(v[n], o[n])
	}
	return v
}

// Min returns the smaller amount of each resource.
func (v Vector) Min(o Vector) Vector {
	for n := range v {
		v[n] = min(v[n], o[n])
	}
	return v
}

// Holds returns how many of each fit in v, and the resource that runs out first.
// A resource that each does not use never limits it, even where v is negative.
func (v Vector) Holds(each Vector) (count int, scarcest Name) {
	fit := int64(math.MaxInt32)
	for n := range Count {
		if each[n] > 0 && v[n]/each[n] < fit {
			fit, scarcest = v[n]/each[n], n
		}
	}
	return int(max(fit, 0)), scarcest
}

// MarshalJSON writes amounts by name, so that stored items do not depend on the order above.
func (v Vector) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for n, amount := range v {
		if amount == 0 {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = fmt.Appendf(out, `"%s":%d`, names[n], amount)
	}
	return append(out, '}'), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (v *Vector) UnmarshalJSON(data []byte) error {
	var amounts map[string]int64
	err := json.Unmarshal(data, &amounts)
	for n, name := range names {
		v[n] = amounts[name]
	}
	return err
}
