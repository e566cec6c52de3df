package cloudprovider

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

// OnDemandPrices returns Linux prices by instance type, in microdollars an hour (in
// China, millionths of a yuan). With an error it also returns those that it did read.
// The error is errors.ErrUnsupported where the partition has no Pricing API.
func (c *Client) OnDemandPrices(ctx context.Context) (map[string]int64, error) {
	return c.instancePrices(ctx, map[string]string{"operatingSystem": "Linux", "preInstalledSw": "NA"})
}

// licenseOperations holds the usage operations of the images that have each license. The first is
// the license alone. The others add SQL Server or high availability, which is not priced.
var licenseOperations = map[api.License][]string{
	api.WindowsLicense: {"RunInstances:0002", "RunInstances:0006", "RunInstances:0102", "RunInstances:0202"},
	api.RHELLicense: {
		"RunInstances:0010", "RunInstances:0014", "RunInstances:0110", "RunInstances:0210",
		"RunInstances:1010", "RunInstances:1014", "RunInstances:1110",
	},
}

func licenseOf(usageOperation string) api.License {
	for license, operations := range licenseOperations {
		if slices.Contains(operations, usageOperation) {
			return license
		}
	}
	return ""
}

// LicensedPrices is OnDemandPrices with a license included.
func (c *Client) LicensedPrices(ctx context.Context, license api.License) (map[string]int64, error) {
	return c.instancePrices(ctx, map[string]string{"operation": licenseOperations[license][0]})
}

// instancePrices returns the on-demand prices of the products that have some software.
func (c *Client) instancePrices(ctx context.Context, software map[string]string) (map[string]int64, error) {
	prices := map[string]int64{}
	query := func(tenancy, family string) productQuery {
		terms := map[string]string{"capacitystatus": "Used", "marketoption": "OnDemand", "tenancy": tenancy, "productFamily": family}
		maps.Copy(terms, software)
		return productQuery{"AmazonEC2", terms, func(a productAttributes, amount int64) { prices[a.InstanceType] = amount }}
	}
	// Bare metal is listed only as dedicated.
	return prices, c.readPriceList(ctx, query("Shared", "Compute Instance"), query("Dedicated", "Compute Instance (bare metal)"))
}

// Rates returns the prices of volumes, public addresses and CPU credits. Its errors are those of OnDemandPrices.
func (c *Client) Rates(ctx context.Context) (price.Rates, error) {
	rates := price.Rates{Volumes: map[string]price.VolumeRates{}, CPUCredits: map[string]int64{}, WindowsCPUCredits: map[string]int64{}}
	volume := func(a productAttributes, amount int64) {
		v := rates.Volumes[a.VolumeAPIName]
		switch {
		case strings.Contains(a.UsageType, "EBS:VolumeUsage"):
			v.GiB = amount
		case strings.Contains(a.UsageType, "EBS:VolumeP-IOPS"):
			v.IOPS = max(v.IOPS, amount) // io2 has cheaper tiers above 32,000 IOPS
		case strings.Contains(a.UsageType, "EBS:VolumeP-Throughput"):
			v.MiBps = amount / 1024 // it is listed by the GiB/s
		default:
			return
		}
		rates.Volumes[a.VolumeAPIName] = v
	}
	credits := func(a productAttributes, amount int64) {
		switch _, family, _ := strings.Cut(a.UsageType, "CPUCredits:"); a.OperatingSystem {
		case "Linux":
			rates.CPUCredits[family] = amount
		case "Windows":
			rates.WindowsCPUCredits[family] = amount
		}
	}
	address := func(a productAttributes, amount int64) {
		if strings.HasSuffix(a.UsageType, "PublicIPv4:InUseAddress") {
			rates.PublicAddress = amount
		}
	}
	query := func(service, field, value string, visit func(productAttributes, int64)) productQuery {
		return productQuery{service, map[string]string{field: value, "locationType": "AWS Region"}, visit}
	}
	err := c.readPriceList(ctx,
		query("AmazonEC2", "productFamily", "Storage", volume), query("AmazonEC2", "productFamily", "System Operation", volume),
		query("AmazonEC2", "productFamily", "Provisioned Throughput", volume), query("AmazonEC2", "productFamily", "CPU Credits", credits),
		query("AmazonVPC", "group", "VPCPublicIPv4Address", address))
	return rates, err
}

// SpotPrices returns the Linux prices in force at a time, by instance type and zone, in microdollars an hour.
func (c *Client) SpotPrices(ctx context.Context, now time.Time) (map[string]map[string]int64, error) {
	prices := map[string]map[string]int64{}
	since := map[[2]string]time.Time{}
	in := &ec2.DescribeSpotPriceHistoryInput{
		StartTime:           &now,
		ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"},
		MaxResults:          new(int32(pageSize)),
	}
	err := eachPage(ctx, ec2.NewDescribeSpotPriceHistoryPaginator(c.ec2, in), func(page *ec2.DescribeSpotPriceHistoryOutput) {
		for _, record := range page.SpotPriceHistory {
			name, zone, at := string(record.InstanceType), value(record.AvailabilityZone), value(record.Timestamp)
			amount, err := api.ParsePrice(value(record.SpotPrice))
			if err != nil || amount == 0 || at.Before(since[[2]string{name, zone}]) {
				continue
			}
			if prices[name] == nil {
				prices[name] = map[string]int64{}
			}
			prices[name][zone], since[[2]string{name, zone}] = int64(amount), at
		}
	})
	if err != nil {
		return nil, err
	}
	return prices, nil
}
