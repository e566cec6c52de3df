package iamsim

import (
	"encoding/hex"
	"maps"
	"slices"
	"strings"
)

type paging struct {
	Marker   string
	MaxItems *int
}

type truncation struct {
	IsTruncated bool
	Marker      string
}

// page returns the keys that the caller is due. A marker names a key, so deleting between pages skips nothing.
func (s *Service) page(keys []string, in paging) ([]string, truncation, error) {
	size := 100
	if in.MaxItems != nil {
		size = *in.MaxItems
	}
	from, err := hex.DecodeString(in.Marker)
	if err != nil {
		return nil, truncation{}, invalid("Invalid Marker.")
	}
	if size < 1 || size > 1000 {
		return nil, truncation{}, invalid("Value at 'maxItems' failed to satisfy constraint: Member must have value between 1 and 1000")
	}
	slices.Sort(keys)
	start, _ := slices.BinarySearch(keys, string(from))
	keys, size = keys[start:], s.PageSize(size)
	if len(keys) <= size {
		return keys, truncation{}, nil
	}
	return keys[:size], truncation{IsTruncated: true, Marker: hex.EncodeToString([]byte(keys[size]))}, nil
}

type listInput struct {
	paging
	PathPrefix string
}

func (s *Service) listProfiles(in *listInput) (any, error) {
	if in.PathPrefix != "" && in.PathPrefix[0] != '/' {
		return nil, invalid("The specified value for pathPrefix is invalid. It must begin with the / character.")
	}
	var keys []string
	for key, p := range s.profiles {
		if strings.HasPrefix(p.Path, in.PathPrefix) {
			keys = append(keys, key)
		}
	}
	keys, more, err := s.page(keys, in.paging)
	var views []profileView
	for _, key := range keys {
		v := s.view(s.profiles[key])
		v.Tags = nil // IAM's listings leave tags out
		views = append(views, v)
	}
	return struct {
		truncation
		InstanceProfiles []profileView
	}{more, views}, err
}

type listTagsInput struct {
	named
	paging
}

func (s *Service) listTags(in *listTagsInput) (any, error) {
	p, err := s.find(in.named)
	if err != nil {
		return nil, err
	}
	type tagView struct {
		Key   string
		Value *string
	}
	keys, more, err := s.page(slices.Collect(maps.Keys(p.Tags)), in.paging)
	var tags []tagView
	for _, key := range keys {
		tags = append(tags, tagView{key, new(p.Tags[key])})
	}
	return struct {
		truncation
		Tags []tagView
	}{more, tags}, err
}
