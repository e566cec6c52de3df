package api

// Standby keeps running machines ready in a pool without replicas, for requests and pods to adopt.
type Standby struct {
	// Count is how many machines to keep. They count against limits, and give way to demand that waits.
	Count int `json:"count"`
	// Resources is the least nominal size of each.
	Resources Resources `json:"resources,omitempty"`
	// MaxAge replaces a machine that nobody has adopted in this time. It has no default.
	MaxAge Duration `json:"maxAge,omitempty"`
	// Schedule is a cron expression in UTC. The machines are kept for Duration after each firing. Unset: always.
	Schedule string   `json:"schedule,omitempty"`
	Duration Duration `json:"duration,omitempty"`
}

// StandbyStatus reports a pool's standby machines.
type StandbyStatus struct {
	Nodes int `json:"nodes"`
	Ready int `json:"ready"`
	// Hits counts the machines that were adopted, and Misses those that had to be launched
	// while standbys were kept. Both start again when spec.standby is edited.
	Hits   int `json:"hits"`
	Misses int `json:"misses"`
}

const (
	// StandbyFilled is there, and False, while a pool cannot launch the standby machines that it lacks.
	StandbyFilled = "StandbyFilled"
	// LabelStandby is "true" on a claim until it is adopted.
	LabelStandby = "fleetwright/standby"
	// NodeClaimAdopted is sent when a standby machine gets its owner.
	NodeClaimAdopted EventType = "NodeClaim Adopted"
)
