// Package catalogcache gets a region's instance types and prices with no deployment, and keeps them on disk for a day.
package catalogcache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
)

// DirVariable names a folder to use in place of the user's cache.
const DirVariable = "FLEETWRIGHT_CACHE_DIR"

const lifetime = 24 * time.Hour

// Key says whose catalog one is. Accounts have different names for the same zones.
type Key struct{ Region, Account, Endpoint string }

type entry struct {
	Key     Key
	Release string
	Catalog *instancetype.Catalog
}

func (k Key) path() (string, error) {
	dir, err := os.Getenv(DirVariable), error(nil)
	if dir == "" {
		dir, err = os.UserCacheDir()
		dir = filepath.Join(dir, "fleetwright")
	}
	return filepath.Join(dir, filepath.Base("catalog-"+k.Account+"-"+k.Region+".json")), err
}

// Load returns the catalog that was saved within a day, or nil.
func Load(key Key, now time.Time) *instancetype.Catalog {
	path, err := key.path()
	if err != nil {
		return nil
	}
	var e entry
	text, _ := os.ReadFile(path) // one that is missing does not parse
	if json.Unmarshal(text, &e) != nil || e.Key != key || e.Release != release.Version() || e.Catalog == nil || now.Sub(e.Catalog.Updated).Abs() >= lifetime {
		return nil
	}
	return e.Catalog
}

// Save keeps a catalog for Load. One that is written only in part does not load.
func Save(key Key, c *instancetype.Catalog) error {
	path, err := key.path()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	text, _ := json.Marshal(entry{key, release.Version(), c}) // it always encodes
	return os.WriteFile(path, text, 0o600)
}

// Gap is a part of a catalog that could not be read.
type Gap struct {
	// Action is the IAM action that it needs.
	Action, Message string
}

// Fetch reads a catalog from AWS. It fails without on-demand prices, and reports the lack of others as gaps.
func Fetch(ctx context.Context, cloud catalog.Cloud, now time.Time) (_ *instancetype.Catalog, gaps []Gap, _ error) {
	watched := &watchedCloud{Cloud: cloud}
	types, _, err := catalog.Fetch(ctx, watched, nil, now, catalog.Everything)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%w\n  without ec2:DescribeInstanceTypes and ec2:DescribeInstanceTypeOfferings, no machine's size or zone is known", err)
	case errors.Is(watched.onDemand, errors.ErrUnsupported):
		return nil, nil, errors.New("this region has no Pricing API, so on-demand prices are unknown")
	case watched.onDemand != nil:
		return nil, nil, fmt.Errorf("reading prices: %w\n  without pricing:GetProducts, no on-demand price is known", watched.onDemand)
	case watched.spot != nil:
		gaps = append(gaps, Gap{"ec2:DescribeSpotPriceHistory", fmt.Sprintf("spot prices are unknown, so spot Nodes are not priced (%v)", watched.spot)})
	}
	rates, problem := catalog.FetchRates(ctx, cloud, types, price.Rates{})
	if problem != "" {
		gaps = append(gaps, Gap{"pricing:GetProducts", "the prices of disks, addresses and licenses are unknown, and count as nothing"})
	}
	return &instancetype.Catalog{ID: "direct", Updated: now, Types: types, Rates: rates}, gaps, ctx.Err()
}

// watchedCloud keeps the errors that catalog.Fetch turns into advice for a deployment.
type watchedCloud struct {
	catalog.Cloud
	onDemand, spot error
}

func (c *watchedCloud) OnDemandPrices(ctx context.Context) (prices map[string]int64, _ error) {
	prices, c.onDemand = c.Cloud.OnDemandPrices(ctx)
	return prices, c.onDemand
}

func (c *watchedCloud) SpotPrices(ctx context.Context, now time.Time) (prices map[string]map[string]int64, _ error) {
	prices, c.spot = c.Cloud.SpotPrices(ctx, now)
	return prices, c.spot
}
