// Package route says which queue takes a manifest, and what a generateName becomes. Senders and workers agree through it.
package route

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// IsConfiguration reports whether it takes the right to configure to send or delete a kind.
func IsConfiguration(kind api.Kind) bool {
	return slices.Contains(manifest.ConfigurationKinds, kind)
}

// QueueFor returns the queue that a manifest belongs on, if any machine that it names belongs to a request.
func QueueFor(m api.Manifest) deployment.Queue {
	if IsConfiguration(Target(m).Kind) {
		return deployment.NodeClassQueue
	}
	return deployment.CapacityQueue
}

// PrivilegedQueueFor returns the queue that takes a manifest whoever owns the machine that it names.
// The right to request capacity does not reach a pool's own machines.
func PrivilegedQueueFor(m api.Manifest) deployment.Queue {
	switch Target(m).Kind {
	case api.KindSignal:
		return deployment.InstanceQueue
	case api.KindNodeClaim:
		return deployment.NodeClassQueue
	default:
		return QueueFor(m)
	}
}

// Target returns what a manifest is about: a Delete's target, or else the manifest itself.
func Target(m api.Manifest) api.Ref {
	if d, ok := m.(*api.Delete); ok {
		return d.Target
	}
	return m.Ref()
}

// InstanceOf returns the instance id that a manifest is about, or "".
func InstanceOf(m api.Manifest) string {
	if d, ok := m.(*api.Delete); ok && d.Target.Kind == api.KindNodeClaim {
		return d.Target.Name
	}
	if s, ok := m.(*api.Signal); ok {
		return s.Spec.InstanceID
	}
	return ""
}

// GeneratedName completes a generateName from a message's first id and the manifest's position in it.
func GeneratedName(prefix, messageID string, position int) string {
	const alphabet = "0123456789abcdefghjkmnpqrstvwxyz"
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", messageID, position))
	name := []byte(prefix)
	for _, b := range sum[:10] {
		name = append(name, alphabet[b%32])
	}
	return string(name)
}
