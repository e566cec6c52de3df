package pricingsim

import "cmp"

// Instance is an instance type, with its price for Linux in microdollars an hour.
type Instance struct {
	Type      string
	VCPUs     int
	BareMetal bool
	// X86 is set if it runs Windows.
	X86   bool
	Price int64
}

// What a license adds for each vCPU, in microdollars an hour. AWS's fees are close to these on most types.
const (
	WindowsPerVCPU = 46_000
	RHELPerVCPU    = 14_400
)

// product is one entry of the price list. Its price is in microdollars.
type product struct {
	attributes
	unit  string
	price int64
}

type attributes map[string]string

func productsOf(region string, instances []Instance) []product {
	products := otherProducts()
	for _, i := range instances {
		products = append(products, i.with("Linux", "RunInstances", 0), i.with("RHEL", "RunInstances:0010", RHELPerVCPU))
		if i.X86 {
			products = append(products, i.with("Windows", "RunInstances:0002", WindowsPerVCPU))
		}
	}
	for _, p := range products {
		p.attributes["regionCode"], p.attributes["locationType"] = region, "AWS Region"
		p.attributes["servicecode"] = cmp.Or(p.attributes["servicecode"], "AmazonEC2")
	}
	return products
}

// with lists bare metal only under its own family and tenancy, so that it takes a second query, as in AWS.
func (i Instance) with(system, operation string, perVCPU int64) product {
	a := attributes{
		"instanceType": i.Type, "operatingSystem": system, "operation": operation, "preInstalledSw": "NA", "capacitystatus": "Used",
		"marketoption": "OnDemand", "licenseModel": "No License required", "tenancy": "Shared", "productFamily": "Compute Instance",
	}
	if i.BareMetal {
		a["tenancy"], a["productFamily"] = "Dedicated", "Compute Instance (bare metal)"
	}
	return product{a, "Hrs", i.Price + perVCPU*int64(i.VCPUs)}
}

// otherProducts returns volumes, CPU credits and addresses, at AWS's prices for us-east-1.
func otherProducts() []product {
	volume := func(family, name, usage, unit string, price int64) product {
		return product{attributes{"productFamily": family, "volumeApiName": name, "usagetype": "EBS:" + usage}, unit, price}
	}
	address := func(usage string) product {
		return product{attributes{"servicecode": "AmazonVPC", "group": "VPCPublicIPv4Address", "usagetype": "USE1-PublicIPv4:" + usage}, "Hrs", 5_000}
	}
	credits := func(system, family string, price int64) product {
		return product{attributes{"productFamily": "CPU Credits", "operatingSystem": system, "usagetype": "CPUCredits:" + family}, "vCPU-Hours", price}
	}
	return []product{
		volume("Storage", "gp3", "VolumeUsage.gp3", "GB-Mo", 80_000),
		volume("Storage", "gp2", "VolumeUsage.gp2", "GB-Mo", 100_000),
		volume("Storage", "io1", "VolumeUsage.piops", "GB-Mo", 125_000),
		volume("Storage", "io2", "VolumeUsage.io2", "GB-month", 125_000),
		volume("Storage", "st1", "VolumeUsage.st1", "GB-Mo", 45_000),
		volume("Storage", "sc1", "VolumeUsage.sc1", "GB-Mo", 15_000),
		volume("Storage", "standard", "VolumeUsage", "GB-Mo", 50_000),
		volume("System Operation", "gp3", "VolumeP-IOPS.gp3", "IOPS-Mo", 5_000),
		volume("System Operation", "io1", "VolumeP-IOPS.piops", "IOPS-Mo", 65_000),
		volume("System Operation", "io2", "VolumeP-IOPS.io2", "IOPS-Mo", 65_000),
		volume("System Operation", "io2", "VolumeP-IOPS.io2.tier2", "IOPS-Mo", 45_500),
		volume("System Operation", "standard", "VolumeIOUsage", "IOs", 0),
		volume("Provisioned Throughput", "gp3", "VolumeP-Throughput.gp3", "GiBps-mo", 40_960_000),
		credits("Linux", "t2", 50_000), credits("Linux", "t3", 50_000), credits("Linux", "t3a", 50_000), credits("Linux", "t4g", 40_000),
		credits("Windows", "t2", 96_000), credits("Windows", "t3", 96_000), credits("Windows", "t3a", 96_000),
		address("InUseAddress"), address("IdleAddress"),
	}
}
