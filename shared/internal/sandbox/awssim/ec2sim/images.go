package ec2sim

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Image is a machine image. Only Name is required.
type Image struct {
	ID   string `xml:"imageId"`
	Name string
	// Architecture defaults to x86_64, and State to available.
	Architecture string
	State        string `xml:"imageState"`
	// Owner defaults to the account. Anyone else's image is public.
	Owner      string `xml:"imageOwnerId"`
	OwnerAlias string `xml:"imageOwnerAlias"`
	// Platform is "windows" or empty.
	Platform string
	// UsageOperation names its license on the bill. It defaults to that of the platform.
	UsageOperation string
	// Created defaults to now.
	Created    time.Time `xml:"creationDate"`
	Deprecated time.Time `xml:"deprecationTime"`
	// Disks start with the root, and default to 8 GiB at /dev/xvda.
	Disks []Disk `xml:"-"`
	Tags  Tags   `xml:"tagSet"`
}

// Disk is one of an image's snapshots.
type Disk struct {
	Device string
	GiB    int
}

// AddImage registers an image, or replaces the one with its id. It returns the id, which it makes up if there is none.
func (s *Service) AddImage(image Image) string {
	defer s.enter()()
	if image.ID == "" {
		image.ID = s.newID("ami")
	}
	image.Owner = cmp.Or(image.Owner, s.opts.Account)
	image.Architecture, image.State = cmp.Or(image.Architecture, "x86_64"), cmp.Or(image.State, "available")
	if image.Platform == "windows" {
		image.UsageOperation = cmp.Or(image.UsageOperation, "RunInstances:0002")
	}
	image.UsageOperation = cmp.Or(image.UsageOperation, "RunInstances")
	image.Created = cmp.Or(image.Created, s.now)
	if len(image.Disks) == 0 {
		image.Disks = []Disk{{"/dev/xvda", 8}}
	}
	s.images.put(image.ID, &image)
	s.tagged[image.ID] = &image.Tags
	return image.ID
}

// Images returns every image.
func (s *Service) Images() []Image {
	defer s.enter()()
	return snapshot(&s.images, copied)
}

// resolveImage follows resolve:ssm:NAME, and returns any other reference as it is.
func (s *Service) resolveImage(reference string) string {
	if name, ok := strings.CutPrefix(reference, "resolve:ssm:"); ok {
		if id, ok := s.opts.Parameter(name); ok {
			return id
		}
	}
	return reference
}

var imageKind = kind[*Image]{
	noun: "image", errorCode: "InvalidAMIID", idPrefix: "ami-", idFilter: "image-id", minPage: 5, maxPage: 1000,
	tags: func(i *Image) Tags { return i.Tags },
	fields: map[string]field[*Image]{
		"image-id":     one(func(i *Image) string { return i.ID }),
		"name":         one(func(i *Image) string { return i.Name }),
		"state":        one(func(i *Image) string { return i.State }),
		"architecture": one(func(i *Image) string { return i.Architecture }),
		"owner-id":     one(func(i *Image) string { return i.Owner }),
		"owner-alias":  one(func(i *Image) string { return i.OwnerAlias }),
		"platform":     one(func(i *Image) string { return i.Platform }),
	},
}

type describeImagesInput struct {
	listInput
	IDs               []string `query:"ImageId"`
	Owners            []string `query:"Owner"`
	IncludeDeprecated bool
}

type imageView struct {
	Image
	IsPublic                                                      bool
	RootDeviceName, RootDeviceType, VirtualizationType, ImageType string
	BlockDeviceMapping                                            []blockDevice
}

func (s *Service) describeImages(in *describeImagesInput) (any, error) {
	page, next, err := imageKind.list(s, &s.images, in.IDs, in.listInput, where(func(i *Image) bool {
		own := i.Owner == s.opts.Account
		current := i.Deprecated.IsZero() || i.Deprecated.After(s.now)
		return (current || own || in.IncludeDeprecated || len(in.IDs) > 0) &&
			(len(in.Owners) == 0 || slices.ContainsFunc(in.Owners, func(owner string) bool {
				return owner == i.Owner || owner != "" && owner == i.OwnerAlias || owner == "self" && own
			}))
	}))
	return struct {
		ImagesSet []imageView
		NextToken string
	}{mapped(page, func(i *Image) imageView {
		return imageView{*i, i.Owner != s.opts.Account, i.Disks[0].Device, "ebs", "hvm", "machine", i.blockDevices()}
	}), next}, err
}

func (i *Image) blockDevices() []blockDevice {
	return mapped(i.Disks, func(d Disk) blockDevice {
		return blockDevice{DeviceName: d.Device, Ebs: &ebs{VolumeSize: &d.GiB, VolumeType: "gp3", DeleteOnTermination: new(true)}}
	})
}
