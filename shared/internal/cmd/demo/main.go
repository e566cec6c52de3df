// The demo starts the sandbox and tells Fleetwright's story. It sends messages
// as a user would, and reads all that it prints back from the running system.
package main

import (
	"context"
	"fmt"
	"hash/crc64"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

const requestName = "build-4812"

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s, err := start(ctx)
	if err == nil {
		for _, scene := range []func(){s.ready, s.filled, s.duplicate, s.upgrade, s.edit, s.deletion, s.audit} {
			if s.err == nil {
				scene()
			}
		}
		err = s.close()
	}
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func (s *stage) ready() {
	fmt.Println("Fleetwright on its sandbox: the real workers, a simulated AWS, simulated prices.")
	s.say("1. Send a Karpenter class and pool (events/class-and-pool.yaml)")
	s.send(deployment.NodeClassQueue, s.file("events/class-and-pool.yaml"))
	if !s.until("the pool is ready", func() bool { return s.pool != nil && s.pool.Status.Conditions.IsTrue(api.Ready) }) {
		return
	}
	status := s.class.Status
	s.show("class  Ready=%s  %d subnets, %d security group, %d images, profile %s",
		status.Conditions.Get(api.Ready).Status, len(status.Subnets), len(status.SecurityGroups), len(status.AMIs), status.InstanceProfile)
	s.show("pool   Ready=%s", s.pool.Status.Conditions.Get(api.Ready).Status)
}

func (s *stage) filled() {
	s.say("2. Ask for two machines of 4 CPUs and 16 GiB (events/request.yaml)")
	s.send(deployment.CapacityQueue, s.file("events/request.yaml"))
	if !s.until("the request is filled", func() bool { return s.request != nil && s.request.Phase == api.Fulfilled }) {
		return
	}
	for _, c := range s.claims {
		labels := c.Metadata.Labels
		s.show("%s  %s  %s  %s  $%s/h  %s", c.Metadata.Name, labels[requirement.InstanceType], labels[requirement.CapacityType],
			labels[requirement.Zone], c.Status.HourlyPrice, c.Status.ImageID)
	}
	tags := s.box.Cloud.EC2.Instances()[0].Tags
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		s.show("  tag %s=%s", key, tags[key])
	}
}

func (s *stage) duplicate() {
	s.say("3. Send the same request again")
	first := s.request.LastSent
	s.send(deployment.CapacityQueue, s.file("events/request.yaml"))
	if s.until("the duplicate is read", func() bool { return s.request.LastSent != first }) {
		launched := len(s.box.Cloud.EC2.Instances())
		s.show("its lease is renewed; EC2 has launched %d machines in all", launched)
		s.expect(launched == s.request.Spec.Count, "a duplicate launched machines")
	}
}

func (s *stage) upgrade() {
	s.say("4. Upgrade the workers to a new hash version")
	s.showHashes("before")
	version, table := specdiff.Current().Version+1, crc64.MakeTable(crc64.ECMA)
	s.box.Upgrade(operator.Options{Hasher: specdiff.Hasher{Version: version, Sum: func(b []byte) uint64 { return crc64.Checksum(b, table) }}})
	s.send(deployment.NodeClassQueue, s.file("events/class-and-pool.yaml")) // sooner than the next sweep
	if s.until("the hashes are recomputed", s.allClaims(func(c *api.NodeClaim) bool {
		return c.Metadata.Annotations[api.AnnotationNodeClassHashVersion] == fmt.Sprint(version)
	})) {
		s.showHashes("after ")
		s.expect(s.drifted() == 0, "an upgrade drifted machines")
	}
}

func (s *stage) showHashes(when string) {
	annotations := s.class.Metadata.Annotations
	s.show("%s  hash v%s %-20s  %d machines drifted",
		when, annotations[api.AnnotationNodeClassHashVersion], annotations[api.AnnotationNodeClassHash], s.drifted())
}

func (s *stage) edit() {
	s.say("5. Edit the class: a larger disk")
	s.send(deployment.NodeClassQueue, strings.Replace(s.file("events/class-and-pool.yaml"), "50Gi", "100Gi", 1))
	if s.until("the machines drift", func() bool { return s.drifted() == len(s.claims) }) {
		s.show("%d machines drifted: %s", s.drifted(), s.claims[0].Status.Conditions.Get(api.Drifted).Message)
		s.show("%d still run: an edit never ends a request's machine", s.leftovers().machines)
		s.expect(s.leftovers().machines == s.request.Spec.Count, "an edit ended machines")
	}
}

func (s *stage) deletion() {
	s.say("6. Delete the request, the pool and the class")
	s.show("before  %s", s.leftovers())
	const manifest = "{apiVersion: fleetwright/v1, kind: Delete, target: {kind: %s, name: %s}}"
	s.send(deployment.CapacityQueue, fmt.Sprintf(manifest, api.KindRequest, requestName))
	s.send(deployment.NodeClassQueue, fmt.Sprintf(manifest, api.KindNodePool, "default"))
	s.send(deployment.NodeClassQueue, fmt.Sprintf(manifest, api.KindNodeClass, "default"))
	if s.until("all is deleted", func() bool { return s.class == nil && s.pool == nil }) {
		s.show("after   %s", s.leftovers())
		s.expect(s.leftovers() == leftovers{}, "deletion left something behind")
		s.show("someone else's template is untouched: %v", slices.ContainsFunc(s.box.Cloud.EC2.Templates(), func(t ec2sim.Template) bool {
			return t.Name == "demo-existing"
		}))
	}
}
