// Package pricingsim simulates the Price List API's GetProducts, for instances on demand and what comes with them.
package pricingsim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const maxPage = 100

// Service is the price list of one region.
type Service struct {
	wire.Switches
	// products is made on first use.
	products func() []product
	actions  map[string]wire.Action
}

// New returns a service that lists instances, which it does not copy.
func New(region string, instances []Instance) *Service {
	s := &Service{products: sync.OnceValue(func() []product { return productsOf(region, instances) })}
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
	if in.ServiceCode != "AmazonEC2" && in.ServiceCode != "AmazonVPC" || in.FormatVersion != "" && in.FormatVersion != "aws_v1" {
		return nil, invalid("Only the service codes AmazonEC2 and AmazonVPC in format aws_v1 are simulated.")
	}
	size := maxPage
	if in.MaxResults != nil {
		size = *in.MaxResults
	}
	if size < 1 || size > maxPage {
		return nil, invalid("MaxResults must be between 1 and %d.", maxPage)
	}
	products := s.products()
	for _, f := range in.Filters {
		if !slices.ContainsFunc(products, func(p product) bool { _, has := p.get(f.Field); return has }) || f.Type != "TERM_MATCH" {
			return nil, invalid("The filter %s on %q is not simulated.", f.Type, f.Field)
		}
	}
	start := 0
	if in.NextToken != "" {
		var err error
		if start, err = strconv.Atoi(in.NextToken); err != nil || start < 0 || start > len(products) {
			return nil, wire.Errorf("InvalidNextTokenException", "The pagination token is invalid.")
		}
	}
	size = s.PageSize(size)
	out := &output{FormatVersion: "aws_v1", PriceList: []string{}}
	for i, p := range products[start:] {
		if p.attributes["servicecode"] != in.ServiceCode || !p.match(in.Filters) {
			continue
		}
		if len(out.PriceList) == size {
			out.NextToken = strconv.Itoa(start + i)
			break
		}
		text, err := document(p, fmt.Sprintf("SIM%013d", start+i))
		if err != nil {
			return nil, err
		}
		out.PriceList = append(out.PriceList, string(text))
	}
	return out, nil
}

func (a attributes) get(field string) (string, bool) {
	if value, ok := a[field]; ok {
		return value, true
	}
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

func document(p product, sku string) ([]byte, error) {
	type object = map[string]any
	term := sku + ".JRTCKXETXF"
	rate := term + ".6YS6EN2CT7"
	attrs := maps.Clone(p.attributes)
	delete(attrs, "productFamily")
	return json.Marshal(object{
		"serviceCode": attrs["servicecode"],
		"product":     object{"sku": sku, "productFamily": p.attributes["productFamily"], "attributes": attrs},
		"terms": object{"OnDemand": object{term: object{"sku": sku, "priceDimensions": object{rate: object{
			"rateCode": rate, "unit": p.unit, "description": "Simulated price",
			"pricePerUnit": object{"USD": fmt.Sprintf("%d.%06d0000", p.price/1e6, p.price%1e6)},
		}}}}},
	})
}
