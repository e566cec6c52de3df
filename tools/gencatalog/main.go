// Gencatalog writes the sandbox's embedded catalog: the instance
// types that any DescribeInstanceTypes endpoint lists, with simulated prices.
//
//	aws ec2 describe-instance-types --output json --endpoint-url http://127.0.0.1:5000 |
//		go run ./tools/gencatalog | gzip -9n > shared/internal/sandbox/awssim/account/catalog.json.gz
//
// The committed catalog was made from moto 5.1.22 (Apache-2.0), whose records are EC2's.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
)

const note = "Written by tools/gencatalog. The records are DescribeInstanceTypes', shortened. The prices are simulated: they come from a formula, not from AWS."

// unused names the members, at any depth, that nothing reads.
var unused = strings.Fields(`AttachmentLimitType AutoRecoverySupported BandwidthWeightings BaselineIops
	BaselineThroughputInMBps DedicatedHostsSupported DefaultEnaQueueCountPerInterface EnaSrdSupported EncryptionSupport
	FlexibleEnaQueuesSupport FreeTierEligible HibernationSupported MaximumEbsAttachments MaximumEnaQueueCount
	MaximumEnaQueueCountPerInterface MaximumIops MaximumThroughputInMBps NetworkPerformance NitroTpmInfo NitroTpmSupport
	PeakBandwidthInGbps PhcSupport RebootMigrationSupport SecondaryNetworkSupported SupportedBootModes
	SupportedRootDeviceTypes ValidCores ValidThreadsPerCore`)

func main() {
	if err := generate(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func generate(in io.Reader, out io.Writer) error {
	var listing struct{ InstanceTypes []json.RawMessage }
	if err := json.NewDecoder(in).Decode(&listing); err != nil {
		return fmt.Errorf("reading the output of `aws ec2 describe-instance-types` from standard input: %w", err)
	}
	records, prices := map[string]string{}, map[string]float64{}
	for _, raw := range listing.InstanceTypes {
		var t instanceType
		if err := json.Unmarshal(raw, &t); err != nil {
			return fmt.Errorf("reading an instance type: %w", err)
		}
		short, err := shorten(raw)
		if err != nil {
			return fmt.Errorf("shortening %s: %w", t.InstanceType, err)
		}
		records[t.InstanceType], prices[t.InstanceType] = string(short), t.price()
	}
	var recordLines, priceLines []string
	for _, name := range slices.Sorted(maps.Keys(records)) {
		recordLines = append(recordLines, records[name])
		priceLines = append(priceLines, fmt.Sprintf("%q:%.4f", name, prices[name]))
	}
	_, err := fmt.Fprintf(out, "{\"Note\":%q,\n\"InstanceTypes\":[\n%s\n],\n\"OnDemandPrices\":{\n%s\n}}\n",
		note, strings.Join(recordLines, ",\n"), strings.Join(priceLines, ",\n"))
	return err
}

func shorten(raw json.RawMessage) ([]byte, error) {
	var record any
	if err := json.Unmarshal(raw, &record); err != nil {
		return nil, err
	}
	prune(record)
	return json.Marshal(record)
}

func prune(v any) {
	switch v := v.(type) {
	case map[string]any:
		for key, member := range v {
			if slices.Contains(unused, key) {
				delete(v, key)
			}
			prune(member)
		}
	case []any:
		for _, item := range v {
			prune(item)
		}
	}
}
