package account_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
)

func TestServices(t *testing.T) {
	run(t, "an instance profile's life", func(t *testing.T, w *world) {
		ctx, client, name, role := t.Context(), iam.NewFromConfig(config(w.IAM)), new("ours"), new(account.NodeRole)
		w.IAM.SetProfileDelay(10 * time.Second)
		create := &iam.CreateInstanceProfileInput{InstanceProfileName: name, Path: new("/a/b/"), Tags: []iamtypes.Tag{{Key: new("k"), Value: new("v")}}}
		must(client.CreateInstanceProfile(ctx, create))
		equal(t, "again", code(client.CreateInstanceProfile(ctx, create)), "EntityAlreadyExists")
		add := func(role *string) string {
			return code(client.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: name, RoleName: role}))
		}
		equal(t, "adding roles", []string{add(new("nobody")), add(role), add(role)}, []string{"NoSuchEntity", "", "LimitExceeded"})

		w.revise(types.RequestLaunchTemplateData{IamInstanceProfile: &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: name}})
		equal(t, "launch at once", w.outcome(w.fleet(1, "c6i.large")), "InvalidParameterValue, UnfulfillableCapacity")
		time.Sleep(10 * time.Second)
		equal(t, "launch later", w.outcome(w.fleet(1, "c6i.large")), "1 c6i.large")

		listed := must(client.ListInstanceProfiles(ctx, &iam.ListInstanceProfilesInput{PathPrefix: new("/a/")})).InstanceProfiles
		equal(t, "listing", []any{len(listed), len(listed[0].Tags), *listed[0].Roles[0].RoleName}, []any{1, 0, *role})
		equal(t, "truncated", must(client.ListInstanceProfiles(ctx, &iam.ListInstanceProfilesInput{MaxItems: new(int32(1))})).IsTruncated, true)
		must(client.TagInstanceProfile(ctx, &iam.TagInstanceProfileInput{InstanceProfileName: name, Tags: []iamtypes.Tag{{Key: new("l"), Value: new("")}}}))
		equal(t, "tags", len(must(client.ListInstanceProfileTags(ctx, &iam.ListInstanceProfileTagsInput{InstanceProfileName: name})).Tags), 2)
		equal(t, "tag", *must(client.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: name})).InstanceProfile.Tags[0].Value, "v")

		remove := func() string {
			return code(client.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: name}))
		}
		equal(t, "deleting with a role", remove(), "DeleteConflict")
		must(client.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: name, RoleName: role}))
		equal(t, "deleting twice", []string{remove(), remove()}, []string{"", "NoSuchEntity"})
		w.IAM.Deny("DeleteInstanceProfile")
		equal(t, "denied", remove(), "AccessDenied")
	})
	run(t, "a release moves latest and leaves pinned versions", func(t *testing.T, w *world) {
		const folder = "/aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/standard/"
		client := ssm.NewFromConfig(config(w.SSM))
		ids := must(w.PublishImages("al2023", "v20990101"))
		out := must(client.GetParameters(t.Context(), &ssm.GetParametersInput{Names: []string{
			folder + "recommended/image_id", folder + "amazon-eks-node-al2023-x86_64-standard-1.35-v20240625/image_id", "/none",
		}}))
		equal(t, "latest", *out.Parameters[1].Value, ids[0])
		equal(t, "missing", out.InvalidParameters, []string{"/none"})
		pinned := must(w.ec2.DescribeImages(t.Context(), &ec2.DescribeImagesInput{Owners: []string{"amazon"}, Filters: filter("image-id", *out.Parameters[0].Value)})).Images[0]
		equal(t, "pinned", *pinned.Name, "amazon-eks-node-al2023-x86_64-standard-1.35-v20240625")
		equal(t, "age", time.Since(must(time.Parse(time.RFC3339, *pinned.CreationDate))), 300*24*time.Hour)
	})
	run(t, "a parameter's life", func(t *testing.T, w *world) {
		ctx, client := t.Context(), ssm.NewFromConfig(config(w.SSM))
		put := func(name string) string {
			return code(client.PutParameter(ctx, &ssm.PutParameterInput{Name: &name, Value: new("v"), Type: "String"}))
		}
		equal(t, "puts", []string{put("/a"), put("/a"), put("/aws/a")}, []string{"", "ParameterAlreadyExists", "AccessDeniedException"})
		equal(t, "by ARN", *must(client.GetParameter(ctx, &ssm.GetParameterInput{Name: new("arn:aws:ssm:us-east-1:123456789012:parameter/a")})).Parameter.Value, "v")
		must(client.DeleteParameter(ctx, &ssm.DeleteParameterInput{Name: new("/a")}))
		equal(t, "deleted", code(client.GetParameter(ctx, &ssm.GetParameterInput{Name: new("/a")})), "ParameterNotFound")
	})
	run(t, "the cluster is described", func(t *testing.T, w *world) {
		client := eks.NewFromConfig(config(w.EKS))
		c := must(client.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new("demo")})).Cluster
		equal(t, "cluster", []string{*c.Version, *c.KubernetesNetworkConfig.ServiceIpv4Cidr}, []string{"1.35", "172.20.0.0/16"})
		equal(t, "another", code(client.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new("other")})), "ResourceNotFoundException")
	})
}

