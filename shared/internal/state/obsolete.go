package state

import "slices"

// obsoleteOnceGone returns Obsolete for the record that takes the object's place.
func (o *ObjectMeta) obsoleteOnceGone() []RevisionID {
	if o.UID == "" {
		return o.Obsolete
	}
	return append(slices.Clip(o.Obsolete), o.Revision())
}

// WithObsoleteRevisions names the classes and pools, tombstones included, that have revisions left to delete. It reads all configuration.
func (s *Snapshot) WithObsoleteRevisions() (classes, pools []string) {
	s.readAll()
	for name, c := range s.classes {
		if len(c.Obsolete) > 0 {
			classes = append(classes, name)
		}
	}
	for name, p := range s.pools {
		if len(p.Obsolete) > 0 {
			pools = append(pools, name)
		}
	}
	return classes, pools
}
