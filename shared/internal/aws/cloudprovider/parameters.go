package cloudprovider

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

const parametersPerCall = 10

// Parameters returns the values of SSM parameters, under the names or ARNs that
// were asked for. Those that do not exist are absent. Nothing is decrypted.
func (c *Client) Parameters(ctx context.Context, names []string) (map[string]string, error) {
	values := map[string]string{}
	for batch := range slices.Chunk(distinct(names), parametersPerCall) {
		out, err := c.ssm.GetParameters(ctx, &ssm.GetParametersInput{Names: batch})
		if err != nil {
			return nil, translate(err)
		}
		for _, p := range out.Parameters {
			// SSM answers in its own order, and with a version or label split off the name.
			for _, name := range []string{value(p.Name) + value(p.Selector), value(p.ARN) + value(p.Selector)} {
				if slices.Contains(batch, name) {
					values[name] = value(p.Value)
				}
			}
		}
	}
	return values, nil
}
