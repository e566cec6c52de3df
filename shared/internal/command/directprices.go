package command

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/smithy-go"

	"github.com/fleetwright/fleetwright/shared/internal/aws/account"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/command/catalogcache"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
)

// directPrices is a catalog that came from AWS, or from the cache, and not from a deployment.
type directPrices struct {
	catalog *instancetype.Catalog
	gaps    []catalogcache.Gap
	// note is set if they may not be AWS's.
	note string
}

func (a *app) readDirectPrices(ctx context.Context, r *remote, refresh bool) (p directPrices, _ error) {
	a.skipCatalogNote = true
	caller, err := account.New(r.aws).Caller(ctx) // which needs no right
	if err != nil {
		return p, err
	}
	identity, _ := arn.Parse(caller) // without an account, the other parts of the key still hold
	key, now := catalogcache.Key{Region: r.deployment.Region, Account: identity.AccountID, Endpoint: aws.ToString(r.aws.BaseEndpoint)}, time.Now().UTC()
	if key.Endpoint != "" {
		p.note = "Prices are from AWS_ENDPOINT_URL, and not from AWS. Those of a sandbox are simulated."
	}
	if p.catalog = catalogcache.Load(key, now); p.catalog != nil && !refresh {
		a.notef("using the prices of %s that were read %s ago", key.Region, age(p.catalog.Updated))
		return p, nil
	}
	a.notef("reading the prices of %s, which are then kept for a day", key.Region)
	p.catalog, p.gaps, err = catalogcache.Fetch(ctx, cloudprovider.New(r.aws, r.deployment), now)
	if _, refused := errors.AsType[smithy.APIError](err); refused {
		return p, errors.New(err.Error()) // unwrapped, since the advice for a refusal is about a deployment
	} else if err != nil || len(p.gaps) > 0 {
		return p, err
	}
	if err := catalogcache.Save(key, p.catalog); err != nil {
		a.notef("note: the prices could not be kept: %v", err)
	}
	return p, nil
}
