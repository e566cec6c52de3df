// Package instancetype derives labels, capacity and allocatable resources from
// what EC2 says about a type and what a class asks of it.
package instancetype

import (
	"sort"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

// Catalog is a region's instance types, with offerings and prices. It is never changed once read.
type Catalog struct {
	// ID changes whenever the content does.
	ID      string
	Updated time.Time
	// Types is sorted by name.
	Types []Info
	Rates price.Rates
}

// Index returns the place of a type in Types, and in what ForClass returns.
func (c *Catalog) Index(name string) (_ int, found bool) {
	i := sort.Search(len(c.Types), func(i int) bool { return c.Types[i].Name >= name })
	return i, i < len(c.Types) && c.Types[i].Name == name
}

// Info is what the catalog stores about one type. Prices are in microdollars an hour.
type Info struct {
	Name  string   `json:"name"`
	Zones []string `json:"zones,omitempty"`
	// OnDemand is zero where the type has no known price, or is not sold that way.
	OnDemand int64 `json:"onDemand,omitempty"`
	// Spot holds the price in each zone that sells the type as spot.
	Spot map[string]int64 `json:"spot,omitempty"`

	// Arch is amd64 or arm64.
	Arch            string `json:"arch"`
	VCPUs           int    `json:"vcpus"`
	MemoryMiB       int64  `json:"memoryMiB"`
	CPUManufacturer string `json:"cpuManufacturer,omitempty"`
	ClockMHz        int    `json:"clockMHz,omitempty"`
	// Hypervisor is empty on bare metal.
	Hypervisor           string `json:"hypervisor,omitempty"`
	NestedVirtualization bool   `json:"nestedVirtualization,omitempty"`
	// PlacementStrategies is empty where EC2 does not say.
	PlacementStrategies []string `json:"placementStrategies,omitempty"`

	InstanceStoreGB   int64 `json:"instanceStoreGB,omitempty"`
	InstanceStoreNVMe bool  `json:"instanceStoreNVMe,omitempty"`
	// EBSMbps is set only where the type is EBS-optimized by default.
	EBSMbps int `json:"ebsMbps,omitempty"`
	// EBSAttachments is the most volumes that attach, if EC2 says. SharedAttachments is set if network interfaces count against it.
	EBSAttachments    int  `json:"ebsAttachments,omitempty"`
	SharedAttachments bool `json:"sharedAttachments,omitempty"`

	// NetworkMbps totals the baseline bandwidth of the network cards.
	NetworkMbps int `json:"networkMbps,omitempty"`
	// CardInterfaces holds the most interfaces that each network card takes.
	CardInterfaces      []int `json:"cardInterfaces,omitempty"`
	DefaultCard         int   `json:"defaultCard,omitempty"`
	IPv4PerInterface    int   `json:"ipv4PerInterface,omitempty"`
	EFAInterfaces       int   `json:"efaInterfaces,omitempty"`
	EncryptionInTransit bool  `json:"encryptionInTransit,omitempty"`

	GPUs      []Device `json:"gpus,omitempty"`
	Neurons   []Device `json:"neurons,omitempty"`
	Inference []Device `json:"inference,omitempty"`
}

// Device is a number of identical GPUs or accelerators, named as EC2 names them.
type Device struct {
	Name         string `json:"name"`
	Manufacturer string `json:"manufacturer,omitempty"`
	Count        int    `json:"count"`
	// MemoryMiB and Cores are for each device.
	MemoryMiB int `json:"memoryMiB,omitempty"`
	Cores     int `json:"cores,omitempty"`
}
