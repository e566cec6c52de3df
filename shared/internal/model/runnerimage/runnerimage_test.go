package runnerimage_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerimage"
)

var demo = deployment.Deployment{Name: "demo", Region: "us-east-1"}

func ubuntu(gib int32) []api.AMI {
	return []api.AMI{{ID: "ami-1", RootDeviceName: "/dev/sda1", Volumes: []api.Volume{{DeviceName: "/dev/sda1", SizeGiB: gib}}}}
}

func disks(spec api.NodeClassSpec) string {
	var words []string
	for _, m := range spec.BlockDeviceMappings {
		words = append(words, fmt.Sprint(m.DeviceName, "=", m.EBS.VolumeSize))
	}
	return strings.Join(words, " ")
}

func TestTheRootVolumeIsOnTheImagesDeviceAndHoldsIt(t *testing.T) {
	for name, test := range map[string]struct {
		device   string
		size     api.Quantity
		imageGiB int32
		want     string
	}{
		"the class has no disk":       {"", "", 8, "/dev/sda1=58Gi"},
		"it has only a second disk":   {"/dev/sdf", "200Gi", 8, "/dev/sdf=200Gi /dev/sda1=58Gi"},
		"it sizes the root":           {"/dev/sda1", "20Gi", 8, "/dev/sda1=20Gi"},
		"it is for Amazon Linux":      {"/dev/xvda", "80Gi", 8, "/dev/sda1=80Gi"},
		"its root would not hold one": {"/dev/sda1", "50Gi", 75, "/dev/sda1=125Gi"},
	} {
		var class api.NodeClassSpec
		if test.device != "" {
			class.BlockDeviceMappings = []api.BlockDeviceMapping{{DeviceName: test.device, EBS: &api.EBS{VolumeSize: test.size}}}
		}
		before := disks(class)
		got, err := runnerimage.Class(class, ubuntu(test.imageGiB), demo)
		if err != nil || disks(got) != test.want || disks(class) != before {
			t.Errorf("%s: got %s and %v, and the class has %s", name, disks(got), err, disks(class))
		}
	}
}

func TestTheClassesOwnUserDataComesFirst(t *testing.T) {
	for _, own := range []string{"#!/bin/sh\r\necho mine\r\n", "\ufeff#cloud-config\nruncmd: [echo mine]\n"} {
		got, err := runnerimage.Class(api.NodeClassSpec{AMIFamily: api.AL2023, UserData: own}, ubuntu(8), demo)
		mine, ours := strings.Index(got.UserData, "echo mine"), strings.Index(got.UserData, "table=fleetwright-demo-runner-secrets")
		if err != nil || mine < 0 || ours < mine || got.AMIFamily != api.Custom || strings.ContainsAny(got.UserData, "\r\ufeff") {
			t.Errorf("%v:\n%.400s", err, got.UserData)
		}
	}
}

func TestAClassThatCannotStartARunnerSaysWhy(t *testing.T) {
	for want, class := range map[string]api.NodeClassSpec{
		"launchTemplate":    {LaunchTemplate: "mine"},
		"metadata service":  {MetadataOptions: api.MetadataOptions{HTTPEndpoint: "disabled"}},
		"boot script":       {UserData: "#!/bin/sh\n" + strings.Repeat("true\n", 2500)},
		"Bottlerocket's TO": {UserData: "[settings.kubernetes]\n"},
	} {
		if _, err := runnerimage.Class(class, ubuntu(8), demo); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyAnOwnScriptThatCannotWorkIsRefused(t *testing.T) {
	stock, own := api.AMISelectorTerm{SSMParameter: "/aws/service/ubuntu"}, api.AMISelectorTerm{ID: "ami-1"}
	const script = "deployment=%s\naws dynamodb get-item --table-name fleetwright-$deployment-runner-secrets"
	for _, test := range []struct {
		term           api.AMISelectorTerm
		userData, want string
	}{
		{stock, "", "no user data starts a runner"},
		{api.AMISelectorTerm{Alias: "al2023@latest"}, "#!/bin/sh\necho hello", "no user data starts a runner"},
		{stock, fmt.Sprintf(script, "default"), "write deployment=demo"},
		{stock, fmt.Sprintf(script, "demo"), "<nil>"},
		{stock, "#include https://example.com/boot", "<nil>"},
		{own, "", "<nil>"},
	} {
		err := runnerimage.CheckOwnScript(&api.NodeClassSpec{AMISelectorTerms: []api.AMISelectorTerm{test.term}, UserData: test.userData}, demo)
		if !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%q: got %v, want %q", test.userData, err, test.want)
		}
	}
}

func TestTheScriptPassesShellcheck(t *testing.T) {
	if _, err := exec.LookPath("shellcheck"); err != nil {
		t.Skip("it needs shellcheck")
	}
	lint := exec.CommandContext(t.Context(), "shellcheck", "-")
	lint.Stdin = strings.NewReader(runnerimage.Script(demo))
	if out, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}
