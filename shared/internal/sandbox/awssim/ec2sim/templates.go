package ec2sim

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxTemplates = 5000
	maxVersions  = 10000
)

var validTemplateName = regexp.MustCompile(`^[a-zA-Z0-9().\-/_]{3,128}$`)

// Template is a launch template, with the chief contents of its latest version.
type Template struct {
	ID, Name string
	Tags     Tags
	Created  time.Time
	Versions int

	Image, Profile, KeyPair     string
	Reservation, PlacementGroup string
	Groups, Snapshots           []string
	// UserData is decoded.
	UserData string
	// TagsInMetadata and Disks are read only by AddTemplate.
	TagsInMetadata bool
	Disks          []Disk
}

type template struct {
	LaunchTemplateID, LaunchTemplateName, CreatedBy string
	CreateTime                                      time.Time
	DefaultVersionNumber, LatestVersionNumber       int
	Tags                                            Tags `xml:"tagSet"`

	versions    []*version
	visibleFrom time.Time
}

type version struct {
	LaunchTemplateID, LaunchTemplateName, VersionDescription, CreatedBy string
	VersionNumber                                                       int
	DefaultVersion                                                      bool
	CreateTime                                                          time.Time
	LaunchTemplateData                                                  *templateData

	tags map[string]Tags
}

type templateReference struct{ LaunchTemplateID, LaunchTemplateName string }

type versionReference struct {
	templateReference
	Version string
}

// AddTemplate creates someone else's template, visible at once, and returns its id.
// It reads t's Name, Tags, Image, Profile, Groups and UserData.
func (s *Service) AddTemplate(t Template) string {
	defer s.enter()()
	data := &templateData{ImageID: t.Image, SecurityGroupIDs: t.Groups, UserData: base64.StdEncoding.EncodeToString([]byte(t.UserData))}
	if t.Profile != "" {
		data.IamInstanceProfile = &profileReference{Name: t.Profile}
	}
	if t.TagsInMetadata {
		data.MetadataOptions = &metadataOptions{InstanceMetadataTags: "enabled"}
	}
	data.BlockDevices = (&Image{Disks: t.Disks}).blockDevices()
	if old := s.templateNames[t.Name]; old != nil {
		s.dropTemplate(old)
	}
	stored := s.newTemplate(t.Name, t.Tags)
	s.addVersion(stored, "", data, nil)
	return stored.LaunchTemplateID
}

// Templates returns every template, visible yet or not.
func (s *Service) Templates() []Template {
	defer s.enter()()
	return snapshot(&s.templates, func(t *template) Template {
		d := t.versions[len(t.versions)-1].LaunchTemplateData
		profile := valueOf(d.IamInstanceProfile)
		userData, _ := base64.StdEncoding.DecodeString(d.UserData) // checked when stored
		target, place := valueOf(valueOf(d.CapacityReservationSpecification).CapacityReservationTarget), valueOf(d.Placement)
		return Template{
			ID: t.LaunchTemplateID, Name: t.LaunchTemplateName, Tags: t.Tags, Created: t.CreateTime, Versions: len(t.versions),
			Image: d.ImageID, Profile: cmp.Or(profile.Name, profile.ARN), Groups: d.groupIDs(), UserData: string(userData),
			KeyPair: d.KeyName, Reservation: target.CapacityReservationID, PlacementGroup: cmp.Or(place.GroupID, place.GroupName), Snapshots: d.snapshotIDs(),
		}
	})
}

func (s *Service) newTemplate(name string, tags Tags) *template {
	t := &template{
		LaunchTemplateID: s.newID("lt"), LaunchTemplateName: name, CreatedBy: "arn:aws:iam::" + s.opts.Account + ":root",
		CreateTime: s.now, DefaultVersionNumber: 1, Tags: tags,
	}
	s.templates.put(t.LaunchTemplateID, t)
	s.templateNames[name], s.tagged[t.LaunchTemplateID] = t, &t.Tags
	return t
}

func (s *Service) addVersion(t *template, description string, data *templateData, tags map[string]Tags) *version {
	t.LatestVersionNumber++
	v := &version{
		LaunchTemplateID: t.LaunchTemplateID, LaunchTemplateName: t.LaunchTemplateName, VersionDescription: description, CreatedBy: t.CreatedBy,
		VersionNumber: t.LatestVersionNumber, DefaultVersion: len(t.versions) == 0, CreateTime: s.now, LaunchTemplateData: data, tags: tags,
	}
	t.versions = append(t.versions, v)
	s.changes++
	return v
}

