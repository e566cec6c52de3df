// Package account reads what the command line needs of STS, Lambda, EKS, Service Quotas and Savings Plans. No worker links it.
package account

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	lambdatypes "github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/aws-sdk-go-v2/service/savingsplans"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	quotatypes "github.com/aws/aws-sdk-go-v2/service/servicequotas/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// ErrNoFunction means that Lambda has no function of that name.
var ErrNoFunction = errors.New("no such function")

// Client is one account in one region.
type Client struct {
	sts    *sts.Client
	lambda *lambda.Client
	quotas *servicequotas.Client
	eks    *eks.Client
	plans  *savingsplans.Client
	region string
}

// New returns a client. It makes no call.
func New(cfg aws.Config) *Client {
	return &Client{
		sts: sts.NewFromConfig(cfg), lambda: lambda.NewFromConfig(cfg), quotas: servicequotas.NewFromConfig(cfg), eks: eks.NewFromConfig(cfg),
		plans: savingsplans.NewFromConfig(cfg), region: cfg.Region,
	}
}

// Caller returns the ARN that the credentials act as. It needs no permission.
func (c *Client) Caller(ctx context.Context) (string, error) {
	out, err := c.sts.GetCallerIdentity(ctx, nil)
	if err != nil {
		return "", err
	}
	return aws.ToString(out.Arn), nil
}

// Concurrency returns how many invocations may run at once among the functions that reserve none.
func (c *Client) Concurrency(ctx context.Context) (int, error) {
	out, err := c.lambda.GetAccountSettings(ctx, nil)
	if err != nil {
		return 0, err
	}
	if out.AccountLimit == nil {
		return 0, errors.New("lambda:GetAccountSettings returned no limits")
	}
	return int(aws.ToInt32(out.AccountLimit.UnreservedConcurrentExecutions)), nil
}

// EC2Quota returns the value of one of EC2's quotas.
func (c *Client) EC2Quota(ctx context.Context, code string) (int, error) {
	out, err := c.quotas.GetServiceQuota(ctx, &servicequotas.GetServiceQuotaInput{ServiceCode: new("ec2"), QuotaCode: &code})
	// A quota that has no applied value is at its default.
	if _, unset := errors.AsType[*quotatypes.NoSuchResourceException](err); unset {
		in := &servicequotas.GetAWSDefaultServiceQuotaInput{ServiceCode: new("ec2"), QuotaCode: &code}
		fallback, err := c.quotas.GetAWSDefaultServiceQuota(ctx, in)
		if err != nil {
			return 0, err
		}
		return valueOf(fallback.Quota), nil
	}
	if err != nil {
		return 0, err
	}
	return valueOf(out.Quota), nil
}

func valueOf(q *quotatypes.ServiceQuota) int {
	if q == nil {
		return 0
	}
	return int(aws.ToFloat64(q.Value))
}

// Function is a deployed Lambda function.
type Function struct {
	// Role is an ARN.
	Role        string
	Environment map[string]string
}

// Function describes a function, or returns ErrNoFunction.
func (c *Client) Function(ctx context.Context, name string) (Function, error) {
	out, err := c.lambda.GetFunctionConfiguration(ctx, &lambda.GetFunctionConfigurationInput{FunctionName: &name})
	if _, missing := errors.AsType[*lambdatypes.ResourceNotFoundException](err); missing {
		return Function{}, ErrNoFunction
	}
	if err != nil {
		return Function{}, err
	}
	f := Function{Role: aws.ToString(out.Role)}
	if out.Environment != nil {
		f.Environment = out.Environment.Variables
	}
	return f, nil
}

// Triggered reports whether a queue feeds a function.
func (c *Client) Triggered(ctx context.Context, name string) (bool, error) {
	out, err := c.lambda.ListEventSourceMappings(ctx, &lambda.ListEventSourceMappingsInput{FunctionName: &name})
	if err != nil {
		return false, err
	}
	for _, mapping := range out.EventSourceMappings {
		if state := aws.ToString(mapping.State); state == "Enabled" || state == "Updating" {
			return true, nil
		}
	}
	return false, nil
}

// Ping invokes a queue's function with a batch of no messages, and returns the function's own error, if it gave one.
func (c *Client) Ping(ctx context.Context, name string) (failure string, _ error) {
	out, err := c.lambda.Invoke(ctx, &lambda.InvokeInput{FunctionName: &name, Payload: []byte(`{"Records":[]}`)})
	if err != nil || out.FunctionError == nil {
		return "", err
	}
	return fmt.Sprintf("%.300s", out.Payload), nil
}
