package ec2sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

var typeKind = kind[*InstanceType]{
	minPage: 5, maxPage: 100, defaultPage: 100,
	fields: map[string]field[*InstanceType]{
		"instance-type":                         one(func(t *InstanceType) string { return t.Name }),
		"bare-metal":                            one(func(t *InstanceType) string { return strconv.FormatBool(t.BareMetal) }),
		"current-generation":                    one(func(t *InstanceType) string { return strconv.FormatBool(t.CurrentGeneration) }),
		"processor-info.supported-architecture": anyOf(func(t *InstanceType) []string { return t.Architectures }),
		"supported-usage-class":                 anyOf(func(t *InstanceType) []string { return t.UsageClasses }),
		"supported-virtualization-type":         anyOf(func(t *InstanceType) []string { return t.virtualization }),
	},
}

type describeTypesInput struct {
	listInput
	Names []string `query:"InstanceType"`
}

func (s *Service) describeTypes(in *describeTypesInput) (any, error) {
	types := &s.opts.Catalog.types
	for _, name := range in.Names {
		if types.get(name) == nil {
			return nil, wire.Errorf("InvalidInstanceType", "The following supplied instance types do not exist: [%s]", name)
		}
	}
	page, next, err := typeKind.list(s, types, in.Names, in.listInput)
	return struct {
		InstanceTypeSet []wire.RawXML
		NextToken       string
	}{mapped(page, func(t *InstanceType) wire.RawXML { return t.record() }), next}, err
}

// offering is a type in a zone.
type offering struct {
	*InstanceType
	zone Zone
}

func (s *Service) offerings(zones []Zone) *table[offering] {
	var all table[offering]
	for _, t := range s.opts.Catalog.types.rows {
		for _, zone := range zones {
			all.rows = append(all.rows, row[offering]{len(all.rows), offering{t.value, zone}})
		}
	}
	return &all
}

var offeringKind = kind[offering]{
	minPage: 5, maxPage: 1000, defaultPage: 1000,
	fields: map[string]field[offering]{
		"instance-type": one(func(o offering) string { return o.Name }),
		"location":      one(func(o offering) string { return o.zone.Name }),
	},
}

type describeOfferingsInput struct {
	listInput
	LocationType string
}

func (s *Service) describeOfferings(in *describeOfferingsInput) (any, error) {
	locationType, locations := cmp.Or(in.LocationType, "region"), s.opts.Zones
	switch locationType {
	case "availability-zone":
	case "availability-zone-id":
		locations = mapped(locations, func(z Zone) Zone { return Zone{Name: z.ID} })
	case "region":
		locations = []Zone{{Name: s.opts.Region}}
	default:
		return nil, invalidValue("The location type '%s' is invalid", locationType)
	}
	type view struct{ InstanceType, LocationType, Location string }
	page, next, err := offeringKind.list(s, s.offerings(locations), nil, in.listInput)
	return struct {
		InstanceTypeOfferingSet []view
		NextToken               string
	}{mapped(page, func(o offering) view { return view{o.Name, locationType, o.zone.Name} }), next}, err
}

const linuxProduct = "Linux/UNIX"

var spotKind = kind[offering]{
	minPage: 1, maxPage: 1000, defaultPage: 1000,
	fields: map[string]field[offering]{
		"instance-type":       one(func(o offering) string { return o.Name }),
		"availability-zone":   one(func(o offering) string { return o.zone.Name }),
		"product-description": one(func(offering) string { return linuxProduct }),
	},
}

type describeSpotInput struct {
	listInput
	StartTime, EndTime time.Time
	AvailabilityZone   string
	Types              []string `query:"InstanceType"`
	Products           []string `query:"ProductDescription"`
}

// describeSpotPrices gives one price for any period, since simulated prices never change.
func (s *Service) describeSpotPrices(in *describeSpotInput) (any, error) {
	if in.MaxResults != nil { // unlike other listings, this one takes any size and answers with its largest page
		*in.MaxResults = min(*in.MaxResults, spotKind.maxPage)
	}
	linux := len(in.Products) == 0 || slices.Contains(in.Products, linuxProduct) || slices.Contains(in.Products, linuxProduct+" (Amazon VPC)")
	page, next, err := spotKind.list(s, s.offerings(s.opts.Zones), nil, in.listInput, where(func(o offering) bool {
		return linux && o.Spot(o.zone.Name) > 0 && (len(in.Types) == 0 || slices.Contains(in.Types, o.Name)) &&
			(in.AvailabilityZone == "" || in.AvailabilityZone == o.zone.Name)
	}))
	type view struct {
		AvailabilityZone, AvailabilityZoneID, InstanceType, ProductDescription, SpotPrice string
		Timestamp                                                                         time.Time
	}
	return struct {
		SpotPriceHistorySet []view
		NextToken           string
	}{mapped(page, func(o offering) view {
		return view{o.zone.Name, o.zone.ID, o.Name, linuxProduct, dollars(o.Spot(o.zone.Name)), s.now.Truncate(time.Hour)}
	}), next}, err
}

func dollars(micro int64) string { return fmt.Sprintf("%d.%06d", micro/1e6, micro%1e6) }