func (s *Service) dropTemplate(t *template) {
	s.templates.remove(t.LaunchTemplateID)
	delete(s.templateNames, t.LaunchTemplateName)
	delete(s.tagged, t.LaunchTemplateID)
	s.changes++
}

func (s *Service) findTemplate(ref templateReference) (*template, error) {
	switch id, name := ref.LaunchTemplateID, ref.LaunchTemplateName; {
	case id != "" && name != "":
		return nil, invalidCombination("Specify either a launch template's ID or its name, not both.")
	case id != "":
		_, err := templateKind.find(s, &s.templates, id)
		return s.templates.get(id), err
	case name == "":
		return nil, missing("launchTemplateName or launchTemplateId")
	case !validTemplateName.MatchString(name):
		return nil, errTemplateName
	case s.templateNames[name] == nil || !templateKind.shows(s, s.templateNames[name]):
		return nil, wire.Errorf("InvalidLaunchTemplateName.NotFoundException", "The specified launch template, with template name %s, does not exist.", name)
	default:
		return s.templateNames[name], nil
	}
}

func (s *Service) findVersion(ref versionReference) (*version, error) {
	t, err := s.findTemplate(ref.templateReference)
	if err != nil {
		return nil, err
	}
	n, _ := strconv.Atoi(ref.Version)
	switch ref.Version {
	case "$Latest":
		n = t.LatestVersionNumber
	case "$Default", "":
		n = t.DefaultVersionNumber
	}
	if n < 1 || n > len(t.versions) {
		return nil, wire.Errorf("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s for template %s.", ref.Version, t.LaunchTemplateID)
	}
	return t.versions[n-1], nil
}

var errTemplateName = wire.Errorf("InvalidLaunchTemplateName.MalformedException",
	"A launch template name must be between 3 and 128 characters, and may contain letters, numbers, and the following characters: - ( ) . / _.")

// templateContent is what both creating calls take. Their client tokens are accepted but not remembered.
type templateContent struct {
	common
	ClientToken, VersionDescription string
	LaunchTemplateData              *templateData
}

type createTemplateInput struct {
	templateContent
	LaunchTemplateName string
	TagSpecifications  []tagSpecification `query:"TagSpecification"`
}

func (s *Service) createTemplate(in *createTemplateInput) (any, error) {
	own, ownErr := readTagSpecifications(in.TagSpecifications, "launch-template")
	tags, err := in.LaunchTemplateData.prepare()
	switch err := cmp.Or(ownErr, err); {
	case err != nil:
		return nil, err
	case len(own) > 0 && s.Denied("CreateTags"):
		return nil, unauthorized("CreateTags")
	case !validTemplateName.MatchString(in.LaunchTemplateName):
		return nil, errTemplateName
	case s.templateNames[in.LaunchTemplateName] != nil:
		return nil, wire.Errorf("InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
	case len(s.templates.rows) >= maxTemplates:
		return nil, wire.Errorf("LaunchTemplateLimitExceeded", "You have reached the limit of %d launch templates.", maxTemplates)
	}
	t := s.newTemplate(in.LaunchTemplateName, own["launch-template"])
	t.visibleFrom = s.now.Add(s.settings.TemplateDelay)
	s.addVersion(t, in.VersionDescription, in.LaunchTemplateData, tags)
	return struct{ LaunchTemplate template }{*t}, nil
}

type createVersionInput struct {
	templateContent
	templateReference
	SourceVersion string
}

func (s *Service) createTemplateVersion(in *createVersionInput) (any, error) {
	source, err := s.findVersion(versionReference{in.templateReference, in.SourceVersion})
	if err != nil {
		return nil, err
	}
	if in.SourceVersion != "" && in.LaunchTemplateData != nil {
		in.LaunchTemplateData.inherit(source.LaunchTemplateData)
	}
	tags, err := in.LaunchTemplateData.prepare()
	if err != nil {
		return nil, err
	}
	t := s.templates.get(source.LaunchTemplateID)
	if len(t.versions) >= maxVersions {
		return nil, wire.Errorf("LaunchTemplateVersionLimitExceeded", "You have reached the limit of %d versions.", maxVersions)
	}
	return struct{ LaunchTemplateVersion *version }{s.addVersion(t, in.VersionDescription, in.LaunchTemplateData, tags)}, nil
}

type deleteTemplateInput struct {
	common
	templateReference
}

func (s *Service) deleteTemplate(in *deleteTemplateInput) (any, error) {
	t, err := s.findTemplate(in.templateReference)
	if err != nil {
		return nil, err
	}
	s.dropTemplate(t)
	return struct{ LaunchTemplate template }{*t}, nil
}