func TestCatalog(t *testing.T) {
	checkCatalog(t, must(account.FullCatalog()))
	equal(t, "kept types", len(must(account.New(account.Options{Types: []string{"c6i.large", "p5.48xlarge"}})).Catalog.Types()), 2)
	for _, bad := range []string{``, `[]`, `{}`, `{"InstanceTypes":[{"InstanceType":"x"}]}`} {
		if _, err := account.New(account.Options{Catalog: []byte(bad)}); err == nil {
			t.Errorf("the catalog %q was accepted", bad)
		}
	}
}

func TestDataCatalog(t *testing.T) {
	dir := os.Getenv("FLEETWRIGHT_DATA")
	if dir == "" {
		t.Skip("FLEETWRIGHT_DATA is not set")
	}
	checkCatalog(t, must(os.ReadFile(filepath.Join(dir, "catalog.json"))))
}

// checkCatalog requires the SDK to read from the wire exactly what the file holds.
func checkCatalog(t *testing.T, data []byte) {
	var file struct {
		InstanceTypes  []types.InstanceTypeInfo
		OnDemandPrices map[string]float64
	}
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	w := newWorld(t, account.Options{Catalog: data})
	var served []types.InstanceTypeInfo
	for pages := ec2.NewDescribeInstanceTypesPaginator(w.ec2, nil); pages.HasMorePages(); {
		served = append(served, must(pages.NextPage(t.Context())).InstanceTypes...)
	}
	equal(t, "types", len(served), len(file.InstanceTypes))
	for i, got := range served {
		equal(t, string(got.InstanceType), string(must(json.Marshal(got))), string(must(json.Marshal(file.InstanceTypes[i]))))
	}
	offerings := 0
	for pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(w.ec2, &ec2.DescribeInstanceTypeOfferingsInput{LocationType: "availability-zone"}); pages.HasMorePages(); {
		offerings += len(must(pages.NextPage(t.Context())).InstanceTypeOfferings)
	}
	equal(t, "offerings", offerings, 3*len(served))

	prices := map[string]float64{}
	for tenancy, family := range map[string]string{"Shared": "Compute Instance", "Dedicated": "Compute Instance (bare metal)"} {
		in := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2"), Filters: []pricingtypes.Filter{
			{Type: "TERM_MATCH", Field: new("tenancy"), Value: &tenancy}, {Type: "TERM_MATCH", Field: new("productFamily"), Value: &family},
			{Type: "TERM_MATCH", Field: new("operatingSystem"), Value: new("Linux")},
		}}
		for pages := pricing.NewGetProductsPaginator(pricing.NewFromConfig(config(w.Pricing)), in); pages.HasMorePages(); {
			for _, text := range must(pages.NextPage(t.Context())).PriceList {
				prices[member(text, "instanceType")] = must(strconv.ParseFloat(member(text, "USD"), 64))
			}
		}
	}
	equal(t, "prices", prices, file.OnDemandPrices)
	spot := must(w.ec2.DescribeSpotPriceHistory(t.Context(), &ec2.DescribeSpotPriceHistoryInput{StartTime: new(time.Now()), ProductDescriptions: []string{"Linux/UNIX"}}))
	equal(t, "has spot prices", len(spot.SpotPriceHistory) > 100, true)
	for _, p := range spot.SpotPriceHistory {
		if share := must(strconv.ParseFloat(*p.SpotPrice, 64)) / prices[string(p.InstanceType)]; share < 0.24 || share > 0.66 {
			t.Errorf("%s costs %.2f of on-demand", p.InstanceType, share)
		}
	}
}

// member returns the first string of that name in a JSON text.
func member(text, name string) string {
	_, rest, _ := strings.Cut(text, `"`+name+`":"`)
	value, _, _ := strings.Cut(rest, `"`)
	return value
}
