// Package pricingsim simulates the Price List API's GetProducts, for Linux instances on demand.
package pricingsim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const maxPage = 100

// Product is an instance type's price in microdollars an hour.
type Product struct {
	InstanceType string
	BareMetal    bool
	Price        int64
}

// Service is the price list of one region.
type Service struct {
	wire.Switches
	region   string
	products []Product
	actions  map[string]wire.Action
}

// New returns a service that lists products, which it does not copy.
func New(region string, products []Product) *Service {
	s := &Service{region: region, products: products}
	s.actions = map[string]wire.Action{"GetProducts": wire.Handle(s.getProducts)}
	return s
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.ServeJSON(w, r, "AWSPriceListService", "pricing", s.actions)
}

type filter struct{ Type, Field, Value string }

type input struct {
	ServiceCode, FormatVersion, NextToken string
	Filters                               []filter
	MaxResults                            *int
}

type output struct {
	FormatVersion string
	PriceList     []string
	NextToken     string `json:",omitempty"`
}

func invalid(format string, args ...any) error {
	return wire.Errorf("InvalidParameterException", format, args...)
}

func (s *Service) getProducts(_ *http.Request, in *input) (*output, error) {
	if in.ServiceCode != "AmazonEC2" || in.FormatVersion != "" && in.FormatVersion != "aws_v1" {
		return nil, invalid("Only service code AmazonEC2 in format aws_v1 is simulated.")
	}
	size := maxPage
	if in.MaxResults != nil {
		size = *in.MaxResults
	}
	if size < 1 || size > maxPage {
		return nil, invalid("MaxResults must be between 1 and %d.", maxPage)
	}
	for _, f := range in.Filters {
		if _, known := s.attributes(Product{}).get(f.Field); !known || f.Type != "TERM_MATCH" {
			return nil, invalid("The filter %s on %q is not simulated.", f.Type, f.Field)
		}
	}
	start := 0
	if in.NextToken != "" {
		var err error
		if start, err = strconv.Atoi(in.NextToken); err != nil || start < 0 || start > len(s.products) {
			return nil, wire.Errorf("InvalidNextTokenException", "The pagination token is invalid.")
		}
	}
	size = s.PageSize(size)
	out := &output{FormatVersion: "aws_v1", PriceList: []string{}}
	for i, p := range s.products[start:] {
		attrs := s.attributes(p)
		if !attrs.match(in.Filters) {
			continue
		}
		if len(out.PriceList) == size {
			out.NextToken = strconv.Itoa(start + i)
			break
		}
		text, err := document(p, attrs)
		if err != nil {
			return nil, err
		}
		out.PriceList = append(out.PriceList, string(text))
	}
	return out, nil
}

type attributes map[string]string

// attributes lists bare metal only under its own family and tenancy, so that it takes a second query, as in AWS.
func (s *Service) attributes(p Product) attributes {
	a := attributes{
		"instanceType": p.InstanceType, "regionCode": s.region, "servicecode": "AmazonEC2",
		"operatingSystem": "Linux", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand",
		"licenseModel": "No License required", "tenancy": "Shared", "productFamily": "Compute Instance",
	}
	if p.BareMetal {
		a["tenancy"], a["productFamily"] = "Dedicated", "Compute Instance (bare metal)"
	}
	return a
}

func (a attributes) get(field string) (string, bool) {
	for name, value := range a {
		if strings.EqualFold(name, field) {
			return value, true
		}
	}
	return "", false
}

func (a attributes) match(filters []filter) bool {
	for _, f := range filters {
		if value, _ := a.get(f.Field); !strings.EqualFold(value, f.Value) {
			return false
		}
	}
	return true
}

func document(p Product, attrs attributes) ([]byte, error) {
	type object = map[string]any
	sku := "SIM-" + strings.ToUpper(strings.ReplaceAll(p.InstanceType, ".", "-"))
	term := sku + ".JRTCKXETXF"
	rate := term + ".6YS6EN2CT7"
	family := attrs["productFamily"]
	delete(attrs, "productFamily")
	return json.Marshal(object{
		"serviceCode": "AmazonEC2",
		"product":     object{"sku": sku, "productFamily": family, "attributes": attrs},
		"terms": object{"OnDemand": object{term: object{"sku": sku, "priceDimensions": object{rate: object{
			"rateCode": rate, "unit": "Hrs", "description": "Simulated price",
			"pricePerUnit": object{"USD": fmt.Sprintf("%d.%06d0000", p.Price/1e6, p.Price%1e6)},
		}}}}},
	})
}
