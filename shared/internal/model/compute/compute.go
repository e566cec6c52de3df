// Package compute describes what Fleetwright asks of EC2 and what EC2 answers,
// in types that can be stored and that need no SDK.
package compute

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// CapacityType is how a machine is paid for.
type CapacityType string

// The capacity types, in order of preference.
const (
	Reserved CapacityType = "reserved"
	Spot     CapacityType = "spot"
	OnDemand CapacityType = "on-demand"
)

// Market is a call's DefaultTargetCapacityType. A plain reservation launches as on-demand.
type Market string

// The markets.
const (
	MarketSpot          Market = "spot"
	MarketOnDemand      Market = "on-demand"
	MarketCapacityBlock Market = "capacity-block"
	MarketInterruptible Market = "reserved-capacity"
)

// Call holds everything that is needed to repeat one CreateFleet call exactly.
type Call struct {
	Token  string `json:"token"`
	Count  int    `json:"count"`
	Market Market `json:"market"`
	// AllOrNothing launches Count machines or none. Such a call has one override.
	AllOrNothing bool `json:"allOrNothing,omitempty"`
	// Prioritized has EC2 go by the overrides' priorities, and not by its own prices.
	Prioritized bool   `json:"prioritized,omitempty"`
	Context     string `json:"context,omitempty"`
	// Tags go on the fleet, its instances, volumes and network interfaces.
	Tags    tags.Set `json:"tags"`
	Configs []Config `json:"configs"`
}

// Config is one launch template and the places to try it.
type Config struct {
	Template  string     `json:"template"`
	Version   int64      `json:"version"`
	Overrides []Override `json:"overrides"`
}

// Override is one instance type in one subnet.
type Override struct {
	InstanceType string `json:"type"`
	Subnet       string `json:"subnet"`
	Zone         string `json:"zone"`
	Image        string `json:"image"`
	// Priority is lowest for the override that a prioritized call should try first.
	Priority int `json:"priority,omitempty"`
}

// Result is the body of an HTTP 200. Failures can accompany a full launch.
type Result struct {
	FleetID   string             `json:"fleetID,omitempty"`
	Instances []LaunchedInstance `json:"machines,omitempty"`
	Failures  []Failure          `json:"failures,omitempty"`
}

// LaunchedInstance is one launched instance, as the response describes it.
type LaunchedInstance struct {
	ID string `json:"id"`
	Override
	Spot bool `json:"spot,omitempty"`
}

// State is an instance's state in EC2.
type State string

// The states.
const (
	Pending      State = "pending"
	Running      State = "running"
	Stopping     State = "stopping"
	Stopped      State = "stopped"
	ShuttingDown State = "shutting-down"
	Terminated   State = "terminated"
)

// Instance is a machine as DescribeInstances shows it.
type Instance struct {
	LaunchedInstance
	State State
	// ReasonCode and Reason say why it stopped, such as Client.InvalidKMSKey.InvalidState.
	ReasonCode, Reason string
	PrivateIP          string
	// Reservation is the capacity reservation that it runs in, if any.
	Reservation string
	LaunchTime  time.Time
	// Launch is the value of its fleetwright:launch tag.
	Launch string
}

// MaxMachines is the most that a request or a static pool may have.
const MaxMachines = 5000
