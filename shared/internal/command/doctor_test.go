package command_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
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

func TestDoctorsReportNamesNoAccountOrResource(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	ok(t, apply, class, pool("default", ""))
	report, progress := run(t, 0, "doctor --launch --nodepool default --report", "")
	has(t, report, "in us-east-1", "0 checks failed", "```text\nok    credentials         <arn-1>", "returned <instance-1> again", "ok    late-replay")
	for _, private := range []string{awssim.Account, s.Cloud.EC2.Instances()[0].ID, "127.0.0.1", "subnet-", "vol-"} {
		if has(t, progress, private); strings.Contains(report, private) {
			t.Errorf("the report holds %s:\n%s", private, report)
		}
	}
	has(t, fails(t, "doctor --replay-after 1m"), "needs --launch")
	has(t, fails(t, "doctor --launch --nodepool default --replay-after 1h"), "from 0 to 30m")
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
