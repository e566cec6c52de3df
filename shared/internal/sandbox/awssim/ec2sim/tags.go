package ec2sim

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Tags are a resource's tags. A map is replaced and never changed, so resources and snapshots share them.
type Tags = map[string]string

const (
	maxTags       = 50
	maxTagKey     = 128
	maxTagValue   = 256
	maxIDsPerCall = 1000
)

type tag struct {
	Key   string
	Value *string
}

type tagSpecification struct {
	ResourceType string
	Tags         []tag `query:"Tag" xml:"tagSet"`
}

func reservedKey(key string) bool { return strings.HasPrefix(strings.ToLower(key), "aws:") }

func readTags(list []tag) (Tags, error) {
	tags := make(Tags, len(list))
	for _, t := range list {
		var value string
		if t.Value != nil {
			value = *t.Value
		}
		switch _, repeated := tags[t.Key]; {
		case t.Key == "":
			return nil, invalidValue("Tag keys cannot be empty")
		case reservedKey(t.Key):
			return nil, invalidValue("Tag keys starting with 'aws:' are reserved for internal use")
		case utf8.RuneCountInString(t.Key) > maxTagKey:
			return nil, invalidValue("Tag key exceeds the maximum length of %d characters", maxTagKey)
		case utf8.RuneCountInString(value) > maxTagValue:
			return nil, invalidValue("Tag value exceeds the maximum length of %d characters", maxTagValue)
		case repeated:
			return nil, invalidValue("Duplicate tag key '%s' specified.", t.Key)
		}
		tags[t.Key] = value
	}
	return tags, checkTagCount(tags)
}

func checkTagCount(tags Tags) error {
	n := 0
	for key := range tags {
		if !reservedKey(key) {
			n++
		}
	}
	if n > maxTags {
		return wire.Errorf("TagLimitExceeded", "The maximum number of tags for a resource (%d) has been reached.", maxTags)
	}
	return nil
}

// readTagSpecifications returns tags by resource type.
func readTagSpecifications(specs []tagSpecification, allowed ...string) (map[string]Tags, error) {
	byType := map[string]Tags{}
	for _, spec := range specs {
		switch {
		case !slices.Contains(allowed, spec.ResourceType):
			return nil, invalidValue("'%s' is not a valid taggable resource type for this operation.", spec.ResourceType)
		case byType[spec.ResourceType] != nil:
			return nil, invalidValue("The same resource type may not be specified more than once in tag specifications")
		case len(spec.Tags) == 0:
			return nil, invalidValue("Tag specification must have at least one tag")
		}
		tags, err := readTags(spec.Tags)
		if err != nil {
			return nil, err
		}
		byType[spec.ResourceType] = tags
	}
	return byType, nil
}

func merged(layers ...Tags) Tags {
	tags := Tags{}
	for _, layer := range layers {
		maps.Copy(tags, layer)
	}
	return tags
}

type tagsInput struct {
	common
	IDs  []string `query:"ResourceId"`
	Tags []tag    `query:"Tag"`
}

func (s *Service) createTags(in *tagsInput) (any, error) {
	if len(in.Tags) == 0 {
		return nil, missing("tagSet")
	}
	tags, err := readTags(in.Tags)
	if err != nil {
		return nil, err
	}
	return s.retag(in.IDs, func(old Tags) Tags { return merged(old, tags) })
}

// deleteTags removes all of the user's tags when it is given none, as EC2 does.
func (s *Service) deleteTags(in *tagsInput) (any, error) {
	if slices.ContainsFunc(in.Tags, func(t tag) bool { return reservedKey(t.Key) }) {
		return nil, invalidValue("Tag keys starting with 'aws:' are reserved for internal use")
	}
	return s.retag(in.IDs, func(old Tags) Tags {
		tags := maps.Clone(old)
		maps.DeleteFunc(tags, func(key, value string) bool {
			return !reservedKey(key) && len(in.Tags) == 0 ||
				slices.ContainsFunc(in.Tags, func(t tag) bool { return t.Key == key && (t.Value == nil || *t.Value == value) })
		})
		return tags
	})
}

// retag changes all of the resources or none.
func (s *Service) retag(ids []string, change func(Tags) Tags) (any, error) {
	if err := checkIDCount("resourceIdSet", ids); err != nil {
		return nil, err
	}
	updated := make([]Tags, len(ids))
	for i, id := range ids {
		if err := s.checkTaggable(id); err != nil {
			return nil, err
		}
		updated[i] = change(*s.tagged[id])
		if err := checkTagCount(updated[i]); err != nil {
			return nil, err
		}
	}
	for i, id := range ids {
		*s.tagged[id] = updated[i]
	}
	s.changes++
	return struct{ Return bool }{true}, nil
}

func checkIDCount(parameter string, ids []string) error {
	if len(ids) == 0 {
		return missing(parameter)
	}
	if len(ids) > maxIDsPerCall {
		return invalidValue("The parameter %s takes at most %d ids", parameter, maxIDsPerCall)
	}
	return nil
}

func (s *Service) checkTaggable(id string) (err error) {
	switch prefix, _, _ := strings.Cut(id, "-"); {
	case prefix == "i":
		_, err = instanceKind.find(s, &s.instances, id)
	case prefix == "vol":
		_, err = volumeKind.find(s, &s.volumes, id)
	case prefix == "lt":
		_, err = templateKind.find(s, &s.templates, id)
	case s.tagged[id] == nil:
		err = wire.Errorf("InvalidID", "The ID '%s' is not valid", id)
	}
	return err
}
