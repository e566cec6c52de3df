// Package deployment is the one definition of a deployment's names, queues, rules
// and schedules. The CDK construct and the sandbox are both built from it.
package deployment

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// The environment variables that select a deployment.
const (
	NameVariable      = "FLEETWRIGHT_NAME"
	ClusterVariable   = "FLEETWRIGHT_CLUSTER"
	PodsVariable      = "FLEETWRIGHT_PODS"
	PriceNoteVariable = "FLEETWRIGHT_PRICE_NOTE"
	DefaultName       = "default"
)

// Deployment identifies one installation.
type Deployment struct {
	Name   string
	Region string
	// Cluster is the EKS cluster that machines join, if any.
	Cluster string
	// Pods is set if the deployment serves the cluster's pending pods, and drains its own Nodes.
	Pods bool
	// PriceNote is what people should know of the catalog's prices, if anything.
	PriceNote string
}

// FromEnv returns the deployment that the environment selects, given a lookup such as os.Getenv.
func FromEnv(getenv func(string) string, region string) Deployment {
	return Deployment{
		Name: cmp.Or(getenv(NameVariable), DefaultName), Region: region,
		Cluster: getenv(ClusterVariable), Pods: getenv(PodsVariable) == "true", PriceNote: getenv(PriceNoteVariable),
	}
}

// A name must fit in those of functions and rules, which take 64 characters.
var validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?$`)

// CheckName refuses a name that AWS resources could not carry.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("deployment name %q must be 1 to 32 lowercase letters, digits and inner hyphens", name)
	}
	return nil
}

// Prefix is the name of the table and the bus, and starts every other name.
func (d Deployment) Prefix() string { return "fleetwright-" + d.Name }

// QueueName returns the name of a queue in SQS.
func (d Deployment) QueueName(q Queue) string { return d.Prefix() + "-" + string(q) }

// FunctionName returns the name of a function in Lambda.
func (d Deployment) FunctionName(function string) string { return d.Prefix() + "-" + function }

// ClusterTag is the cluster's name as tags carry it.
func (d Deployment) ClusterTag() string { return cmp.Or(d.Cluster, d.Name) }

// ProfilePath holds the deployment's instance profiles. IAM is global, so it names the region.
func (d Deployment) ProfilePath() string { return "/fleetwright/" + d.Region + "/" + d.Name + "/" }

// ManagedProfile names the instance profile that the deployment makes for a class's role, or is empty
// if there is no role. Another role gets another profile, so that running machines keep theirs.
func (d Deployment) ManagedProfile(classUID, role string) string {
	if role == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{d.Region, d.Name, classUID, path.Base(role)}, "\x00")))
	return d.Prefix() + "-" + hex.EncodeToString(sum[:12])
}
