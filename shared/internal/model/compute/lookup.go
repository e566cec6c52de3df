package compute

import (
	"errors"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Answers of a lookup that are facts about the account, and not failures of the call.
var (
	// ErrNotFound means that the named resource does not exist, or cannot be used yet.
	ErrNotFound = errors.New("not found")
	// ErrNotOurs means that the resource lacks this deployment's ownership tags, so it was left alone.
	ErrNotOurs = errors.New("it lacks this deployment's ownership tags")
)

// Selector is one query. A resource must match every field that is set, and any one value of a list.
type Selector struct {
	IDs, Names, Owners []string
	// Tags may hold EC2's wildcards. The value * asks only for the key.
	Tags map[string]string
	// MatchCriteria is for capacity reservations alone.
	MatchCriteria string
}

// Subnet is a subnet and the room left in it.
type Subnet struct {
	api.Subnet
	VPC           string
	FreeAddresses int
}

// SecurityGroup is a security group and its network.
type SecurityGroup struct {
	api.SecurityGroup
	VPC string
}

// ExistingTemplate is the latest version of anyone's launch template.
type ExistingTemplate struct {
	api.LaunchTemplate
	// Image is as the template has it: an id, a resolve:ssm: reference, or empty.
	Image string
	Disks []api.BlockDeviceMapping
	// TagsInMetadata is the option InstanceMetadataTags.
	TagsInMetadata bool
}

// Image is an available machine image.
type Image struct {
	ID, Name, Owner string
	// Arch is amd64 or arm64, and empty for any other.
	Arch    string
	Created time.Time
	// Deprecation is zero unless a time has been set.
	Deprecation time.Time
	// Platform is windows, or empty for Linux.
	Platform, RootDevice string
	License              api.License
	Volumes              []api.Volume
}

// Sale says in which ways EC2 sells an instance type.
type Sale struct{ OnDemand, Spot bool }
