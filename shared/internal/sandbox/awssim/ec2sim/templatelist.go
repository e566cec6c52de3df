package ec2sim

import (
	"slices"
	"strconv"
)

var templateKind = kind[*template]{
	noun: "launch template", errorCode: "InvalidLaunchTemplateId", idPrefix: "lt-", minPage: 1, maxPage: 200, defaultPage: 200, pagesIDs: true,
	tags:    func(t *template) Tags { return t.Tags },
	visible: func(s *Service, t *template) bool { return !s.now.Before(t.visibleFrom) },
	fields:  map[string]field[*template]{"launch-template-name": one(func(t *template) string { return t.LaunchTemplateName })},
}

type describeTemplatesInput struct {
	listInput
	IDs   []string `query:"LaunchTemplateId"`
	Names []string `query:"LaunchTemplateName"`
}

func (s *Service) describeTemplates(in *describeTemplatesInput) (any, error) {
	for _, name := range in.Names {
		t, err := s.findTemplate(templateReference{LaunchTemplateName: name})
		if err != nil {
			return nil, err
		}
		in.IDs = append(in.IDs, t.LaunchTemplateID)
	}
	page, next, err := templateKind.list(s, &s.templates, in.IDs, in.listInput)
	return struct {
		LaunchTemplates []template
		NextToken       string
	}{mapped(page, copied), next}, err
}

var versionKind = kind[*version]{
	minPage: 1, maxPage: 200, defaultPage: 200,
	fields: map[string]field[*version]{
		"image-id":           one(func(v *version) string { return v.LaunchTemplateData.ImageID }),
		"instance-type":      one(func(v *version) string { return v.LaunchTemplateData.InstanceType }),
		"is-default-version": one(func(v *version) string { return strconv.FormatBool(v.DefaultVersion) }),
	},
}

type describeVersionsInput struct {
	listInput
	templateReference
	Versions               []string `query:"LaunchTemplateVersion"`
	MinVersion, MaxVersion int
	ResolveAlias           bool
}

func (s *Service) describeTemplateVersions(in *describeVersionsInput) (any, error) {
	templates, err := s.templatesOf(in)
	if err != nil {
		return nil, err
	}
	var versions table[*version]
	var ids []string
	for _, t := range templates {
		for _, v := range slices.Backward(t.versions) {
			versions.put(v.key(), v)
		}
		for _, name := range in.Versions {
			v, err := s.findVersion(versionReference{templateReference{LaunchTemplateID: t.LaunchTemplateID}, name})
			if err != nil {
				return nil, err
			}
			ids = append(ids, v.key())
		}
	}
	page, next, err := versionKind.list(s, &versions, ids, in.listInput, where(func(v *version) bool {
		return v.VersionNumber >= in.MinVersion && (in.MaxVersion == 0 || v.VersionNumber <= in.MaxVersion)
	}))
	views := mapped(page, copied)
	if in.ResolveAlias {
		for i, v := range views {
			data := *v.LaunchTemplateData
			data.ImageID = s.resolveImage(data.ImageID)
			views[i].LaunchTemplateData = &data
		}
	}
	return struct {
		LaunchTemplateVersionSet []version
		NextToken                string
	}{views, next}, err
}

func (v *version) key() string { return v.LaunchTemplateID + "/" + strconv.Itoa(v.VersionNumber) }

// templatesOf returns the template that a call names, or all of them if it asks only for $Latest or $Default.
func (s *Service) templatesOf(in *describeVersionsInput) ([]*template, error) {
	numbered := slices.ContainsFunc(in.Versions, func(v string) bool { return v != "$Latest" && v != "$Default" })
	if in.templateReference != (templateReference{}) || len(in.Versions) == 0 || numbered {
		t, err := s.findTemplate(in.templateReference)
		return []*template{t}, err
	}
	var all []*template
	for _, r := range s.templates.rows {
		if templateKind.shows(s, r.value) {
			all = append(all, r.value)
		}
	}
	return all, nil
}
