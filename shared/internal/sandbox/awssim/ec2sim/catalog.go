package ec2sim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Catalog is a set of instance types. It never changes, so any number of services can share one.
type Catalog struct {
	types table[*InstanceType]
}

// InstanceType is what the simulation needs to know of a type.
type InstanceType struct {
	Name string
	// Architectures are EC2's, such as x86_64.
	Architectures, UsageClasses, PlacementStrategies []string
	VCPUs, MemoryMiB, GPUs                           int
	BareMetal, CurrentGeneration                     bool
	// OnDemand is in microdollars an hour, and zero where the catalog has no price.
	OnDemand int64
	Hardware Hardware

	spotFraction   float64
	virtualization []string
	record         func() wire.RawXML
}

// ParseCatalog reads {"InstanceTypes": [DescribeInstanceTypes records], "OnDemandPrices": {name: dollars}}.
// An optional "SpotFraction", such as 0.4, makes every spot price that much of on-demand.
func ParseCatalog(data []byte) (*Catalog, error) {
	var file struct {
		InstanceTypes  []json.RawMessage
		OnDemandPrices map[string]float64
		SpotFraction   float64
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &file); err != nil {
		return nil, fmt.Errorf("the catalog must be UTF-8 JSON with InstanceTypes and OnDemandPrices: %w", err)
	}
	if len(file.InstanceTypes) == 0 {
		return nil, errors.New("the catalog has no InstanceTypes: list the records of `aws ec2 describe-instance-types` there")
	}
	if file.SpotFraction < 0 || file.SpotFraction > 1 {
		return nil, fmt.Errorf("the catalog's SpotFraction is %v: give a fraction of the on-demand price, such as 0.4", file.SpotFraction)
	}
	c := &Catalog{}
	for i, raw := range file.InstanceTypes {
		t, err := parseType(raw)
		if err != nil {
			return nil, fmt.Errorf("the catalog's InstanceTypes[%d]: %w", i, err)
		}
		if c.types.get(t.Name) != nil {
			return nil, fmt.Errorf("the catalog lists %s twice: remove one", t.Name)
		}
		dollars := file.OnDemandPrices[t.Name]
		if dollars < 0 || dollars > 1e6 {
			return nil, fmt.Errorf("the catalog prices %s at %v: give dollars an hour, from 0 to 1000000", t.Name, dollars)
		}
		t.OnDemand, t.spotFraction = int64(math.Round(dollars*1e6)), file.SpotFraction
		c.types.put(t.Name, t)
	}
	return c, nil
}

func parseType(raw json.RawMessage) (*InstanceType, error) {
	var r struct {
		InstanceType                                        string
		BareMetal, CurrentGeneration                        bool
		SupportedUsageClasses, SupportedVirtualizationTypes []string
		ProcessorInfo                                       struct{ SupportedArchitectures []string }
		PlacementGroupInfo                                  struct{ SupportedStrategies []string }
		VCpuInfo                                            struct{ DefaultVCpus int }
		MemoryInfo                                          struct{ SizeInMiB int }
		hardwareRecord
	}
	if err := json.Unmarshal(raw, &r); err != nil {
		return nil, err
	}
	if r.InstanceType == "" || r.VCpuInfo.DefaultVCpus < 1 || r.MemoryInfo.SizeInMiB < 1 {
		return nil, errors.New("a record needs InstanceType, VCpuInfo.DefaultVCpus and MemoryInfo.SizeInMiB")
	}
	t := &InstanceType{
		Name: r.InstanceType, Architectures: r.ProcessorInfo.SupportedArchitectures, UsageClasses: r.SupportedUsageClasses,
		PlacementStrategies: r.PlacementGroupInfo.SupportedStrategies, VCPUs: r.VCpuInfo.DefaultVCpus, MemoryMiB: r.MemoryInfo.SizeInMiB,
		BareMetal: r.BareMetal, CurrentGeneration: r.CurrentGeneration, virtualization: r.SupportedVirtualizationTypes,
		Hardware: r.hardware(), record: sync.OnceValue(func() wire.RawXML { return recordXML(raw) }),
	}
	for _, gpu := range r.GpuInfo.Gpus {
		t.GPUs += gpu.Count
	}
	return t, nil
}

// Only returns a catalog of the named types.
func (c *Catalog) Only(names ...string) (*Catalog, error) {
	kept := &Catalog{}
	for _, name := range names {
		t := c.types.get(name)
		if t == nil {
			return nil, fmt.Errorf("the catalog has no type %s", name)
		}
		kept.types.put(name, t)
	}
	return kept, nil
}

// Types returns every type. The caller must not change them.
func (c *Catalog) Types() []*InstanceType {
	return snapshot(&c.types, func(t *InstanceType) *InstanceType { return t })
}

// Spot returns a simulated price in microdollars an hour: the catalog's fraction, or else 25% to 65% of on-demand, fixed by type and zone.
// It is zero where the type is not sold as spot.
func (t *InstanceType) Spot(zone string) int64 {
	if !slices.Contains(t.UsageClasses, "spot") {
		return 0
	}
	if t.spotFraction > 0 {
		return int64(math.Round(float64(t.OnDemand) * t.spotFraction))
	}
	h := fnv.New32a()
	h.Write([]byte(zone + " " + t.Name))
	return t.OnDemand * int64(250+h.Sum32()%401) / 1000
}

// irregularNames are the members of a record whose element is not their own name.
var irregularNames = map[string]string{"EbsCards": "ebsCardSet", "InterfaceTypes": "interfaceTypeSet", "Workloads": "workloadSet"}

// recordXML converts a record without knowing its members, so a catalog may be newer than this code.
func recordXML(raw json.RawMessage) wire.RawXML {
	var record any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&record) // parseType has read it
	var b strings.Builder
	writeJSONAsXML(&b, record, "")
	return wire.RawXML(b.String())
}

func writeJSONAsXML(b *strings.Builder, v any, path string) {
	element := func(name string, v any, path string) {
		if v != nil {
			b.WriteString("<" + name + ">")
			writeJSONAsXML(b, v, path)
			b.WriteString("</" + name + ">")
		}
	}
	switch v := v.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			element(cmp.Or(irregularNames[key], wire.LowerFirst(key)), v[key], path+"."+key)
		}
	case []any:
		name := "item"
		if path == ".InferenceAcceleratorInfo.Accelerators" {
			name = "member" // the one list that EC2's model leaves unnamed
		}
		for _, item := range v {
			element(name, item, path)
		}
	default:
		_ = xml.EscapeText(b, fmt.Append(nil, v)) // a builder cannot fail
	}
}
