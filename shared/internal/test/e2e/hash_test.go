package e2e

import (
	"hash/crc64"
	"strconv"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
)

// nextRelease has a hash function that really gives other values.
func nextRelease() operator.Options {
	table := crc64.MakeTable(crc64.ECMA)
	return operator.Options{Hasher: specdiff.Hasher{Version: specdiff.Current().Version + 1, Sum: func(b []byte) uint64 { return crc64.Checksum(b, table) }}}
}

var thisVersion, nextVersion = strconv.Itoa(specdiff.Current().Version), strconv.Itoa(specdiff.Current().Version + 1)

func disk(size string) string {
	return "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: " + size + "}}]"
}

// wantHashes checks a claim's hash versions, that its class hash is the class's only if it is current, and that it has drifted only if not.
func (w world) wantHashes(id, version string, current bool) {
	w.T.Helper()
	claim := w.claim(id)
	own, class, pool := claim.Metadata.Annotations, w.class("default").Metadata.Annotations, w.pool("default").Metadata.Annotations
	for _, got := range []string{
		own[api.AnnotationNodeClassHashVersion], own[api.AnnotationNodePoolHashVersion],
		class[api.AnnotationNodeClassHashVersion], pool[api.AnnotationNodePoolHashVersion],
	} {
		want(w.T, "a hash version", got, version)
	}
	want(w.T, "the pool hash", own[api.AnnotationNodePoolHash], pool[api.AnnotationNodePoolHash])
	want(w.T, "whether the class hash matches", own[api.AnnotationNodeClassHash] == class[api.AnnotationNodeClassHash], current)
	want(w.T, "Drifted", claim.Status.Conditions.IsTrue(api.Drifted), !current)
}

func TestAnEditDriftsOnlyTheAffectedClaims(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(disk("50Gi")), pool(), namedClass("spare"), namedPool("spare", ".nodeClassRef: {name: spare}"))
		w.apply(request("old", "nodePool: default"), request("unrelated", "nodePool: spare"))
		w.wantHashes(w.wantFilled("old")[0], thisVersion, true)

		w.apply(class(disk("100Gi")))
		w.apply(request("new", "nodePool: default"))
		w.wantHashes(w.wantFilled("old")[0], thisVersion, false)
		w.wantHashes(w.wantFilled("new")[0], thisVersion, true)
		want(t, "the number of Drifted events", len(w.Events(api.NodeClaimDrifted)), 1)
		w.wantMachines(3, 3)
	})
}

func TestARiseOfTheHashVersionChangesNoVerdict(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(disk("50Gi")), pool(), request("drifted"))
		w.apply(class(disk("100Gi")))
		w.apply(request("current"))
		before := w.class("default").Metadata.Annotations[api.AnnotationNodeClassHash]

		w.Upgrade(nextRelease())
		w.Advance(time.Minute)
		if w.class("default").Metadata.Annotations[api.AnnotationNodeClassHash] == before {
			t.Fatal("the hash has not changed, so this proves nothing")
		}
		w.wantHashes(w.wantFilled("drifted")[0], nextVersion, false)
		w.wantHashes(w.wantFilled("current")[0], nextVersion, true)
		want(t, "the number of drift events", len(w.Events(api.NodeClaimDrifted, api.NodeClaimDriftCleared)), 1)
	})
}

func TestAnEditDuringTheUpgradeIsStillSeen(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(disk("50Gi")), pool(), request("job"))
		w.Upgrade(nextRelease())
		w.apply(class(disk("100Gi"))) // before any sweep has recomputed the old hashes
		w.Advance(time.Minute)
		w.wantHashes(w.wantFilled("job")[0], nextVersion, false)
	})
}

func TestAnOldWorkerLeavesNewerHashesAloneAndStillSeesDrift(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Upgrade(nextRelease())
		w.apply(class(disk("50Gi")), pool(), request("before"))
		hash := w.class("default").Metadata.Annotations[api.AnnotationNodeClassHash]

		w.Upgrade(operator.Options{})
		w.apply(class(disk("100Gi")))
		w.apply(request("after"))
		w.Advance(6 * time.Minute)
		want(t, "the class's hash", w.class("default").Metadata.Annotations[api.AnnotationNodeClassHash], hash)
		wantCondition(t, w.claim(w.wantFilled("before")[0]).Status.Conditions, api.Drifted, api.True, "NodeClassDrift")

		w.Upgrade(nextRelease())
		w.Advance(time.Minute)
		w.wantHashes(w.wantFilled("before")[0], nextVersion, false)
		w.wantHashes(w.wantFilled("after")[0], nextVersion, true)
	})
}
