package account

import (
	"bytes"
	"compress/gzip"
	_ "embed" // for the catalog
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// compressedCatalog is written by tools/gencatalog.
//
//go:embed catalog.json.gz
var compressedCatalog []byte

// FullCatalog returns every embedded instance type, with simulated prices, in the form of Options.Catalog.
func FullCatalog() ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(compressedCatalog))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

var embeddedCatalog = sync.OnceValues(func() (*ec2sim.Catalog, error) {
	data, err := FullCatalog()
	if err != nil {
		return nil, err
	}
	return ec2sim.ParseCatalog(data)
})

func loadCatalog(opts Options) (catalog *ec2sim.Catalog, err error) {
	if opts.Catalog == nil {
		catalog, err = embeddedCatalog()
	} else {
		catalog, err = ec2sim.ParseCatalog(opts.Catalog)
	}
	switch {
	case err != nil:
		return nil, err
	case len(opts.Types) > 0:
		return catalog.Only(opts.Types...)
	case opts.Catalog == nil:
		return catalog.Only(sampleTypes()...)
	}
	return catalog, nil
}

// sample pairs families with sizes. It is a varied few of the embedded types, with which a test starts quickly.
var sample = [][2]string{
	{"c6i m6i r6i", "large xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge 24xlarge"},
	{"c7g m7g r7g", "medium large xlarge 2xlarge 4xlarge 8xlarge 16xlarge"},
	{"c7a m7a", "medium large xlarge 2xlarge 4xlarge"},
	{"c5 m5 r5 c6a m6a c6g m6g", "large xlarge 2xlarge 4xlarge"},
	{"c8g m8g r8g", "large 2xlarge 24xlarge"},
	{"m7i r6a", "large xlarge 2xlarge"},
	{"t3 t3a t4g", "small medium large xlarge"},
	{"c6id m6id m7gd i4i", "large xlarge 4xlarge"},
	{"m4 a1", "large"},
	{"c5 m6i m7g", "metal"},
	{"g4dn g5 g6", "xlarge 2xlarge 12xlarge"},
	{"g5 g6", "48xlarge"},
	{"g5g g4ad", "xlarge"},
	{"p4d", "24xlarge"},
	{"p5", "48xlarge"},
	{"inf2", "xlarge 8xlarge 24xlarge"},
	{"trn1", "2xlarge 32xlarge"},
}

func sampleTypes() []string {
	var names []string
	for _, row := range sample {
		for family := range strings.FieldsSeq(row[0]) {
			for size := range strings.FieldsSeq(row[1]) {
				names = append(names, family+"."+size)
			}
		}
	}
	slices.Sort(names)
	return names
}
