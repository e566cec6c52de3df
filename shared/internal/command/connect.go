package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/httpclient"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// remote is the deployment that the flags and the environment select.
type remote struct {
	*client.Client
	deployment deployment.Deployment
	aws        aws.Config
	store      *store.Store
	queues     *queue.Client
}

const trySandbox = "to try it with no account, run `fleetwright sandbox` and paste its export lines"

func (a *app) connect(ctx context.Context) (*remote, error) {
	d := deployment.FromEnv(os.Getenv, "")
	d.Name = cmp.Or(a.name, d.Name)
	if err := deployment.CheckName(d.Name); err != nil {
		return nil, err
	}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(a.region), config.WithSharedConfigProfile(a.profile), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS configuration: %w\n  check --profile and AWS_PROFILE against ~/.aws/config", err)
	}
	d.Region = cfg.Region
	if d.Region == "" {
		return nil, errors.New("no AWS region is set\n  give --region or set AWS_REGION; " + trySandbox)
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no AWS credentials: %w\n  give --profile, run `aws sso login`, or set AWS_ACCESS_KEY_ID; %s", err, trySandbox)
	}
	cfg = httpclient.Wrap(cfg)
	a.remote = &remote{Client: client.New(cfg, d.Name), deployment: d, aws: cfg, store: store.New(cfg, d), queues: queue.New(cfg, d)}
	return a.remote, nil
}

// advise adds the next step to the errors of AWS that users can mend.
func (a *app) advise(err error) error {
	if a.remote == nil {
		return err
	}
	d := a.remote.deployment
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		if endpoint := a.remote.aws.BaseEndpoint; endpoint != nil {
			return fmt.Errorf("cannot reach %s: %w\n  start `fleetwright sandbox`, or unset AWS_ENDPOINT_URL to use AWS", *endpoint, dial.Err)
		}
		return fmt.Errorf("cannot reach AWS: %w\n  check the network, and that %q is a region", dial, d.Region)
	}
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	switch code := refusal.ErrorCode(); {
	case code == "ResourceNotFoundException", code == "QueueDoesNotExist", strings.HasSuffix(code, "NonExistentQueue"):
		return fmt.Errorf("no deployment %q in %s, or none that these credentials may use\n"+
			"  check --name (FLEETWRIGHT_NAME), --region and --profile, or create it with `make deploy`", d.Name, d.Region)
	case strings.HasPrefix(code, "AccessDenied"):
		return fmt.Errorf("%w\n  ask for the right on %s: GrantRead to read and wait, GrantRequest or GrantConfigure to send", err, d.Prefix())
	case strings.HasPrefix(code, "ExpiredToken"), code == "UnrecognizedClientException", code == "InvalidClientTokenId":
		return fmt.Errorf("%w\n  renew the AWS credentials, with `aws sso login` for example", err)
	}
	return err
}

// connected makes the body of a command that needs the deployment and takes no arguments.
func (a *app) connected(run func(context.Context, *remote) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		r, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), r)
	}
}
