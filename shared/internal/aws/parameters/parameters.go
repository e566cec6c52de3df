// Package parameters keeps a deployment's own secrets in SSM Parameter Store.
package parameters

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"
)

// ErrNotFound means that there is no such parameter.
var ErrNotFound = errors.New("it does not exist")

// Client is Parameter Store in one region.
type Client struct{ ssm *ssm.Client }

// New returns a client. It makes no call.
func New(cfg aws.Config) *Client { return &Client{ssm.NewFromConfig(cfg)} }

// Parameter is a decrypted parameter.
type Parameter struct {
	Value string
	ARN   arn.ARN
}

// Get reads a parameter.
func (c *Client) Get(ctx context.Context, name string) (p Parameter, _ error) {
	out, err := c.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name, WithDecryption: new(true)})
	if _, missing := errors.AsType[*types.ParameterNotFound](err); missing {
		err = ErrNotFound
	}
	if err == nil {
		p.Value = aws.ToString(out.Parameter.Value)
		p.ARN, err = arn.Parse(aws.ToString(out.Parameter.ARN))
	}
	if err != nil {
		return p, fmt.Errorf("reading parameter %s: %w", name, err)
	}
	return p, nil
}

// PutSecret creates or replaces an encrypted parameter.
func (c *Client) PutSecret(ctx context.Context, name, value string) error {
	in := &ssm.PutParameterInput{Name: &name, Value: &value, Type: types.ParameterTypeSecureString, Overwrite: new(true)}
	if _, err := c.ssm.PutParameter(ctx, in); err != nil {
		return fmt.Errorf("writing parameter %s: %w", name, err)
	}
	return nil
}

// cacheLife is how long a changed parameter takes to reach a warm function.
const cacheLife = time.Minute

// Cached is one parameter as a function remembers it. It is not safe for concurrent use.
type Cached struct {
	client *Client
	name   string

	last Parameter
	err  error
	read time.Time
}

// Cache returns a parameter that is read at most once a minute.
func (c *Client) Cache(name string) *Cached { return &Cached{client: c, name: name} }

// Get remembers an absence too, so that no caller can make a function use up SSM's rate limit.
func (c *Cached) Get(ctx context.Context) (Parameter, error) {
	if time.Since(c.read) < cacheLife {
		return c.last, c.err
	}
	c.last, c.err = c.client.Get(ctx, c.name)
	if c.err == nil || errors.Is(c.err, ErrNotFound) {
		c.read = time.Now()
	}
	return c.last, c.err
}
