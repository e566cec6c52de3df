package cloudprovider

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// Subnets returns the subnets that match.
func (c *Client) Subnets(ctx context.Context, s compute.Selector) (found []compute.Subnet, err error) {
	in := &ec2.DescribeSubnetsInput{Filters: filters(s.Tags, filter("subnet-id", s.IDs...)), MaxResults: new(int32(pageSize))}
	err = eachPage(ctx, ec2.NewDescribeSubnetsPaginator(c.ec2, in), func(page *ec2.DescribeSubnetsOutput) {
		for _, subnet := range page.Subnets {
			found = append(found, compute.Subnet{
				Subnet: api.Subnet{
					ID: value(subnet.SubnetId), Zone: value(subnet.AvailabilityZone), ZoneID: value(subnet.AvailabilityZoneId),
					MapPublicIPOnLaunch: value(subnet.MapPublicIpOnLaunch),
				},
				VPC:           value(subnet.VpcId),
				FreeAddresses: int(value(subnet.AvailableIpAddressCount)),
			})
		}
	})
	return found, err
}

// SecurityGroups returns the groups that match.
func (c *Client) SecurityGroups(ctx context.Context, s compute.Selector) (found []compute.SecurityGroup, err error) {
	in := &ec2.DescribeSecurityGroupsInput{
		Filters:    filters(s.Tags, filter("group-id", s.IDs...), filter("group-name", s.Names...)),
		MaxResults: new(int32(pageSize)),
	}
	err = eachPage(ctx, ec2.NewDescribeSecurityGroupsPaginator(c.ec2, in), func(page *ec2.DescribeSecurityGroupsOutput) {
		for _, group := range page.SecurityGroups {
			found = append(found, compute.SecurityGroup{
				SecurityGroup: api.SecurityGroup{ID: value(group.GroupId), Name: value(group.GroupName)}, VPC: value(group.VpcId),
			})
		}
	})
	return found, err
}

// Images returns the available images that match, deprecated ones included.
func (c *Client) Images(ctx context.Context, s compute.Selector) (found []compute.Image, err error) {
	in := &ec2.DescribeImagesInput{
		Filters:           filters(s.Tags, filter("image-id", s.IDs...), filter("name", s.Names...), filter("state", "available")),
		Owners:            s.Owners,
		IncludeDeprecated: new(true),
		MaxResults:        new(int32(pageSize)),
	}
	err = eachPage(ctx, ec2.NewDescribeImagesPaginator(c.ec2, in), func(page *ec2.DescribeImagesOutput) {
		for _, image := range page.Images {
			found = append(found, imageOf(&image))
		}
	})
	return found, err
}

func imageOf(i *types.Image) compute.Image {
	// A time that is absent stays zero.
	created, _ := time.Parse(time.RFC3339, value(i.CreationDate))
	deprecation, _ := time.Parse(time.RFC3339, value(i.DeprecationTime))
	image := compute.Image{
		ID: value(i.ImageId), Name: value(i.Name), Owner: value(i.OwnerId), Arch: architectures[string(i.Architecture)],
		Created: created, Deprecation: deprecation,
		Platform: strings.ToLower(string(i.Platform)), RootDevice: value(i.RootDeviceName), License: licenseOf(value(i.UsageOperation)),
	}
	for _, m := range i.BlockDeviceMappings {
		if m.Ebs != nil {
			image.Volumes = append(image.Volumes, api.Volume{
				DeviceName: value(m.DeviceName), SizeGiB: value(m.Ebs.VolumeSize), VolumeType: string(m.Ebs.VolumeType),
			})
		}
	}
	return image
}

// Reservations returns the active capacity reservations and Capacity Blocks that match.
func (c *Client) Reservations(ctx context.Context, s compute.Selector) (found []api.Reservation, err error) {
	in := &ec2.DescribeCapacityReservationsInput{
		Filters:    filters(s.Tags, filter("owner-id", s.Owners...), filter("state", "active")),
		MaxResults: new(int32(pageSize)),
	}
	if s.MatchCriteria != "" {
		in.Filters = append(in.Filters, filter("instance-match-criteria", s.MatchCriteria))
	}
	err = eachPage(ctx, ec2.NewDescribeCapacityReservationsPaginator(c.ec2, in), func(page *ec2.DescribeCapacityReservationsOutput) {
		for _, r := range page.CapacityReservations {
			// There is no filter for ids, and naming one that has lapsed would fail the whole call.
			if len(s.IDs) > 0 && !slices.Contains(s.IDs, value(r.CapacityReservationId)) {
				continue
			}
			found = append(found, api.Reservation{
				ID:                     value(r.CapacityReservationId),
				AvailabilityZone:       value(r.AvailabilityZone),
				InstanceType:           value(r.InstanceType),
				InstanceMatchCriteria:  string(r.InstanceMatchCriteria),
				OwnerID:                value(r.OwnerId),
				EndTime:                value(r.EndDate).UTC(),
				ReservationType:        string(cmp.Or(r.ReservationType, types.CapacityReservationTypeDefault)),
				Interruptible:          value(r.Interruptible),
				State:                  string(r.State),
				AvailableInstanceCount: int(value(r.AvailableInstanceCount)),
			})
		}
	})
	return found, err
}

// PlacementGroup returns the group if it is available, and otherwise compute.ErrNotFound.
func (c *Client) PlacementGroup(ctx context.Context, s api.PlacementGroupSelector) (api.PlacementGroup, error) {
	in := &ec2.DescribePlacementGroupsInput{GroupNames: []string{s.Name}}
	if s.ID != "" {
		in = &ec2.DescribePlacementGroupsInput{GroupIds: []string{s.ID}}
	}
	out, err := c.ec2.DescribePlacementGroups(ctx, in)
	err = translate(err)
	if code := refusal(err).Code; err != nil && code != codeGroupUnknown && code != codeGroupMalformed {
		return api.PlacementGroup{}, err
	}
	for _, group := range value(out).PlacementGroups {
		if group.State == types.PlacementGroupStateAvailable {
			return api.PlacementGroup{
				ID: value(group.GroupId), Name: value(group.GroupName),
				Strategy: string(group.Strategy), PartitionCount: int(value(group.PartitionCount)),
			}, nil
		}
	}
	return api.PlacementGroup{}, compute.ErrNotFound
}

// filters joins a selector's tags to those of the other filters that have values.
func filters(selected map[string]string, others ...types.Filter) []types.Filter {
	list := slices.DeleteFunc(others, func(f types.Filter) bool { return len(f.Values) == 0 })
	for _, key := range slices.Sorted(maps.Keys(selected)) {
		if selected[key] == "*" {
			list = append(list, filter("tag-key", key))
		} else {
			list = append(list, filter("tag:"+key, selected[key]))
		}
	}
	return list
}
