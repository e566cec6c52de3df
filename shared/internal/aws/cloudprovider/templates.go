package cloudprovider

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// CreateTemplate succeeds when the template is already there, since its name hashes its content.
func (c *Client) CreateTemplate(ctx context.Context, t launchtemplate.Template) error {
	_, err := c.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &t.Name,
		LaunchTemplateData: templateData(t),
		TagSpecifications:  tagSpecifications(t.Tags, types.ResourceTypeLaunchTemplate),
	})
	err = translate(err)
	if refusal(err).Code == codeTemplateExists {
		return nil
	}
	return err
}

// Templates lists the deployment's templates: those of one class, or with "" all.
func (c *Client) Templates(ctx context.Context, class string) ([]compute.Resource, error) {
	in := &ec2.DescribeLaunchTemplatesInput{Filters: []types.Filter{c.ownership()}, MaxResults: new(int32(200))}
	if class != "" {
		in.Filters = append(in.Filters, filter("tag:"+tags.NodeClass, class))
	}
	var found []compute.Resource
	err := eachPage(ctx, ec2.NewDescribeLaunchTemplatesPaginator(c.ec2, in), func(page *ec2.DescribeLaunchTemplatesOutput) {
		for _, t := range page.LaunchTemplates {
			if c.owns(t.Tags) && (class == "" || tagValue(t.Tags, tags.NodeClass) == class) {
				found = append(found, compute.Resource{Name: value(t.LaunchTemplateName), Created: value(t.CreateTime)})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// DeleteTemplate succeeds when the template is already gone. It refuses one that is not the deployment's.
func (c *Client) DeleteTemplate(ctx context.Context, name string) error {
	err := c.DeleteNewTemplate(ctx, name)
	if refusal(err).Cause == compute.TemplateMissing {
		return nil
	}
	return err
}

// DeleteNewTemplate is DeleteTemplate for a template that may be too new for EC2
// to show: its absence is a failure, with the cause compute.TemplateMissing.
func (c *Client) DeleteNewTemplate(ctx context.Context, name string) error {
	found, err := c.templatesNamed(ctx, name)
	if err != nil {
		return err
	}
	for _, t := range found {
		if !c.owns(t.Tags) {
			return fmt.Errorf("launch template %s was not deleted: %w", name, compute.ErrNotOurs)
		}
		_, err := c.ec2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: t.LaunchTemplateId})
		err = translate(err)
		if refusal(err).Cause == compute.Unauthorized {
			// Our right goes by tag, and a template that has just been deleted has none.
			if _, again := c.templatesNamed(ctx, name); refusal(again).Cause == compute.TemplateMissing {
				return again
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) templatesNamed(ctx context.Context, name string) (found []types.LaunchTemplate, err error) {
	pages := ec2.NewDescribeLaunchTemplatesPaginator(c.ec2, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateNames: []string{name}})
	err = eachPage(ctx, pages, func(page *ec2.DescribeLaunchTemplatesOutput) { found = append(found, page.LaunchTemplates...) })
	return found, err
}

// LatestTemplate returns the latest version of anyone's template, or compute.ErrNotFound.
func (c *Client) LatestTemplate(ctx context.Context, name string) (compute.ExistingTemplate, error) {
	var versions []types.LaunchTemplateVersion
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateName: &name, Versions: []string{"$Latest"}}
	err := eachPage(ctx, ec2.NewDescribeLaunchTemplateVersionsPaginator(c.ec2, in), func(page *ec2.DescribeLaunchTemplateVersionsOutput) {
		versions = append(versions, page.LaunchTemplateVersions...)
	})
	switch {
	case refusal(err).Cause == compute.TemplateMissing, err == nil && len(versions) == 0:
		return compute.ExistingTemplate{}, compute.ErrNotFound
	case err != nil:
		return compute.ExistingTemplate{}, err
	}
	latest, data := versions[0], value(versions[0].LaunchTemplateData)
	template := compute.ExistingTemplate{
		LaunchTemplate: api.LaunchTemplate{ID: value(latest.LaunchTemplateId), Name: name, Version: value(latest.VersionNumber)},
		Image:          value(data.ImageId),
		TagsInMetadata: value(data.MetadataOptions).InstanceMetadataTags == types.LaunchTemplateInstanceMetadataTagsStateEnabled,
	}
	for _, m := range data.BlockDeviceMappings {
		if ebs := m.Ebs; ebs != nil && ebs.VolumeSize != nil {
			template.Disks = append(template.Disks, api.BlockDeviceMapping{DeviceName: value(m.DeviceName), EBS: &api.EBS{
				VolumeSize: api.Quantity(fmt.Sprint(*ebs.VolumeSize, "Gi")), VolumeType: string(ebs.VolumeType), SnapshotID: value(ebs.SnapshotId),
			}})
		}
	}
	return template, nil
}
