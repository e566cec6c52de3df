// Package cloudprovider is the adapter for EC2, SSM, IAM, EKS and the Pricing API, and
// the one place that knows their error codes.
package cloudprovider

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

const (
	// pageSize is the most that EC2's Describe calls return at once, unless a call says otherwise.
	pageSize = 1000
	// idsPerFilter leaves room for other filters within EC2's 200 values a call.
	idsPerFilter = 190
	// idsPerChange is half of EC2's limit, which is also all of the burst that it allows.
	idsPerChange = 500
)

// Client acts for one deployment. An error that holds a *compute.Failure is a
// definite refusal; any other leaves the outcome unknown.
type Client struct {
	deployment deployment.Deployment
	config     aws.Config

	// The clients are concrete so that the linker can drop the operations that are not used.
	ec2 *ec2.Client
	ssm *ssm.Client
	iam *iam.Client
	eks *eks.Client
}

// New returns a client. It makes no call.
func New(cfg aws.Config, d deployment.Deployment) *Client {
	return &Client{
		deployment: d,
		config:     cfg,
		ec2:        ec2.NewFromConfig(cfg),
		ssm:        ssm.NewFromConfig(cfg),
		iam:        iam.NewFromConfig(cfg),
		eks:        eks.NewFromConfig(cfg),
	}
}

type paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

func eachPage[Page, Options any](ctx context.Context, pages paginator[Page, Options], visit func(Page)) error {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return translate(err)
		}
		visit(page)
	}
	return nil
}

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// ownership filters for what this deployment made.
func (c *Client) ownership() types.Filter { return filter("tag:"+tags.Deployment, c.deployment.Name) }

func (c *Client) owns(list []types.Tag) bool {
	return tagValue(list, tags.Deployment) == c.deployment.Name
}

func tagValue(list []types.Tag, key string) string {
	for _, tag := range list {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

// tagList is sorted, because a replayed call must not differ from the first.
func tagList(set tags.Set) []types.Tag {
	list := make([]types.Tag, 0, len(set))
	for _, key := range slices.Sorted(maps.Keys(set)) {
		list = append(list, types.Tag{Key: &key, Value: new(set[key])})
	}
	return list
}

func tagSpecifications(set tags.Set, resources ...types.ResourceType) []types.TagSpecification {
	if len(set) == 0 {
		return nil
	}
	list := tagList(set)
	specs := make([]types.TagSpecification, len(resources))
	for i, resource := range resources {
		specs[i] = types.TagSpecification{ResourceType: resource, Tags: list}
	}
	return specs
}

// optional leaves a zero value out of a request.
func optional[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// value reads a field or a part that a response may lack.
func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func distinct(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
