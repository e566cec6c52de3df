package account

import (
	"time"
)

// PublishPinned makes a version of an alias family selectable by name, unless it already is. The family's latest stays as it was.
func (w *World) PublishPinned(family, version string, created time.Time) {
	if version == "latest" {
		return
	}
	for _, b := range w.builds(family, version) {
		b.parameters = b.parameters[:1]
		if _, exists := w.SSM.Get(b.parameters[0]); !exists {
			w.publish([]build{b}, created)
		}
	}
}
