// Package tags decides the tags of everything that a deployment creates.
package tags

import (
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// Ownership tags. Only they decide what may be changed or deleted.
const (
	Deployment = "fleetwright:deployment"
	NodeClass  = "fleetwright:nodeclass"
	NodePool   = "fleetwright:nodepool"
	Launch     = "fleetwright:launch"
	// Region is on instance profiles alone, because IAM is global.
	Region = "fleetwright:region"
)

const (
	provisioner = "karpenter.sh/provisioner-name"
	defaultName = "karpenter.sh/cluster/"
)

// MaxUser is how many tags users may add: EC2 takes 50, and a machine gets 8 from here.
const MaxUser = 42

// Set maps tag keys to values.
type Set map[string]string

// For returns the tags of a pool's resources. Later user sets win over earlier ones.
func For(d deployment.Deployment, class, pool string, user ...Set) Set {
	cluster := d.ClusterTag()
	set := Set{"Name": defaultName + cluster + "/provisioner/" + pool}
	for _, u := range user {
		maps.Copy(set, u)
	}
	maps.Copy(set, Set{
		provisioner:                        pool,
		"karpenter.sh/cluster/" + cluster:  "owned",
		"kubernetes.io/cluster/" + cluster: "owned",
		Deployment:                         d.Name,
		NodeClass:                          class,
		NodePool:                           pool,
	})
	return set
}

// OfUsers merges sets, of which later ones win, and keeps up to MaxUser of the tags that users gave.
func OfUsers(sets ...Set) Set {
	merged := Set{}
	for _, set := range sets {
		maps.Copy(merged, set)
	}
	maps.DeleteFunc(merged, func(key, value string) bool {
		return Refused(key) != "" || key == "Name" && strings.HasPrefix(value, defaultName)
	})
	for _, key := range slices.Sorted(maps.Keys(merged))[min(len(merged), MaxUser):] {
		delete(merged, key)
	}
	return merged
}

// Refused says why users may not set a key, or returns "" if they may.
func Refused(key string) string {
	switch {
	case strings.HasPrefix(strings.ToLower(key), "aws:"):
		return "EC2 reserves the prefix aws:"
	case key == provisioner, strings.HasPrefix(strings.ToLower(key), "fleetwright:"), // IAM's conditions ignore a key's case
		strings.HasPrefix(key, "karpenter.sh/cluster/"), strings.HasPrefix(key, "kubernetes.io/cluster"):
		return "Fleetwright sets this tag itself"
	case key == "karpenter.sh/nodepool", key == "karpenter.sh/nodeclaim",
		key == "karpenter.k8s.aws/ec2nodeclass", key == "eks:eks-cluster-name":
		return "a Karpenter in the cluster would take the machine for its own orphan"
	}
	return ""
}

// Max is EC2's limit on the tags of one resource.
const Max = 50
