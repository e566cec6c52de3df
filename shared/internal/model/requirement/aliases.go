package requirement

import "maps"

// WithAliases returns labels with the older keys that a Node carries beside the canonical ones.
func WithAliases(labels Labels) Labels {
	all := Labels{}
	for alias, canonical := range aliases {
		if value, present := labels[canonical]; present {
			all[alias] = value
		}
	}
	maps.Copy(all, labels)
	return all
}
