package command_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
)

func TestMaintenanceAndFailedChecksCanBeRehearsedByANodesName(t *testing.T) {
	s, _ := start(t, sandbox.Options{NoWorkers: true})
	id, err := s.Cloud.EC2.LaunchForeign(ec2sim.Foreign{})
	check(t, err)
	state := func() ec2sim.State {
		m, _ := s.Cloud.EC2.Instance(id)
		return m.State
	}
	eventually(t, "the boot", func() bool { return state() == ec2sim.Running })
	node := s.Cloud.EC2.Host(id).Hostname

	ok(t, "sandbox impair "+node)
	ok(t, "sandbox impair --clear "+id)
	has(t, fails(t, "sandbox interrupt "+node), "is on-demand")
	has(t, fails(t, "sandbox impair ip-10-9-9-9.ec2.internal"), "no machine")
	has(t, fails(t, "sandbox maintenance --in -1h "+id), "1h0m0s ago")

	ok(t, "sandbox maintenance --in 100ms "+node)
	if !slices.ContainsFunc(s.Cloud.Events.Record(), func(e eventsim.Event) bool { return e.Source == "aws.health" }) {
		t.Error("AWS Health sent no notice")
	}
	eventually(t, "the retirement", func() bool { return state() == ec2sim.Stopped })
}

func TestEachPublishedImageBecomesTheLatest(t *testing.T) {
	s, _ := start(t, sandbox.Options{NoWorkers: true})
	seen := map[string]bool{}
	for _, alias := range []string{"", "", "al2023", "al2023@latest", "al2023@v20990101"} {
		ok(t, strings.TrimSpace("sandbox publish-image "+alias))
		id, _ := s.Cloud.SSM.Get("/aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/standard/recommended/image_id")
		images := s.Cloud.EC2.Images()
		latest := images[slices.IndexFunc(images, func(i ec2sim.Image) bool { return i.ID == id })]
		if seen[latest.Name] || time.Since(latest.Created) > 24*time.Hour {
			t.Errorf("after publishing %q, the latest is still %s", alias, latest.Name)
		}
		seen[latest.Name] = true
	}
	has(t, fails(t, "sandbox publish-image debian"), "use al2023, al2, bottlerocket")
}

func TestMachinesTakeTheirBootTimeToSignal(t *testing.T) {
	s, _ := start(t, sandbox.Options{Boot: sandbox.BootReady, BootTime: time.Second})
	ok(t, apply, class, pool("default", "    readyTimeout: 5m"))
	ok(t, apply, request("name: slow", ""))
	if took := time.Since(s.Cloud.EC2.Instances()[0].Launched); took < ec2sim.TransitionTime+time.Second {
		t.Errorf("it was ready %s after its launch", took)
	}
}
