package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

// priceList checks the parts of an effective price. A part that the catalog fails to find in the Price List counts
// as free, and one that is listed in another unit is wrong a thousandfold, with no error in either case.
func (d *Doctor) priceList(context.Context) Result {
	if d.catalog == nil || slices.Contains(d.failed, "prices") {
		return outcome(Skip, "the catalog function must fetch prices first")
	}
	var read []string
	var findings []Result
	for _, r := range sampleRates(&d.catalog.Rates) {
		const fix = "report this; launches still work, but may not choose the cheapest machine"
		// No region, and no currency, is this far from us-east-1.
		const factor = 20
		switch text := fmt.Sprintf("%s %.4f", r.name, api.Price(r.found).Dollars()); {
		case r.found == 0:
			findings = append(findings, outcome(Warn, "no price was found for %s", r.name).fix(fix))
		case r.found > r.usual*factor || r.found < r.usual/factor:
			findings = append(findings, outcome(Warn, "%s is far from the usual %.4f", text, api.Price(r.usual).Dollars()).fix(fix))
		default:
			read = append(read, text)
		}
	}
	return worst(findings, outcome(OK, "%s", strings.Join(read, ", ")))
}

// sampleRate is a price as the catalog has it, and about as us-east-1 does, in millionths.
type sampleRate struct {
	name         string
	found, usual int64
}

// sampleRates picks one price for each query of the Price List.
func sampleRates(r *price.Rates) []sampleRate {
	gp3 := r.Volumes["gp3"]
	return []sampleRate{
		{"gp3 GiB", gp3.GiB, 80_000}, {"gp3 IOPS", gp3.IOPS, 5_000}, {"gp3 MiB/s", gp3.MiBps, 40_000},
		{"public address", r.PublicAddress, 5_000}, {"t3 credits", r.CPUCredits["t3"], 50_000},
		{"Windows on t3.large", r.Licenses[api.WindowsLicense]["t3.large"], 28_000}, {"RHEL on t3.large", r.Licenses[api.RHELLicense]["t3.large"], 29_000},
	}
}
