package command_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

func TestDoctorPassesOnTheSandboxAndSaysWhatALaunchCosts(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	ok(t, apply, class, pool("default", ""))
	found := decode[struct {
		Healthy bool
		Checks  []doctor.Result
	}](t, "doctor")
	if !found.Healthy || len(found.Checks) < 8 || len(s.Cloud.EC2.Instances()) > 0 {
		t.Errorf("found %+v", found)
	}
	stdout, stderr := run(t, 0, "doctor --launch --nodepool default", "")
	has(t, stderr, "an hour and never above $")
	has(t, stdout, "ok    workers", "ok    client-token", "ok    tags", "ok    ec2-events", "ok    cleanup")
	if machines := s.Cloud.EC2.Instances(); len(machines) != 1 || machines[0].Live() {
		t.Errorf("machines: %+v", machines)
	}
}

func TestDoctorExitsOneWithAFixOnTheFailingLine(t *testing.T) {
	start(t, sandbox.Options{NoWorkers: true})
	stdout, stderr := run(t, 1, "doctor --launch --nodepool default", "")
	has(t, stdout, "FAIL  workers", "does not exist. Fix: deploy again\n", "skip  launch")
	has(t, stderr, "1 check failed")
	stdout, _ = run(t, 1, "doctor --name other --launch --nodepool default", "")
	has(t, stdout, "skip  deployment", "FAIL  launch")
	has(t, fails(t, "doctor --launch"), "go together")

	isolate(t)
	stdout, _ = run(t, 1, "doctor -o json", "")
	has(t, stdout, `"healthy": false`, "no AWS region is set", `"fix": "give --region`)
}

func TestStatusShowsTheDeployedVersionAndWarnsOfAnother(t *testing.T) {
	t.Cleanup(func() { release.Stamp = "" })
	release.Stamp = "v1.0.0"
	start(t, sandbox.Options{NoWorkers: true})
	if stdout, stderr := run(t, 0, "status", ""); !strings.Contains(stdout, "v1.0.0") || strings.Contains(stderr, "warning") {
		t.Errorf("with one version:\n%s%s", stdout, stderr)
	}
	release.Stamp = "v1.1.0"
	stdout, stderr := run(t, 0, "status -o json", "")
	has(t, stdout, `"version": "v1.0.0"`)
	has(t, stderr, "runs v1.0.0, and this command line is v1.1.0")
}
