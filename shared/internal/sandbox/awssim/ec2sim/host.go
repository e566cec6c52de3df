package ec2sim

import (
	"encoding/base64"
	"strings"
)

// Hardware is what a type has for pods, besides processors and memory.
type Hardware struct {
	// Interfaces counts those of the default network card.
	Interfaces, AddressesPerInterface int
	InstanceStoreGB                   int64
	GPUMaker                          string
	NeuronDevices, NeuronCores        int
}

// hardwareRecord is the part of a DescribeInstanceTypes record that Hardware comes from.
type hardwareRecord struct {
	NetworkInfo struct {
		MaximumNetworkInterfaces, Ipv4AddressesPerInterface, DefaultNetworkCardIndex int
		NetworkCards                                                                 []struct{ NetworkCardIndex, MaximumNetworkInterfaces int }
	}
	InstanceStorageInfo struct{ TotalSizeInGB int64 }
	GpuInfo             struct {
		Gpus []struct {
			Count        int
			Manufacturer string
		}
	}
	NeuronInfo struct {
		NeuronDevices []struct {
			Count    int
			CoreInfo struct{ Count int }
		}
	}
}

func (r *hardwareRecord) hardware() Hardware {
	network := &r.NetworkInfo
	h := Hardware{
		Interfaces: network.MaximumNetworkInterfaces, AddressesPerInterface: network.Ipv4AddressesPerInterface,
		InstanceStoreGB: r.InstanceStorageInfo.TotalSizeInGB,
	}
	for _, card := range network.NetworkCards {
		if card.NetworkCardIndex == network.DefaultNetworkCardIndex {
			h.Interfaces = card.MaximumNetworkInterfaces
		}
	}
	for _, gpu := range r.GpuInfo.Gpus {
		h.GPUMaker = gpu.Manufacturer
	}
	for _, device := range r.NeuronInfo.NeuronDevices {
		h.NeuronDevices += device.Count
		h.NeuronCores += device.Count * device.CoreInfo.Count
	}
	return h
}

// Host is an instance as its own operating system sees it.
type Host struct {
	Instance
	Hardware                                         Hardware
	Hostname, Region, ZoneID, Architecture, Platform string
	// UserData is decoded.
	UserData string
	// DiskGiB is the size of its largest volume.
	DiskGiB int
	EFAs    int
}

// Host describes one of Instances.
func (s *Service) Host(id string) Host {
	defer s.enter()()
	i := s.instances.get(id)
	p, data := i.from, i.from.version.LaunchTemplateData
	userData, _ := base64.StdEncoding.DecodeString(data.UserData) // checked when stored
	h := Host{
		Instance: i.Instance, Hardware: p.instanceType.Hardware, Hostname: s.hostname(i), Region: s.opts.Region, ZoneID: s.zoneID(i.Zone),
		Architecture: p.image.Architecture, Platform: p.image.Platform, UserData: string(userData),
	}
	for _, v := range i.volumes {
		h.DiskGiB = max(h.DiskGiB, v.GiB)
	}
	for _, n := range data.NetworkInterfaces {
		if strings.HasPrefix(n.InterfaceType, "efa") {
			h.EFAs++
		}
	}
	return h
}

func (s *Service) hostname(i *instance) string {
	domain := s.opts.Region + ".compute.internal"
	if s.opts.Region == "us-east-1" {
		domain = "ec2.internal"
	}
	return "ip-" + strings.ReplaceAll(i.PrivateIP.String(), ".", "-") + "." + domain
}
