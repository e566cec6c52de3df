package requirement

import "slices"

// Split is a Set divided by what decides each label, so that each part is matched once and not for every offering.
type Split struct {
	// OfPool holds the requirements on labels that are not well known.
	OfType, OfOffering, OfPool Set
}

// Split divides the set.
func (s Set) Split() (parts Split) {
	for _, r := range s {
		switch {
		case slices.Contains(TypeKeys, r.Key):
			parts.OfType = append(parts.OfType, r)
		case slices.Contains(OfferingKeys, r.Key):
			parts.OfOffering = append(parts.OfOffering, r)
		default:
			parts.OfPool = append(parts.OfPool, r)
		}
	}
	return parts
}
