package cloudprovider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// Instances describes any number of instances. Those that EC2 does not know are absent.
func (c *Client) Instances(ctx context.Context, ids []string) ([]compute.Instance, error) {
	var found []compute.Instance
	err := c.eachByID(ctx, ids, func(i *types.Instance) { found = append(found, instanceOf(i)) })
	if err != nil {
		return nil, err
	}
	return found, nil
}

// Launched returns the deployment's instances that carry a launch's tag, in any state.
func (c *Client) Launched(ctx context.Context, launchID string) ([]compute.Instance, error) {
	return c.ownedInstances(ctx, filter("tag:"+tags.Launch, launchID))
}

// Owned returns the deployment's instances that are not yet on their way out.
func (c *Client) Owned(ctx context.Context) ([]compute.Instance, error) {
	return c.ownedInstances(ctx, filter("instance-state-name",
		string(compute.Pending), string(compute.Running), string(compute.Stopping), string(compute.Stopped)))
}

// Terminate ends those of the instances that are the deployment's, and returns the
// ids that are on their way out. An unknown id is neither that nor an error. One that
// is protected, or not ours, is an error that does not stop the rest.
func (c *Client) Terminate(ctx context.Context, ids []string) (accepted []string, err error) {
	var ours []string
	var errs []error
	err = c.eachByID(ctx, ids, func(i *types.Instance) {
		switch id := value(i.InstanceId); {
		case leaving(i):
			accepted = append(accepted, id)
		case c.owns(i.Tags):
			ours = append(ours, id)
		default:
			errs = append(errs, fmt.Errorf("instance %s was left running: %w", id, compute.ErrNotOurs))
		}
	})
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(ours, idsPerChange) {
		done, err := c.terminate(ctx, batch)
		accepted, errs = append(accepted, done...), append(errs, err)
	}
	return accepted, errors.Join(errs...)
}

// terminate halves a batch until the ids that spoil it stand alone.
func (c *Client) terminate(ctx context.Context, ids []string) ([]string, error) {
	_, err := c.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	err = translate(err)
	switch code := refusal(err).Code; {
	case err == nil:
		return ids, nil
	case code != codeInstanceUnknown && code != codeInstanceProtected:
		return nil, err
	case len(ids) > 1:
		first, errFirst := c.terminate(ctx, ids[:len(ids)/2])
		second, errSecond := c.terminate(ctx, ids[len(ids)/2:])
		return slices.Concat(first, second), errors.Join(errFirst, errSecond)
	case code == codeInstanceProtected:
		return nil, fmt.Errorf("instance %s is protected; turn off its termination protection: %w", ids[0], err)
	}
	return nil, nil
}

func (c *Client) ownedInstances(ctx context.Context, narrow types.Filter) ([]compute.Instance, error) {
	var found []compute.Instance
	err := c.eachInstance(ctx, []types.Filter{c.ownership(), narrow}, func(i *types.Instance) {
		if c.owns(i.Tags) {
			found = append(found, instanceOf(i))
		}
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// eachByID uses a filter, since one unknown id in InstanceIds fails the whole call.
func (c *Client) eachByID(ctx context.Context, ids []string, visit func(*types.Instance)) error {
	for batch := range slices.Chunk(distinct(ids), idsPerFilter) {
		if err := c.eachInstance(ctx, []types.Filter{filter("instance-id", batch...)}, visit); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) eachInstance(ctx context.Context, filters []types.Filter, visit func(*types.Instance)) error {
	in := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(pageSize))}
	return eachPage(ctx, ec2.NewDescribeInstancesPaginator(c.ec2, in), func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				visit(&reservation.Instances[i])
			}
		}
	})
}

func leaving(i *types.Instance) bool {
	state := compute.State(value(i.State).Name)
	return state == compute.ShuttingDown || state == compute.Terminated
}

func instanceOf(i *types.Instance) compute.Instance {
	reason := value(i.StateReason)
	return compute.Instance{
		LaunchedInstance: compute.LaunchedInstance{
			ID:   value(i.InstanceId),
			Spot: i.InstanceLifecycle == types.InstanceLifecycleTypeSpot,
			Override: compute.Override{
				InstanceType: string(i.InstanceType),
				Subnet:       value(i.SubnetId),
				Zone:         value(value(i.Placement).AvailabilityZone),
				Image:        value(i.ImageId),
			},
		},
		State:       compute.State(value(i.State).Name),
		ReasonCode:  value(reason.Code),
		Reason:      value(reason.Message),
		PrivateIP:   value(i.PrivateIpAddress),
		LaunchTime:  value(i.LaunchTime),
		Reservation: value(i.CapacityReservationId),
		Launch:      tagValue(i.Tags, tags.Launch),
	}
}
