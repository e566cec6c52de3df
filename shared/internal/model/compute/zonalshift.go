package compute

import "time"

// ZonalShift is Application Recovery Controller's order to keep the cluster's work out of a zone.
type ZonalShift struct {
	ZoneID string `json:"zoneID"`
	// Auto is set if AWS began it. ARC then gives no end, and Until is when we would stop heeding it without further word.
	Auto  bool      `json:"auto,omitempty"`
	Until time.Time `json:"until"`
}

// ZoneShifted is the cause of offerings that are unavailable for a ZonalShift. It never comes from EC2.
const ZoneShifted Cause = "ZonalShift"
